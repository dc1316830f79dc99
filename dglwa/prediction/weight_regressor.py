"""Predicts a triple's weight with boosted trees on weight statistics and embeddings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dglwa._kernels.search import locate
from dglwa.arrays import Arrays
from dglwa.graph.restatements import Restatements
from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples
from dglwa.prediction.context import Context
from dglwa.prediction.features.triple import TripleFeatures
from dglwa.prediction.features.weights import FOLDS
from dglwa.prediction.forest import Forest, as_matrix
from dglwa.transforms.scaling import LOGISTIC

_MOST_ROWS = 300_000
_FEWEST_FOR_A_RANGE = 20


@dataclass
class WeightRegressor:
    """The score is no feature: every training triple scores high, so it would mislead the trees."""

    features: TripleFeatures
    forest: Forest

    @classmethod
    def fit(cls, context: Context) -> "WeightRegressor":
        from sklearn.ensemble import HistGradientBoostingRegressor

        train, rng = context.scaled_rows, np.random.default_rng(context.seed)
        features = TripleFeatures.fit(context, rng)
        rows = rng.permutation(len(train))[:_MOST_ROWS]
        folds = _folds(context.flat.schema, train, context.flat.valid, rng)
        columns = features(train[rows], (folds[rows], folds))
        names, matrix = list(columns), as_matrix(columns)
        del columns
        # Under a heavy tail most of a weight is noise, so the trees are small and seek its median.
        is_heavy = (context.scaling.curve[train.relation[rows]] == LOGISTIC).mean() > 0.5
        trees = HistGradientBoostingRegressor(
            loss="absolute_error" if is_heavy else "squared_error",
            max_iter=120,
            learning_rate=0.15,
            max_depth=8,
            max_leaf_nodes=int(np.clip(len(rows) // 1000, 4, 63)) if is_heavy else 63,
            max_features=0.3,
            early_stopping=len(rows) > 100,
            random_state=context.seed,
        ).fit(matrix.T, train.weight[rows])
        return cls(features, Forest.from_sklearn(trees, names))

    @cached_property
    def _bounds(self) -> np.ndarray:
        """Each relation's least and greatest estimate: its own range, if it has enough weights."""
        context = self.features.context
        relation, weight = context.scaled_rows.relation, context.scaled_rows.weight
        count = context.flat.schema.num_relations
        low, high = np.full(count, weight.max()), np.full(count, weight.min())
        np.minimum.at(low, relation, weight)
        np.maximum.at(high, relation, weight)
        has_enough = np.bincount(relation, minlength=count) >= _FEWEST_FOR_A_RANGE
        return np.where(has_enough, [low, high], [[weight.min()], [weight.max()]])

    def predict(self, asked: Triples) -> np.ndarray:
        """On the scaled range."""
        return self.forest.predict(self.features(asked)).clip(*self._bounds[:, asked.relation])

    def state(self) -> Arrays:
        return self.features.state() | self.forest.state()

    @classmethod
    def from_state(cls, arrays: Arrays, context: Context) -> "WeightRegressor":
        return cls(TripleFeatures.from_state(arrays, context), Forest.from_state(arrays))


def _folds(schema: Schema, train: Triples, valid: Triples, rng: np.random.Generator) -> np.ndarray:
    """A fold for each row. A row is described by the other folds, as a new triple is by train.

    So rows that state one fact share a fold, or the trees would learn to copy a weight that a new
    triple never has beside it. They are parted only where the given validation split parts them.
    """
    restatements = Restatements.find(schema, train)
    facts, fact, sizes = np.unique(restatements.keys(train), False, True, True)
    restated_in_valid = (locate(facts, restatements.keys(valid)) >= 0).sum() / max(1, len(valid))
    if restated_in_valid >= (sizes[fact] > 1).mean() / 2:
        return rng.integers(FOLDS, size=len(train), dtype=np.int8)
    return rng.integers(FOLDS, size=len(facts), dtype=np.int8)[fact]
