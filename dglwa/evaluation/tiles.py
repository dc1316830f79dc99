"""Cuts a query graph into tiles: some queries, the scanner that they face, and their lists."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dglwa._kernels.rank.scan import Scanner
from dglwa._kernels.search import Lists, group_rows, locate
from dglwa.graph.adjacency import Adjacency
from dglwa.nn.predictor import Predictor
from dglwa.sampling.negative_graph import QueryGraph

_QUERIES_AT_ONCE = 4096
_LISTED_AT_ONCE = 1 << 20  # entities, over all the lists of those queries


def in_parts(rows: np.ndarray) -> list[np.ndarray]:
    """As many queries at a time as bounded memory allows."""
    return [rows[at : at + _QUERIES_AT_ONCE] for at in range(0, len(rows), _QUERIES_AT_ONCE)]


def by_size(sizes: np.ndarray, entities: int) -> Iterator[slice]:
    """`in_parts` for queries with lists of these sizes, in a graph of so many entities."""
    # Each part costs a pass over the entity table, which several queries must share.
    room = max(_LISTED_AT_ONCE, 8 * entities)
    ends = np.append(0, np.cumsum(sizes))
    first = 0
    while first < len(sizes):
        fitting = int(np.searchsorted(ends, ends[first] + room, "right")) - 1
        stop = min(max(fitting, first + 1), first + _QUERIES_AT_ONCE)
        yield slice(first, stop)
        first = stop


@dataclass
class Tile:
    """Some queries that face one scanner. Its lists hold places in `entities`."""

    rows: np.ndarray
    entities: np.ndarray  # the candidates, then any answers that are not among them
    scanner: Any
    queries: Any
    known: Lists
    bonus: Lists
    answers: np.ndarray
    own_bonus: np.ndarray  # of each answer


def tiles(
    predictor: Predictor,
    graph: QueryGraph,
    known: Adjacency | None,
    answer: np.ndarray | None = None,
) -> Iterator[Tile]:
    scan, bonus, count = predictor.scan(), predictor.bonus, graph.schema.num_entities
    for group in group_rows(2 * scan.groups(graph.directed) + graph.is_unlisted(graph.directed)):
        candidates = graph.candidates(int(graph.directed[group[0]]))
        is_everything = len(candidates) == count
        entities, places = candidates, np.zeros(len(group), np.int32)
        if answer is not None:
            entities, places = (
                (candidates, answer[group])
                if is_everything
                else _with_answers(candidates, answer[group])
            )
        if not len(entities):
            continue
        scanner = scan.scanner(entities, len(candidates), int(graph.directed[group[0]]))
        copies_known = not (is_everything and isinstance(scanner, Scanner))
        for rows, answers in zip(in_parts(group), in_parts(places), strict=True):
            anchor, directed = graph.anchor[rows], graph.directed[rows]
            queries = scan.queries(anchor, directed)
            listed = known.known(anchor, directed) if known else Lists.empty(len(rows))
            sizes = (listed.stop - listed.start) * copies_known
            sizes = sizes + bonus.sizes(anchor, directed) if bonus else sizes
            for span in by_size(sizes, count):
                own, hidden = entities[answers[span]], listed.take(span)
                added = (
                    bonus.propose(anchor[span], directed[span]) if bonus else Lists.empty(len(own))
                )
                own_bonus = added.value_of(np.arange(len(own)), own)
                if not is_everything:
                    hidden, added = hidden.within(candidates), added.within(candidates)
                yield Tile(
                    rows[span],
                    entities,
                    scanner,
                    queries[span],
                    hidden,
                    added,
                    answers[span],
                    own_bonus,
                )


def _with_answers(candidates: np.ndarray, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The candidates, then the answers that are not among them; and each answer's place there."""
    places = locate(candidates, answers).astype(np.int32)
    entities = np.append(candidates, answers[places < 0])
    places[places < 0] = np.arange(len(candidates), len(entities))
    return entities, places
