"""Scores a query graph in bounded memory, by the kernel or by torch."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from dglwa._kernels.rank.scan import WORST, Scanner
from dglwa._kernels.search import Lists, group_rows, locate
from dglwa.errors import InputError
from dglwa.graph.adjacency import Adjacency
from dglwa.nn.link_model import Model
from dglwa.nn.scorers.comparators import Comparator
from dglwa.sampling.negative_graph import QueryGraph

_QUERIES_AT_ONCE = 4096
_LISTED_AT_ONCE = 1 << 20  # entities, over all the lists of those queries
_SCORES_AT_ONCE = 1 << 26
_LARGEST = 1e16  # no score of values below this can overflow


class Bonus(Protocol):
    def __call__(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        """What to add to some candidates of each query."""

    def sizes(self, anchor: np.ndarray, directed: np.ndarray) -> np.ndarray:
        """An upper bound on the length of each of those lists."""


def in_parts(rows: np.ndarray) -> list[np.ndarray]:
    """As many queries at a time as bounded memory allows."""
    return [rows[at : at + _QUERIES_AT_ONCE] for at in range(0, len(rows), _QUERIES_AT_ONCE)]


def by_size(sizes: np.ndarray, entities: int) -> Iterator[slice]:
    """`in_parts` for queries with lists of these sizes, in a graph of so many entities."""
    # Each part costs a pass over the entity table, which several queries must share.
    room, ends, first = max(_LISTED_AT_ONCE, 8 * entities), np.append(0, np.cumsum(sizes)), 0
    while first < len(sizes):
        fitting = int(np.searchsorted(ends, ends[first] + room, "right")) - 1
        stop = min(max(fitting, first + 1), first + _QUERIES_AT_ONCE)
        yield slice(first, stop)
        first = stop


class TorchScanner:
    """`Scanner` in plain torch, for a GPU or a comparator with no kernel."""

    def __init__(
        self, comparator: Comparator, keys: Tensor, size: int, twins: Tensor | None
    ) -> None:
        self.comparator, self.keys, self.size, self.twins = comparator, keys, size, twins

    def _index(self, *arrays: np.ndarray) -> tuple[Tensor, ...]:
        return tuple(torch.as_tensor(array, device=self.keys.device) for array in arrays)

    def _tiles(
        self, queries: Tensor, known: Lists, bonus: Lists
    ) -> Iterator[tuple[slice, Tensor, Any]]:
        step = max(1, _SCORES_AT_ONCE // len(self.keys))
        for first in range(0, len(queries), step):
            rows = slice(first, first + step)
            scores = _finite(self.comparator.matrix(queries[rows], self.keys), float("inf"))
            scores = scores if self.twins is None else scores[:, self.twins]
            owner, at = bonus.take(rows).expand()
            scores[self._index(owner, bonus.ids[at])] += self._index(bonus.values[at])[0]
            owner, at = known.take(rows).expand()
            yield rows, scores, self._index(owner, known.ids[at])

    def count(
        self, queries: Tensor, answers: np.ndarray, lift: np.ndarray, known: Lists, bonus: Lists
    ) -> np.ndarray:
        counts = []
        for rows, scores, (owner, ids) in self._tiles(queries, known, bonus):
            answer, extra = self._index(answers[rows], lift[rows] * (answers[rows] >= self.size))
            own = scores.gather(1, answer.long()[:, None]) + extra[:, None]
            tests = (torch.gt, torch.eq)
            columns = [test(scores[:, : self.size], own).sum(1) for test in tests]
            columns += [
                owner[test(scores[owner, ids], own[owner, 0])].bincount(minlength=len(own))
                for test in tests
            ]
            counts.append(torch.stack(columns, 1))
        return torch.cat(counts).cpu().numpy()

    def best(
        self, queries: Tensor, top: int, known: Lists, bonus: Lists
    ) -> tuple[np.ndarray, np.ndarray]:
        found = []
        for _, scores, hidden in self._tiles(queries, known, bonus):
            scores[hidden] = float(WORST)
            found.append(scores.topk(top))
        values, ids = (torch.cat(column).cpu().numpy() for column in zip(*found, strict=True))
        return values, ids


def _finite(values: Tensor, limit: float = _LARGEST) -> Tensor:
    if values.numel() and not all(abs(float(edge)) < limit for edge in values.aminmax()):
        raise InputError(
            "The model has values that are not finite, so it cannot be scored. Try a lower "
            "learning_rate."
        )
    return values


def _twins(vectors: Tensor) -> Tensor | None:
    """For each row, the first that equals it; None if all differ.

    A matrix product may round equal rows differently, so they all take one row's result.
    """
    sums = vectors.view(torch.int32).sum(1)
    _, group, sizes = sums.unique(return_inverse=True, return_counts=True)
    suspects = (sizes[group] > 1).nonzero()[:, 0]
    distinct, kind = (
        vectors[suspects].unique(dim=0, return_inverse=True)
        if len(suspects)
        else (suspects, suspects)
    )
    if len(distinct) == len(suspects):
        return None
    first = suspects.new_zeros(len(distinct)).scatter_reduce(
        0, kind, suspects, "amin", include_self=False
    )
    return torch.arange(len(vectors), device=vectors.device).index_put((suspects,), first[kind])


@dataclass
class Tile:
    """Some queries that face the same keys. Its lists number entities by their place in `keys`."""

    rows: np.ndarray
    keys: np.ndarray  # entity ids: the candidates, then any answers that are not among them
    scanner: Any
    queries: Tensor
    known: Lists
    bonus: Lists
    answers: np.ndarray
    lift: np.ndarray  # each answer's own bonus


def tiles(
    model: Model,
    graph: QueryGraph,
    known: Adjacency | None,
    bonus: Bonus | None,
    answer: np.ndarray | None = None,
) -> Iterator[Tile]:
    comparator = model.scorer.comparator
    tables: dict[Any, Any] = {}  # by node type, since keyed scorers meet each once a relation
    for group in group_rows(
        2 * model.key_groups(graph.directed) + graph.is_unlisted(graph.directed)
    ):
        directed = int(graph.directed[group[0]])
        keys = candidates = graph.candidates(directed)
        everything = len(candidates) == model.schema.num_entities
        places = np.zeros(len(group), np.int32) if answer is None else answer[group]
        if answer is not None and not everything:
            places = locate(candidates, answer[group]).astype(np.int32)
            keys = np.append(candidates, answer[group][places < 0])
            places[places < 0] = np.arange(len(candidates), len(keys))
        if not len(keys):
            continue
        kind = model.schema.answer_types[directed], bool(graph.is_unlisted(directed))
        if kind not in tables or len(keys) > len(candidates) or len(tables[kind][0]) > len(keys):
            vectors = model.entities if everything else model.rows(keys)
            tables[kind] = vectors, cache(partial(_twins, vectors))
        vectors, twins = tables[kind]
        table = _finite(model.keys(vectors, directed))
        if table is not vectors and twins() is not None:
            table = table[twins()]
        if table.is_cpu and comparator.kernel:
            scanner: Any = Scanner(comparator.kernel, table.numpy(), len(candidates))
        else:
            scanner = TorchScanner(comparator, table, len(candidates), twins())
        copies_known = not (everything and isinstance(scanner, Scanner))
        for rows, answers in zip(in_parts(group), in_parts(places), strict=True):
            anchor, relation = graph.anchor[rows], graph.directed[rows]
            queries = _finite(model.queries(anchor, relation))
            listed = known.known(anchor, relation) if known else Lists.empty(len(rows))
            sizes = (listed.stop - listed.start) * copies_known
            sizes = sizes + bonus.sizes(anchor, relation) if bonus else sizes
            for span in by_size(sizes, model.schema.num_entities):
                own = (anchor if answer is None else answer[rows])[span]
                hidden = listed.take(span)
                added = bonus(anchor[span], relation[span]) if bonus else Lists.empty(len(own))
                lift = added.value_of(np.arange(len(own)), own)
                if not everything:
                    hidden, added = hidden.within(candidates), added.within(candidates)
                yield Tile(
                    rows[span], keys, scanner, queries[span], hidden, added, answers[span], lift
                )
