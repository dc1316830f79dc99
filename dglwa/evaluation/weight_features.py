"""What the training graph says of a triple's weight: statistics of the triples that it resembles."""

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

    def __getitem__(self, keys: np.ndarray) -> np.ndarray:
        order = np.argsort(keys)  # searching in order keeps to the cache
        place = np.empty(len(keys), np.int64)
        place[order] = locate(self.keys, keys[order])
        return self.sums.take(place, 0)  # the last row holds zeros, for keys that are absent


class WeightStatistics:
    """`triples` have scaled weights. `overall` is a fair sample, for statistics of relations."""

    def __init__(self, schema: Schema, triples: Triples, overall: Triples) -> None:
        self.schema, self.triples = schema, triples
        self.groups = [_Groups(key(triples, schema), triples.weight) for key in _KEYS]
        self.relations = _Groups(overall.relation, overall.weight)

    def features(
        self, asked: Triples, folds: np.ndarray | None = None, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """(features, triples). If `asked` is `triples[rows]`, each is blind to all of its own fold."""
        columns = _describe(self.relations[asked.relation])
        for key, groups in zip(_KEYS, self.groups, strict=True):
            if folds is not None:
                own = _Groups(
                    np.searchsorted(groups.keys, key(self.triples, self.schema)) * FOLDS + folds,
                    self.triples.weight,
                )
            for side in (asked, asked.reversed()):
                keys = key(side, self.schema)
                sums = groups[keys]
                if folds is not None:
                    sums -= own[locate(groups.keys, keys) * FOLDS + folds[rows]]
                columns += _describe(sums)
        return np.stack(columns)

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
