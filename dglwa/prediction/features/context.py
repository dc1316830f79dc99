"""A triple's features for boosted trees: the weights around it, and where its ends lie."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from dglwa._kernels.predict.lookalikes import WIDTH
from dglwa.arrays import check_floats
from dglwa.graph.triples import Triples
from dglwa.nn.link_model import Model
from dglwa.prediction.features.weights import Folds, WeightStatistics

_AXES = 4  # principal components of each end that the trees see directly
NUM_FEATURES = 49 + 2 * _AXES
_SMALL_GRAPH = 2_000_000  # above this, statistics are gathered only for the entities asked about


def principal_axes(model: Model, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The entities' `axes`, widest first, and their `centre`. Past their rank the axes are 0."""
    some = model.rows(rng.permutation(model.schema.num_entities)[:50_000]).cpu().double()
    covariance = some.T.cov(correction=0).reshape(some.shape[1], -1)
    axes = torch.linalg.eigh(covariance).eigenvectors.T.flip(0)[:WIDTH]
    axes = torch.nn.functional.pad(axes, (0, 0, 0, WIDTH - len(axes)))
    return {"axes": axes.float().numpy(), "centre": some.mean(0).float().numpy()}


def check_axes(arrays: dict[str, np.ndarray], model: Model) -> None:
    check_floats("the axes", arrays["axes"], WIDTH, model.scorer.in_feats)
    check_floats("the centre", arrays["centre"], model.scorer.in_feats)


@dataclass
class Describer:
    """`train` has the rows, with scaled weights. `arrays` holds the `principal_axes`."""

    model: Model
    train: Triples
    arrays: dict[str, np.ndarray]

    @cached_property
    def _vectors(self) -> np.ndarray:
        axes, centre = (torch.from_numpy(self.arrays[name]) for name in ("axes", "centre"))
        projected = (self.model.entities.cpu() @ axes.T).sub_(axes @ centre)
        return projected.div_(projected.norm(dim=1, keepdim=True) + 1e-20).numpy()

    @cached_property
    def _whole(self) -> WeightStatistics:
        return WeightStatistics(self.model.schema, self.train, self._vectors)

    def statistics(self, asked: Triples) -> WeightStatistics:
        if len(self.train) <= _SMALL_GRAPH:
            return self._whole
        involved = np.zeros(self.model.schema.num_entities, bool)
        involved[asked.head] = involved[asked.tail] = True
        near = np.flatnonzero(involved[self.train.head] | involved[self.train.tail])
        overall = np.arange(0, len(self.train), len(self.train) // _SMALL_GRAPH)
        return WeightStatistics(self.model.schema, self.train, self._vectors, near, overall)

    def features(
        self, statistics: WeightStatistics, asked: Triples, folds: Folds | None = None
    ) -> np.ndarray:
        """(features, triples)"""
        ends = [self._vectors[ids, :_AXES].T for ids in (asked.head, asked.tail)]
        return np.concatenate([statistics.features(asked, folds), *ends])
