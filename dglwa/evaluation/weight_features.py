"""What the training graph says of a triple's weight: statistics of the triples like it."""

from collections.abc import Callable

import numpy as np

from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples
from dglwa.kernels.search import locate

FOLDS = 32
_NONE = -1.0  # the mean of no weights

Key = Callable[[Triples, Schema], np.ndarray]

# Each is looked up for the triple and for its reverse.
_KEYS: list[Key] = [
    lambda t, s: t.head.astype(np.int64),
    lambda t, s: t.tail.astype(np.int64),
    lambda t, s: t.head.astype(np.int64) * s.num_relations + t.relation,
    lambda t, s: t.tail.astype(np.int64) * s.num_relations + t.relation,
    Triples.pair_keys,
    Triples.keys,
]


class _Groups:
    """The count, sum and sum of squares of the weights under each key."""

    def __init__(self, keys: np.ndarray, weight: np.ndarray) -> None:
        self.keys, group = np.unique(keys, return_inverse=True)
        powers = (None, weight, np.square(weight, dtype=float))
        self.sums = np.stack([np.bincount(group, p, len(self.keys) + 1) for p in powers], 1)

    def place(self, keys: np.ndarray) -> np.ndarray:
        order = np.argsort(keys)  # searching in order keeps to the cache
        place = np.empty(len(keys), np.int64)
        place[order] = locate(self.keys, keys[order])
        return place

    def __getitem__(self, keys: np.ndarray) -> np.ndarray:
        return self.sums.take(self.place(keys), 0)  # the last row holds zeros, for absent keys


def _relation(triples: Triples, schema: Schema) -> np.ndarray:
    return triples.relation


def folds(schema: Schema, triples: Triples) -> np.ndarray:
    """A hash of each triple, so that any subset of the graph agrees on it."""
    mixed = triples.keys(schema).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
    return (mixed >> np.uint64(40)).astype(np.int64) % FOLDS


class WeightStatistics:
    """`triples` have scaled weights. `overall` is a fair sample, for statistics of relations."""

    def __init__(self, schema: Schema, triples: Triples, overall: Triples) -> None:
        self.schema = schema
        self.sources = [(_relation, overall), *((key, triples) for key in _KEYS)]
        self.groups = [_Groups(key(part, schema), part.weight) for key, part in self.sources]

    def features(self, asked: Triples, out_of_fold: bool = False) -> np.ndarray:
        """(features, triples). Out of fold, each triple is blind to all that share its fold."""
        columns = []
        for (key, part), groups in zip(self.sources, self.groups, strict=True):
            if out_of_fold:
                own = _Groups(self._in_fold(groups, key(part, self.schema), part), part.weight)
            for side in (asked,) if key is _relation else (asked, asked.reversed()):
                keys = key(side, self.schema)
                sums = groups[keys]
                columns += _describe(
                    sums - own[self._in_fold(groups, keys, asked)] if out_of_fold else sums
                )
        return np.stack(columns)

    def _in_fold(self, groups: _Groups, keys: np.ndarray, triples: Triples) -> np.ndarray:
        return groups.place(keys) * FOLDS + folds(self.schema, triples)

    def known_weights(self, asked: Triples) -> tuple[np.ndarray, np.ndarray]:
        """Which triples are in training, and their weights there."""
        count, weight, _ = self.groups[-1][asked.keys(self.schema)].T
        return count > 0, weight


def _describe(sums: np.ndarray) -> list[np.ndarray]:
    count = np.maximum(sums[:, 0], 1)
    mean = sums[:, 1] / count
    # Rounded, or what subtracting a fold leaves in the last bits would betray that fold's weights.
    spread = np.sqrt(np.maximum(sums[:, 2] / count - mean * mean, 0).round(7))
    return [
        column.astype(np.float32)
        for column in (sums[:, 0], np.where(sums[:, 0] > 0, mean.round(7), _NONE), spread)
    ]
