"""The path network as a source: the answers that weighted paths lead to."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from dglwa._kernels.search import Lists
from dglwa._kernels.switch import kernels_enabled, use_kernels
from dglwa.arrays import Arrays, check_floats, require
from dglwa.graph.triples import Triples
from dglwa.lazy import cached_property
from dglwa.nn import PathNetwork, PathPredictor, SampleWeight, SoftmaxLoss, Weighting
from dglwa.prediction.context import Context
from dglwa.prediction.probe import Probe
from dglwa.prediction.sources.base import Source, Useless
from dglwa.progress import log
from dglwa.sampling.subgraph_loader import SubgraphLoader
from dglwa.sampling.subgraphs import SubgraphSampler
from dglwa.training.group import SINGLE_PROCESS, Group
from dglwa.training.paths import STEPS_BETWEEN_CHECKS, PathTrainer

_HARDER = 0.5  # since the rules and the embedding find restatements anyway
_SHORTEST_TRIAL = 7000  # queries, since long paths are learned only after a plateau
_TRIAL = 0.25  # of training, after which validation says whether to go on

# Takes a trainer's steps as `PathTrainer.run` does, and may restore and save it on the way.
Runner = Callable[[PathTrainer], Iterator[int]]


def _sampler(context: Context) -> SubgraphSampler:
    sizes = context.paths.nodes, context.paths.common, context.paths.edges
    sampler = SubgraphSampler(
        context.flat,
        *sizes,
        hide=context.hiding,
        scaling=context.scaling,
        weight=context.links.weight,
    )
    sampler.rates, sampler.known = context.rates, context.known  # so that each is derived once
    return sampler


class PathEvidence(Source, name="paths"):
    """A `PathNetwork` with the `paths` settings, on the run's graph. `predictor` holds both."""

    _stored: Arrays | None = None  # until it is first asked, so that a run opens quickly

    @cached_property
    def predictor(self) -> PathPredictor:
        context, sampler = self.context, _sampler(self.context)
        predictor = PathPredictor(self._new_network(), sampler)
        if self._stored:
            tensors = {name: torch.from_numpy(x) for name, x in self._stored.items()}
            predictor.network.load_state_dict(tensors)
        predictor.network.to(context.device)
        predictor.fused, predictor.trained_on = context.fused, context.flat.train
        return predictor

    def _new_network(self) -> PathNetwork:
        options, relations = self.context.paths, self.schema.num_relations
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(self.context.seed)
            return PathNetwork(relations, options.width, options.layers, options.bases)

    def fit(
        self, probe: Probe, group: Group = SINGLE_PROCESS, run: Runner = PathTrainer.run
    ) -> None:
        queries = self.context.paths.queries
        trial = max(_TRIAL * queries, _SHORTEST_TRIAL) / queries
        with use_kernels(self.context.fused and kernels_enabled()):
            trainer = self.trainer(SampleWeight(SoftmaxLoss(), base=1.5), group, harder=_HARDER)
            for done in run(trainer):
                is_due = 0 <= done - trial * trainer.steps < STEPS_BETWEEN_CHECKS and trial < 1
                if is_due and group.any(probe.is_useless(probe.gains(self.shortlists)))[0]:
                    raise Useless

    def trainer(
        self, weighting: Weighting, group: Group, learning_rate: float = 5e-3, harder: float = 0.0
    ) -> PathTrainer:
        context = self.context
        log.info("Training the path network on %s queries.", f"{context.paths.queries:,}")
        sampler = _sampler(context.origin) if context.fitted_on else self.predictor.sampler
        sampler.harder = harder
        loader = SubgraphLoader(sampler, context.paths.queries, seed=context.seed)
        return PathTrainer(self.predictor.network, loader, weighting, learning_rate, group)

    def shortlists(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        return self.predictor.shortlists(anchor, directed)

    def explain(self, triple: Triples, examples: int) -> list[Any]:
        """The `examples` strongest paths, as `PathPredictor.explain` gives them."""
        return self.predictor.paths_of(triple, examples)

    def state(self) -> Arrays:
        if self._stored:
            return self._stored
        return {name: x.cpu().numpy() for name, x in self.predictor.network.state_dict().items()}

    def load_state(self, arrays: Arrays) -> None:
        options, directed = self.context.paths, 2 * self.schema.num_relations
        layers, width = options.layers, options.width
        # These two come first, so that damaged settings cannot exhaust the memory.
        largest = {"relation": (directed, 1 + options.bases, width), "linear": (width, width)}
        for name, shape in largest.items():
            values = arrays.get(f"layers.{name}", np.zeros(0))
            check_floats(f"the path network's {name}", values, layers, *shape)
        expected = self._new_network().state_dict()
        require(arrays.keys() == expected.keys(), "the path network has the wrong parameters")
        for name, values in arrays.items():
            check_floats(f"the path network's {name}", values, *expected[name].shape)
            require(np.isfinite(values).all(), f"the path network's {name} is not finite")
        self._stored = arrays
        vars(self).pop("predictor", None)
