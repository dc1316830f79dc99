"""Predicts a triple's weight with boosted trees on weight statistics and embeddings."""

from functools import cached_property

import numpy as np

from dglwa.evaluation.describer import Describer, principal_axes
from dglwa.evaluation.trees import export_forest, run_forest
from dglwa.evaluation.weight_features import FOLDS
from dglwa.graph.triples import Triples
from dglwa.nn.model import Model

_MOST_ROWS = 300_000
_FEWEST_ALIKE = 20  # fewer equal weights than this could be chance


class WeightRegressor(Describer):
    """The score is no feature: every training triple scores high, so it would mislead the trees."""

    @classmethod
    def fit(cls, model: Model, train: Triples, seed: int) -> "WeightRegressor":
        from sklearn.ensemble import HistGradientBoostingRegressor

        rng = np.random.default_rng(seed)
        self = cls(model, train, principal_axes(model, rng))
        rows = rng.permutation(len(train))[:_MOST_ROWS]
        asked, folds = train[rows], rng.integers(FOLDS, size=len(train), dtype=np.int8)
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
        """Each relation's least and greatest estimate. They meet if its weights are all alike."""
        relation, weight = self.train.relation, self.train.weight
        relations = self.model.schema.num_relations
        one = np.zeros(relations, np.float32)
        one[relation] = weight
        varies = np.bincount(relation, weight != one[relation], relations) > 0
        varies |= np.bincount(relation, minlength=relations) < _FEWEST_ALIKE
        return np.where(varies, [[weight.min()], [weight.max()]], one).astype(np.float32)

    def predict(self, asked: Triples, look_up: bool = False) -> np.ndarray:
        """On the scaled range. With `look_up`, a training triple gets the weight that it has."""
        statistics = self.statistics(asked)
        estimate = run_forest(self.arrays, self.features(statistics, asked))
        estimate = estimate.clip(*self._bounds[:, asked.relation])
        return np.where(*statistics.known_weights(asked), estimate) if look_up else estimate
