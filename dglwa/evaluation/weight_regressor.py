"""Predicts a triple's weight with boosted trees on weight statistics and embeddings."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from dglwa.evaluation.weight_features import FOLDS, Folds, WeightStatistics
from dglwa.graph.triples import Triples
from dglwa.kernels.forest import ABREAST, Forest, add_forest
from dglwa.kernels.lookalikes import WIDTH
from dglwa.kernels.threads import spread, thread_count
from dglwa.nn.model import Model

_AXES = 4  # principal components of each end that the trees see directly
_MOST_ROWS = 300_000
_SMALL_GRAPH = 2_000_000  # above this, statistics are gathered only for the entities asked about


@dataclass
class WeightRegressor:
    """`train` has the rows, with scaled weights. `arrays` is all that fitting learns: no code."""

    model: Model
    train: Triples
    arrays: dict[str, np.ndarray]

    @classmethod
    def fit(cls, model: Model, train: Triples, seed: int) -> "WeightRegressor":
        from sklearn.ensemble import HistGradientBoostingRegressor

        rng = np.random.default_rng(seed)
        some = model.rows(rng.permutation(model.schema.num_entities)[:50_000]).cpu().double()
        # The entities' principal axes, widest first. Past their rank the rows are zeros.
        axes = torch.linalg.eigh(
            some.T.cov(correction=0).reshape(some.shape[1], -1)
        ).eigenvectors.T.flip(0)[:WIDTH]
        axes = torch.nn.functional.pad(axes, (0, 0, 0, WIDTH - len(axes)))
        self = cls(
            model, train, {"axes": axes.float().numpy(), "centre": some.mean(0).float().numpy()}
        )
        rows, folds = (
            rng.permutation(len(train))[:_MOST_ROWS],
            rng.integers(FOLDS, size=len(train), dtype=np.int8),
        )
        asked = train[rows]
        trees = HistGradientBoostingRegressor(
            max_iter=120,
            learning_rate=0.15,
            max_depth=8,
            max_leaf_nodes=63,
            max_features=0.3,
            early_stopping=len(asked) > 100,
            random_state=seed,
        ).fit(self._features(self._statistics(asked), asked, (folds[rows], folds)).T, asked.weight)
        self.arrays |= export_forest(trees)._asdict()
        return self

    @cached_property
    def _vectors(self) -> np.ndarray:
        axes, centre = (torch.from_numpy(self.arrays[name]) for name in ("axes", "centre"))
        projected = (self.model.entities.cpu() @ axes.T).sub_(axes @ centre)
        return projected.div_(projected.norm(dim=1, keepdim=True) + 1e-20).numpy()

    @cached_property
    def _whole(self) -> WeightStatistics:
        return WeightStatistics(self.model.schema, self.train, self._vectors)

    def _statistics(self, asked: Triples) -> WeightStatistics:
        if len(self.train) <= _SMALL_GRAPH:
            return self._whole
        involved = np.zeros(self.model.schema.num_entities, bool)
        involved[asked.head] = involved[asked.tail] = True
        near = np.flatnonzero(involved[self.train.head] | involved[self.train.tail])
        overall = np.arange(0, len(self.train), len(self.train) // _SMALL_GRAPH)
        return WeightStatistics(self.model.schema, self.train, self._vectors, near, overall)

    def _features(
        self, statistics: WeightStatistics, asked: Triples, folds: Folds | None = None
    ) -> np.ndarray:
        # The score is left out: every training triple scores high, so it would mislead the trees.
        ends = [self._vectors[ids, :_AXES].T for ids in (asked.head, asked.tail)]
        return np.concatenate([statistics.features(asked, folds), *ends])

    def predict(self, asked: Triples, look_up: bool = False) -> np.ndarray:
        """On the scaled range. With `look_up`, a training triple gets the weight that it has."""
        statistics = self._statistics(asked)
        forest = Forest(**{name: self.arrays[name] for name in Forest._fields})
        estimate = run_forest(forest, self._features(statistics, asked))
        estimate = estimate.clip(self.train.weight.min(), self.train.weight.max())
        return np.where(*statistics.known_weights(asked), estimate) if look_up else estimate


def export_forest(trees: Any) -> Forest:
    """scikit-learn offers only pickles, so its trees are read from their arrays of nodes."""
    parts = [stage[0].nodes for stage in trees._predictors]
    roots, nodes = np.cumsum([0] + [len(part) for part in parts[:-1]]), np.concatenate(parts)
    first, is_leaf = np.repeat(roots, [len(part) for part in parts]), nodes["is_leaf"].astype(bool)
    children = np.stack(
        [
            np.where(is_leaf, np.arange(len(nodes)), first + nodes[side])
            for side in ("left", "right")
        ],
        1,
    )
    value = nodes["value"] + trees._baseline_prediction.item() * (first == 0)
    depths = np.array([part["depth"].max() for part in parts], np.int64)
    unsigned = [x.astype(np.uint32) for x in (roots, nodes["feature_idx"] * ~is_leaf, children)]
    return Forest(
        unsigned[0], depths, unsigned[1], nodes["num_threshold"].copy(), unsigned[2], value
    )


def run_forest(forest: Forest, features: np.ndarray) -> np.ndarray:
    out = np.zeros(features.shape[1])
    spread(
        add_forest,
        forest,
        np.ascontiguousarray(features),
        out,
        np.empty((thread_count(), ABREAST), np.uint32),
    )
    return out
