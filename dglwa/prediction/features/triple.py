"""A triple's features: the weights around it, and where its ends lie in the embedding."""

from dataclasses import dataclass

import numpy as np
import torch

from dglwa._kernels.predict.lookalikes import WIDTH
from dglwa.arrays import Arrays, check_floats
from dglwa.graph.triples import Triples
from dglwa.lazy import cached_property
from dglwa.prediction.context import Context
from dglwa.prediction.features.weights import Folds, WeightStatistics
from dglwa.prediction.forest import Features

_AXES = 4  # principal components of each end that the trees see directly
_SMALL_GRAPH = 2_000_000  # above this, statistics are gathered only for the entities asked about


def _table(context: Context) -> torch.Tensor:
    """Without an embedding, all entities are alike."""
    if context.model is None:
        return torch.zeros(context.flat.schema.num_entities, 1)
    return context.model.vectors


@dataclass
class TripleFeatures:
    context: Context
    axes: np.ndarray  # the entities' principal axes, widest first; past their rank they are 0
    centre: np.ndarray

    @classmethod
    def fit(cls, context: Context, rng: np.random.Generator) -> "TripleFeatures":
        table = _table(context)
        some = table[rng.permutation(len(table))[:50_000]].cpu().double()
        covariance = some.T.cov(correction=0).reshape(some.shape[1], -1)
        axes = torch.linalg.eigh(covariance).eigenvectors.T.flip(0)[:WIDTH]
        axes = torch.nn.functional.pad(axes, (0, 0, 0, WIDTH - len(axes)))
        return cls(context, axes.float().numpy(), some.mean(0).float().numpy())

    def __call__(self, asked: Triples, folds: Folds | None = None) -> Features:
        features = self._statistics(asked).features(asked, folds)
        for end, ids in (("head", asked.head), ("tail", asked.tail)):
            features |= {f"{end} axis {i}": x for i, x in enumerate(self._vectors[ids, :_AXES].T)}
        return features

    @cached_property
    def _vectors(self) -> np.ndarray:
        axes, centre = torch.from_numpy(self.axes), torch.from_numpy(self.centre)
        projected = (_table(self.context).cpu() @ axes.T).sub_(axes @ centre)
        return projected.div_(projected.norm(dim=1, keepdim=True) + 1e-20).numpy()

    @cached_property
    def _whole(self) -> WeightStatistics:
        return WeightStatistics(self.context.restatements, self.context.scaled_rows, self._vectors)

    def _statistics(self, asked: Triples) -> WeightStatistics:
        schema, rows = self.context.flat.schema, self.context.scaled_rows
        if len(rows) <= _SMALL_GRAPH:
            return self._whole
        is_involved = np.zeros(schema.num_entities, bool)
        is_involved[asked.head] = is_involved[asked.tail] = True
        near = np.flatnonzero(is_involved[rows.head] | is_involved[rows.tail])
        overall = np.arange(0, len(rows), len(rows) // _SMALL_GRAPH)
        return WeightStatistics(self.context.restatements, rows, self._vectors, near, overall)

    def state(self) -> Arrays:
        return {"axes": self.axes, "centre": self.centre}

    @classmethod
    def from_state(cls, arrays: Arrays, context: Context) -> "TripleFeatures":
        width = _table(context).shape[1]
        check_floats("the axes", arrays["axes"], WIDTH, width)
        check_floats("the centre", arrays["centre"], width)
        return cls(
            context, *(arrays[name].astype(np.float32, copy=False) for name in ("axes", "centre"))
        )
