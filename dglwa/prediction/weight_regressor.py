"""Predicts a triple's weight with boosted trees on weight statistics and embeddings."""

from functools import cached_property

import numpy as np

from dglwa._kernels.search import locate
from dglwa.graph.restatements import Restatements
from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples
from dglwa.nn.link_model import Model
from dglwa.prediction.features.context import Describer, principal_axes
from dglwa.prediction.features.weights import FOLDS
from dglwa.prediction.forest import export_forest, run_forest

_MOST_ROWS = 300_000
_FEWEST_FOR_A_RANGE = 20


class WeightRegressor(Describer):
    """The score is no feature: every training triple scores high, so it would mislead the trees."""

    @classmethod
    def fit(cls, model: Model, train: Triples, valid: Triples, seed: int) -> "WeightRegressor":
        from sklearn.ensemble import HistGradientBoostingRegressor

        rng = np.random.default_rng(seed)
        self = cls(model, train, principal_axes(model, rng))
        rows = rng.permutation(len(train))[:_MOST_ROWS]
        asked, folds = train[rows], _folds(model.schema, train, valid, rng)
        trees = HistGradientBoostingRegressor(
            max_iter=120,
            learning_rate=0.15,
            max_depth=8,
            max_leaf_nodes=63,
            max_features=0.3,
            early_stopping=len(asked) > 100,
            random_state=seed,
        ).fit(self.features(self.statistics(asked), asked, (folds[rows], folds)).T, asked.weight)
        self.arrays |= export_forest(trees)
        return self

    @cached_property
    def _bounds(self) -> np.ndarray:
        """Each relation's least and greatest estimate: its own range, if it has enough weights."""
        relation, weight = self.train.relation, self.train.weight
        count = self.model.schema.num_relations
        low, high = np.full(count, weight.max()), np.full(count, weight.min())
        np.minimum.at(low, relation, weight)
        np.maximum.at(high, relation, weight)
        has_enough = np.bincount(relation, minlength=count) >= _FEWEST_FOR_A_RANGE
        return np.where(has_enough, [low, high], [[weight.min()], [weight.max()]])

    def predict(self, asked: Triples) -> np.ndarray:
        """On the scaled range."""
        estimate = run_forest(self.arrays, self.features(self.statistics(asked), asked))
        return estimate.clip(*self._bounds[:, asked.relation])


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
