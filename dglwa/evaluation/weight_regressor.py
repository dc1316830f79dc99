"""Predicts a triple's weight with boosted trees on weight statistics and embeddings."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from dglwa.evaluation.weight_features import WeightStatistics
from dglwa.graph.triples import Triples
from dglwa.kernels.forest import ABREAST, Forest, add_forest
from dglwa.kernels.threads import spread, thread_count
from dglwa.nn.model import Model

_AXES = 6  # principal components kept of each embedding
_MOST_ROWS = 300_000
_SMALL_GRAPH = 2_000_000  # above this, statistics are gathered only for the entities asked about


@dataclass
class WeightRegressor:
    """`train` has scaled weights. `arrays` is all that fitting learns, and holds no code."""

    model: Model
    train: Triples
    arrays: dict[str, np.ndarray]

    @classmethod
    def fit(cls, model: Model, train: Triples, seed: int) -> "WeightRegressor":
        from sklearn.ensemble import HistGradientBoostingRegressor

        rng, relations = (
            np.random.default_rng(seed),
            model.scorer.relation.detach()[: model.schema.num_relations],
        )
        some = model.rows(rng.permutation(model.schema.num_entities)[:50_000])
        axes = {"entity_axes": _principal_axes(some), "relation_axes": _principal_axes(relations)}
        self = cls(model, train, axes)
        asked = train.sample(_MOST_ROWS, seed)
        features = self._statistics(asked).features(asked, out_of_fold=True)
        trees = HistGradientBoostingRegressor(
            max_iter=200,
            max_depth=8,
            max_leaf_nodes=63,
            min_samples_leaf=20,
            max_features=0.3,
            early_stopping=len(asked) > 100,
            random_state=seed,
        ).fit(self._with_embeddings(features, asked).T, asked.weight)
        self.arrays |= export_forest(trees)._asdict()
        return self

    @cached_property
    def _whole(self) -> WeightStatistics:
        return WeightStatistics(self.model.schema, self.train, self.train)

    def _statistics(self, asked: Triples) -> WeightStatistics:
        if len(self.train) <= _SMALL_GRAPH:
            return self._whole
        involved = np.zeros(self.model.schema.num_entities, bool)
        involved[asked.head] = involved[asked.tail] = True
        near = self.train[involved[self.train.head] | involved[self.train.tail]]
        return WeightStatistics(self.model.schema, near, self.train.sample(_SMALL_GRAPH, 0))

    def _with_embeddings(self, features: np.ndarray, asked: Triples) -> np.ndarray:
        # The score is left out: every training triple scores high, so it would mislead the trees.
        entities, place = np.unique(np.append(asked.head, asked.tail), return_inverse=True)
        ends = _project(self.model.rows(entities), self.arrays["entity_axes"])[:, place]
        relations = _project(self.model.scorer.relation.detach(), self.arrays["relation_axes"])
        return np.concatenate([features, *np.split(ends, 2, 1), relations[:, asked.relation]])

    def predict(self, asked: Triples) -> np.ndarray:
        """On the scaled range. A training triple gets its own weight."""
        statistics = self._statistics(asked)
        forest = Forest(**{name: self.arrays[name] for name in Forest._fields})
        estimate = run_forest(forest, self._with_embeddings(statistics.features(asked), asked))
        known, weight = statistics.known_weights(asked)
        return np.where(
            known, weight, estimate.clip(self.train.weight.min(), self.train.weight.max())
        )


def _project(rows: torch.Tensor, axes: np.ndarray) -> np.ndarray:
    # Not a BLAS product, whose rounding depends on a row's neighbours and could flip a branch.
    return np.einsum("nd,ad->an", rows.cpu().numpy(), axes)


def _principal_axes(rows: torch.Tensor) -> np.ndarray:
    centred = (rows - rows.mean(0)).cpu().double()
    if len(centred) < centred.shape[1]:
        return (
            torch.linalg.svd(centred, full_matrices=False).Vh[:_AXES].float().contiguous().numpy()
        )
    return (
        torch.linalg.eigh(centred.T @ centred).eigenvectors.T[-_AXES:].float().contiguous().numpy()
    )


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
