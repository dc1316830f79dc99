"""The path network as a source: the answers that weighted paths lead to."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
import torch

from dglwa._kernels.search import Lists
from dglwa._kernels.switch import use_kernels
from dglwa.arrays import Arrays, check_floats, inside, require, under
from dglwa.graph.triples import Triples
from dglwa.nn import PathNetwork, PathPredictor, SampleWeight, SoftmaxLoss, Weighting
from dglwa.nn.paths.predictor import SHORTLIST
from dglwa.prediction.sources.base import Source
from dglwa.progress import log

_MOST_REMEMBERED = 100_000  # queries, at about 1 kB each


class PathEvidence(Source, name="paths"):
    """Trains a `PathNetwork` on the run's training facts. `predictor` then holds it.

    The settings are class attributes, so a subclass with other values is a source of its own.

    Parameters
    ----------
    context : Context
        `fit` and `load` give it.

    Examples
    --------
    >>> from dglwa.prediction.sources.paths import PathEvidence
    >>> class FewPaths(PathEvidence):
    ...     queries, layers, nodes, common = 160, 2, 20, 5
    >>> run = dglwa.fit(g, sources=[FewPaths], dim=10, epochs=1, estimate_weights=False)
    """

    queries: ClassVar[int] = 64_000  # that training takes, unless `epochs` give fewer
    epochs: ClassVar[int] = 2
    width: ClassVar[int] = 32
    layers: ClassVar[int | None] = None  # by default 6, or 4 on a dense graph
    bases: ClassVar[int] = 8
    nodes: ClassVar[int] = 300
    common: ClassVar[int] = 60
    edges: ClassVar[int] = 8000

    predictor: PathPredictor

    def weighting(self) -> Weighting:
        """How the weights enter the loss. They scale the messages in any case."""
        return SampleWeight(SoftmaxLoss(), base=1.5)

    def fit(self) -> None:
        from dglwa.sampling.subgraph_loader import SubgraphLoader
        from dglwa.training.paths import train_paths

        self._build(self.width, self.layers, self.bases, self.nodes, self.common, self.edges)
        sampler = self.predictor.sampler
        queries = min(self.queries, self.epochs * 2 * len(sampler.train))
        log.info("Training the path network on %s queries.", f"{queries:,}")
        with use_kernels(self.model.uses_kernels):
            loader = SubgraphLoader(sampler, queries, seed=self.context.seed)
            train_paths(self.predictor.network, loader, self.weighting())

    def _build(
        self, width: int, layers: int | None, bases: int, nodes: int, common: int, edges: int
    ) -> None:
        from dglwa.sampling.subgraphs import SubgraphSampler

        context = self.context
        sampler = SubgraphSampler(context.flat, nodes, common, edges, scaling=context.scaling)
        layers = layers or (4 if sampler.is_dense else 6)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(context.seed)
            network = PathNetwork(self.schema.num_relations, width, layers, bases)
        self.predictor = PathPredictor(network, sampler)
        self._remembered: dict[tuple[int, bool], tuple[np.ndarray, np.ndarray]] = {}

    def sizes(self, anchor: np.ndarray, directed: np.ndarray) -> np.ndarray:
        return self.predictor.sizes(anchor, directed)

    def propose(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        anchor, directed, place = self.schema.distinct(anchor, directed)
        shortlists = self._shortlists(anchor, directed)
        return self.predictor.with_known(anchor, directed, *shortlists).take(place)

    def _shortlists(self, anchor: np.ndarray, directed: np.ndarray) -> tuple[np.ndarray, ...]:
        """They are remembered, since a run asks each held-out query several times."""
        if len(self._remembered) > _MOST_REMEMBERED:
            self._remembered = {}
        remembered, is_fused = self._remembered, self.model.uses_kernels
        keys = [(key, is_fused) for key in self.schema.key(anchor, directed).tolist()]
        new = [row for row, key in enumerate(keys) if key not in remembered]
        with use_kernels(is_fused):
            found = self.predictor.shortlists(anchor[new], directed[new])
        for row, shortlist in zip(new, zip(*found, strict=True), strict=True):
            remembered[keys[row]] = shortlist
        ids = np.empty((len(keys), SHORTLIST), np.int32)
        scores = np.empty(ids.shape, np.float32)
        for row, key in enumerate(keys):
            ids[row], scores[row] = remembered[key]
        return ids, scores

    def explain(self, triple: Triples, examples: int) -> list[Any]:
        """The `examples` strongest paths, as `PathPredictor.explain` gives them."""
        return self.predictor.paths_of(triple, examples)

    def state(self) -> Arrays:
        network, sampler = self.predictor.network, self.predictor.sampler
        sizes = [network.width, len(network.layers), network.bases]
        sizes += [sampler.nodes, sampler.common, sampler.edges]
        parameters = {name: value.numpy() for name, value in network.state_dict().items()}
        return under("network", parameters) | {"sizes": np.array(sizes, np.int64)}

    def load_state(self, arrays: Arrays) -> None:
        sizes, saved = arrays.get("sizes", np.zeros(0)), inside("network", arrays)
        is_whole = sizes.shape == (6,) and sizes.dtype.kind == "i"
        require(is_whole, "the path network's sizes are missing")
        self._check_parameters(saved, *sizes.tolist()[:3])
        self._build(*sizes.tolist())
        tensors = {name: torch.from_numpy(values) for name, values in saved.items()}
        self.predictor.network.load_state_dict(tensors)

    def _check_parameters(self, saved: Arrays, width: int, layers: int, bases: int) -> None:
        """Against a network without storage, so that damaged sizes cannot exhaust the memory."""
        stored = sum(values.size for values in saved.values())
        fits = 0 < layers <= len(saved) and 0 < min(width, bases) <= max(width, bases) <= stored
        require(fits, "the path network's sizes do not fit its parameters")
        with torch.device("meta"):
            expected = PathNetwork(self.schema.num_relations, width, layers, bases).state_dict()
        require(saved.keys() == expected.keys(), "the path network has the wrong parameters")
        for name, values in saved.items():
            check_floats(f"the path network's {name}", values, *expected[name].shape)
            require(np.isfinite(values).all(), f"the path network's {name} is not finite")
