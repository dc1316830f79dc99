"""All that is fitted after the model: the sources, their combiner, probabilities and weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dglwa._kernels.search import locate
from dglwa.arrays import Arrays, check_floats, check_indices, inside, require, under
from dglwa.errors import InputError
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.triples import Triples
from dglwa.lazy import cached_property
from dglwa.nn.predictor import Predictor, TriplePredictor
from dglwa.prediction.calibration import Calibrator, Lack
from dglwa.prediction.census import Census, Queries, apart_from, at_most, queries_of
from dglwa.prediction.combiner.combiner import Combiner
from dglwa.prediction.combiner.fitting import fit_combiner
from dglwa.prediction.context import Context
from dglwa.prediction.options import PipelineOptions
from dglwa.prediction.population import Population
from dglwa.prediction.probe import Probe
from dglwa.prediction.relation_ranker import PairEvidence
from dglwa.prediction.sources.base import SOURCES, Source, Unavailable, Useless
from dglwa.prediction.sources.paths import PathEvidence
from dglwa.prediction.weight_regressor import Estimate, WeightRegressor
from dglwa.progress import log
from dglwa.registry import import_all

import_all("dglwa.prediction.sources")

# For each effort: the validation queries that are fitted on, and the others that are sampled.
_QUERIES = {"quick": (6000, 1500), "default": (24_000, 8000), "best": (40_000, 16_000)}
_QUERIES_OF_THE_MODEL = 4000  # for its own probabilities
_ALWAYS = ("embedding", "popularity")


@dataclass
class Pipeline:
    """No part is fitted on the test split, which only filters the ranks of `Probe`."""

    context: Context
    network: PathEvidence | None = None  # where the path network is the run's model
    combiner: Combiner | None = None
    calibrator: Calibrator | None = None  # of `predictor`'s scores
    model_calibrator: Calibrator | None = None  # of the model's alone
    regressor: WeightRegressor | None = None
    _sample: Queries | None = None  # of the graph's queries, as fitting the combiner drew it
    lack: Lack = field(default_factory=Lack)  # what the probabilities assume
    notices: list[str] = field(default_factory=list)  # why a part that was asked for is missing
    _times_listed: int = 0

    @property
    def model(self) -> Predictor:
        """The run's model alone. On entities that have no vectors, the combiner stands in."""
        if self.context.model is not None:
            return self.context.model
        return self.network.predictor if self.network else self.predictor

    @property
    def predictor(self) -> Predictor:
        """What `predict` serves."""
        return self.combiner or self.model

    @property
    def cross_validated(self) -> Predictor:
        """The same, as it may be judged on the validation triples that it was fitted to."""
        return self.combiner.cross_validated if self.combiner else self.model

    @property
    def sources(self) -> dict[str, Source]:
        own: dict[str, Source] = {"paths": self.network} if self.network else {}
        return dict(self.combiner.sources) if self.combiner else own

    @property
    def weight_predictor(self) -> Predictor:
        if self.has_weights:
            self.require_regressor()
        return TriplePredictor(self.context.flat.schema, lambda x: self.estimate_weights(x).weight)

    def require_weights(self) -> None:
        if not self.has_weights:
            raise InputError("This graph has no weights to predict: they are all equal, or absent.")

    def require_regressor(self) -> None:
        self.require_weights()
        if self.regressor is None:
            raise InputError("This run was trained with estimate_weights = false.")

    def fit_answers(
        self, options: PipelineOptions, valid: Triples, trained: Mapping[str, Arrays] = {}
    ) -> None:
        """The sources, the combiner and the probabilities, as far as the options ask for them.

        `trained` has the states of any sources that are fitted already; an empty one was useless.
        """
        if not len(valid):
            return
        if options.combined:
            self.fit_combiner(self._fit_sources(options.combined, trained), valid)
        if options.calibrate:
            self.fit_calibrators(valid)

    def _fit_sources(
        self, names: Sequence[str], trained: Mapping[str, Arrays]
    ) -> dict[str, Source]:
        probe, sources, useless = Probe(self.context), {}, []
        for name in dict.fromkeys(names):
            source = (
                self.network if name == "paths" and self.network else SOURCES[name](self.context)
            )
            try:
                if not source.applies:
                    continue
                if name in trained:
                    if not trained[name]:
                        raise Useless
                    source.load_state(trained[name])
                elif source is not self.network:
                    source.fit(probe)
                if probe.is_useless(probe.gains(source.shortlists)) and name not in _ALWAYS:
                    raise Useless
                sources[name] = source
            except Unavailable as refusal:
                self.notices.append(f"This run has no {name}. {refusal}")
                log.warning(self.notices[-1])
            except Useless:
                useless.append(name)
        if useless:
            self.notices.append(f"Validation showed no use here for: {', '.join(useless)}.")
            log.info(self.notices[-1])
        return sources

    def fit_combiner(self, sources: dict[str, Source], valid: Triples) -> None:
        fitted = fit_combiner(self.context, sources, valid, *_QUERIES[self.context.effort])
        self.combiner, self._sample = fitted or (None, None)

    def fit_calibrators(self, valid: Triples) -> None:
        def fitted(predictor: Predictor, most: int) -> Calibrator | None:
            return Calibrator.fit(self.population(predictor, valid, most), len(valid))

        self.calibrator = self.model_calibrator = fitted(self.cross_validated, self.most_queries)
        if self.predictor is not self.model:
            self.model_calibrator = fitted(self.model, _QUERIES_OF_THE_MODEL)

    @property
    def most_queries(self) -> int:
        return _QUERIES[self.context.effort][0]

    @property
    def sample(self) -> Queries:
        if self._sample is None:
            self._sample = Census(self.context).first(_QUERIES[self.context.effort][1])
        return self._sample

    def population(
        self,
        predictor: Predictor,
        held_out: Triples,
        most: int | None = None,
        known: Triples | None = None,
    ) -> Population:
        """Over up to `most` queries that have held-out answers, and a sample of all the others.

        A relation that has no held-out triple cannot be right about any, so it is left out.
        """
        context, every = self.context, queries_of(self.context, held_out)
        asked = at_most(every, most) if most else every
        others = apart_from(self.sample, every)
        relation = others.directed % context.flat.schema.num_relations
        queries = asked.joined(others.take(np.isin(relation, held_out.relation)))
        barred = Triples.join([context.flat.train, known]) if known else context.flat.train
        return Population.of(predictor, context, queries, held_out, barred)

    def forget(self) -> None:
        """Drop the answers that were remembered for fitting and judging."""
        if self.combiner:
            self.combiner.forget()

    @cached_property
    def pair_evidence(self) -> PairEvidence:
        return PairEvidence(self.context)

    def fit_regressor(self, valid: Triples) -> None:
        if self.has_weights:
            log.info("Fitting the weight regressor.")
            self.regressor = WeightRegressor.fit(self.context, valid)

    @property
    def has_weights(self) -> bool:
        return self.regressor is not None or self.context.has_weights

    def estimate_weights(self, triples: Triples) -> Estimate:
        """On the scaled range. They are NaN if that takes a regressor and there is none."""
        if self.regressor:
            return self.regressor.estimate(triples)
        same = np.float32(np.nan) if self.has_weights else self.context.train.weight[0]
        return Estimate(*np.full((3, len(triples)), same))

    def shown_weights(self, triples: Triples) -> Estimate:
        """On the user's scale. A training triple has the weight that it came with."""
        flat, scaled = self.context.flat, self.estimate_weights(triples)
        shown = np.stack([self.context.scaling.restore(x, triples.relation) for x in scaled])
        if self.regressor:
            keys, known = self._train_by_key
            place = locate(keys, triples.keys(flat.schema))
            shown = np.where(place >= 0, known[place], shown)
        return Estimate(*shown.astype(flat.train.weight.dtype))

    def listed(self, anchor: np.ndarray) -> Adjacency:
        """The rows of every split, for these anchors at least. A second call indexes them all."""
        self._times_listed += 1
        if self._times_listed > 1:
            return self._all_listed
        return Adjacency(self.context.flat.schema, self.context.flat.rows(), anchor)

    @cached_property
    def _all_listed(self) -> Adjacency:
        return Adjacency(self.context.flat.schema, self.context.flat.rows())

    @cached_property
    def has_loops(self) -> np.ndarray:
        """As the context has it, but by the facts of every split."""
        return self.context.flat.everything().has_loops(self.context.flat.schema)

    def is_fact(self, triples: Triples) -> np.ndarray:
        return locate(self._train_by_key[0], triples.keys(self.context.flat.schema)) >= 0

    @cached_property
    def _train_by_key(self) -> tuple[np.ndarray, np.ndarray]:
        train = self.context.flat.train
        keys = train.keys(self.context.flat.schema)
        order = np.argsort(keys)
        return keys[order], train.weight[order]

    def moved(self, context: Context) -> "Pipeline":
        """With all that it has learned, on another graph that has the same kind of model."""
        return Pipeline.from_state(replace(self, _sample=None).state(), context)

    def without_embedding(self, valid: Triples) -> "Pipeline":
        """A combiner of the sources that need no vector for an entity, fitted anew."""
        if self.context.model is None:
            return replace(self, regressor=None)
        sources = {name: x for name, x in self.sources.items() if x.is_inductive}
        bare = Pipeline(replace(self.context, model=None))
        if len(sources) > 1 and len(valid):
            bare.fit_combiner(sources, valid)
        if bare.combiner is None:
            raise InputError(
                "This run knows its entities only by their vectors, so it cannot answer for new "
                "ones. Train with the default sources, or with an encoder and node features."
            )
        if self.calibrator:
            bare.fit_calibrators(valid)
        return bare

    def state(self) -> Arrays:
        arrays: Arrays = {"lack": np.array([self.lack.times, self.lack.beside_validation], float)}
        for name in ("network", "combiner", "calibrator", "model_calibrator", "regressor"):
            if (part := getattr(self, name)) is not None:
                arrays |= under(name, part.state())
        return arrays | (under("sample", self._sample._asdict()) if self._sample else {})

    @classmethod
    def from_state(cls, arrays: Arrays, context: Context) -> "Pipeline":
        pipeline = cls(context)
        if "lack" in arrays:
            check_floats("what the graph lacks", arrays["lack"], 2)
            pipeline.lack = Lack(float(arrays["lack"][0]), bool(arrays["lack"][1]))
        if own := inside("network", arrays):
            pipeline.network = PathEvidence(context)
            pipeline.network.load_state(own)
        if own := inside("combiner", arrays):
            pipeline.combiner = Combiner.from_state(own, context)
        if own := inside("sample", arrays):
            pipeline._sample = sample = Queries(**own)
            check_indices("a sampled anchor", sample.anchor, context.flat.schema.num_entities)
            check_indices("a sampled relation", sample.directed, len(context.has_loops))
            check_floats("the sample's weights", sample.weight, *sample.anchor.shape)
            require(sample.anchor.shape == sample.directed.shape, "the sample is uneven")
        for name in ("calibrator", "model_calibrator"):
            if own := inside(name, arrays):
                setattr(pipeline, name, Calibrator.from_state(own))
        if own := inside("regressor", arrays):
            pipeline.regressor = WeightRegressor.from_state(own, context)
        return pipeline
