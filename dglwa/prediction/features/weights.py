"""What the training graph says of a triple's weight: statistics of the triples like it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dglwa._kernels.predict.lookalikes import NONE, lookalike_weights
from dglwa._kernels.search import Lists, locate
from dglwa._kernels.threads import spread
from dglwa.graph.restatements import Restatements
from dglwa.graph.triples import Triples
from dglwa.prediction.features.triangles import Triangles
from dglwa.prediction.forest import Features

FOLDS = 32

Folds = tuple[np.ndarray, np.ndarray]  # of the triples asked about, and of the graph's rows

_KEYS: dict[str, Callable[[Triples, Restatements], np.ndarray]] = {
    "relation": lambda t, s: t.relation,
    "head": lambda t, s: t.head,
    "tail": lambda t, s: t.tail,
    "tail query": lambda t, s: s.schema.key(t.head, t.relation),
    "head query": lambda t, s: s.schema.key(t.tail, t.relation),
    "pair": lambda t, s: t.pair_keys(s.schema),
    "triple": lambda t, s: t.keys(s.schema),
    "fact": lambda t, s: s.keys(t),
}
_UNDIRECTED = ("relation", "fact")


class _Groups:
    """The rows under each key, with the count, sum and sum of squares of their weights."""

    def __init__(self, keys: np.ndarray, rows: np.ndarray, weight: np.ndarray) -> None:
        order = np.argsort(keys, kind="stable")
        keys, self.rows = keys[order], rows[order]
        first = np.flatnonzero(np.append(True, keys[1:] != keys[:-1])[: len(keys)])
        # One more group, an empty one, stands for the keys that are absent.
        self.keys, self.start = keys[first], np.append(first, len(keys))
        weight = np.append(weight[self.rows].astype(float), 0)
        sums = [np.add.reduceat(power, self.start) for power in (weight, weight * weight)]
        self.sums = np.stack([np.diff(self.start, append=len(keys)), *sums])

    def place(self, keys: np.ndarray) -> np.ndarray:
        return locate(self.keys, keys)

    def __getitem__(self, keys: np.ndarray) -> np.ndarray:
        return self.sums.take(self.place(keys), 1)


class WeightStatistics:
    """`vectors` are the entities' unit vectors. Only the rows `near` count, which must hold every
    entity that will be asked about; for relations, only the fair sample `overall`.
    """

    def __init__(
        self,
        restatements: Restatements,
        rows: Triples,
        vectors: np.ndarray,
        near: np.ndarray | None = None,
        overall: np.ndarray | None = None,
    ) -> None:
        self.restatements, self.rows, self.vectors, self.groups = restatements, rows, vectors, {}
        for name, key in _KEYS.items():
            own = overall if name == "relation" else near
            own = np.arange(len(rows)) if own is None else own
            self.groups[name] = _Groups(key(rows[own], restatements), own, rows.weight)
        self.triangles = Triangles(
            rows if near is None else rows[near], rows.degrees(restatements.schema)
        )
        self.answers = {
            name: (ends[self.groups[name].rows], rows.weight[self.groups[name].rows])
            for name, ends in (("tail query", rows.tail), ("head query", rows.head))
        }

    def features(self, asked: Triples, folds: Folds | None = None) -> Features:
        """Of the rows that share each key with a triple or its reverse, outside its fold."""
        features = self.triangles(asked)
        for name, groups in self.groups.items():
            ways = {name: asked} | (
                {} if name in _UNDIRECTED else {f"reversed {name}": asked.reversed()}
            )
            places = [groups.place(_KEYS[name](way, self.restatements)) for way in ways.values()]
            sums = [groups.sums.take(place, 1) for place in places]
            if folds is not None:
                group = np.arange(len(groups.start)).repeat(groups.sums[0].astype(int))
                by_fold = _Groups(
                    group * FOLDS + folds[1][groups.rows], groups.rows, self.rows.weight
                )
                own_fold = (by_fold[place * FOLDS + folds[0]] for place in places)
                sums = [whole - own for whole, own in zip(sums, own_fold, strict=True)]
            for way, found in zip(ways, sums, strict=True):
                features |= _named(way, ("count", "mean", "deviation"), _describe(found))
            if name in ("pair", "triple"):
                # Where a graph lists facts both ways, the row that this way lacks is the one asked.
                features |= _named(
                    f"unmatched {name}", ("count", "mean"), _describe(sums[1] - sums[0])[:2]
                )
            if name in self.answers:
                lookalikes = self._lookalikes(name, places[0], asked, folds)
                features |= _named(f"{name} lookalike", ("cosine", "weight", "mean"), lookalikes)
        return features

    def _lookalikes(
        self, name: str, place: np.ndarray, asked: Triples, folds: Folds | None
    ) -> np.ndarray:
        groups, (ids, weights) = self.groups[name], self.answers[name]
        start, sizes = groups.start[place], groups.sums[0, place].astype(int)
        if folds is None:  # so that no known answer is in the fold of a triple that is asked about
            own_fold = np.ones(len(asked), np.int8)
            known_fold = np.zeros(len(ids), np.int8)
        else:
            own_fold, known_fold = folds[0], folds[1][groups.rows]
        answer = asked.tail if name == "tail query" else asked.head
        known = Lists(ids, start, start + sizes, weights)
        out = np.empty((3, len(asked)), np.float32)
        spread(lookalike_weights, self.vectors, answer, known, own_fold, known_fold, out)
        return out


def _named(prefix: str, names: tuple[str, ...], columns: Any) -> Features:
    return {f"{prefix} {name}": column for name, column in zip(names, columns, strict=True)}


def _describe(sums: np.ndarray) -> list[np.ndarray]:
    """Count, mean and deviation. Rounded, or what a subtraction leaves could betray the fold."""
    count = np.maximum(sums[0], 1)
    mean = sums[1] / count
    deviation = np.sqrt(np.maximum(sums[2] / count - mean * mean, 0).round(7))
    return [
        column.astype(np.float32)
        for column in (sums[0], np.where(sums[0] > 0, mean.round(7), NONE), deviation)
    ]
