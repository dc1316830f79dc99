"""Cuts a query graph into tiles: some queries, the scanner that they face, and their lists."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dglwa._kernels.rank.scan import Scanner
from dglwa._kernels.search import Lists, group_rows, locate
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
    leaders: Lists
    answers: np.ndarray


def tiles(
    predictor: Predictor,
    graph: QueryGraph,
    known: Lists,
    leaders: Lists,
    answer: np.ndarray | None = None,
) -> Iterator[Tile]:
    scan, count = predictor.scan(), graph.schema.num_entities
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
        copies_lists = not (is_everything and isinstance(scanner, Scanner))
        for rows, answers in zip(in_parts(group), in_parts(places), strict=True):
            queries = scan.queries(graph.anchor[rows], graph.directed[rows])
            listed = known.take(rows)
            for span in by_size((listed.sizes + leaders.take(rows).sizes) * copies_lists, count):
                hidden, passed = listed.take(span), leaders.take(rows[span])
                if not is_everything:
                    hidden, passed = hidden.within(candidates), passed.within(candidates)
                yield Tile(
                    rows[span], entities, scanner, queries[span], hidden, passed, answers[span]
                )


def _with_answers(candidates: np.ndarray, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The candidates, then the answers that are not among them; and each answer's place there."""
    places = locate(candidates, answers).astype(np.int32)
    entities = np.append(candidates, answers[places < 0])
    places[places < 0] = np.arange(len(candidates), len(entities))
    return entities, places
