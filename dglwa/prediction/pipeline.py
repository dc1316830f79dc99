"""All that is fitted after the model: the blend, the reranker, probabilities and weights."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dglwa._kernels.search import locate
from dglwa.arrays import Arrays, inside, under
from dglwa.errors import InputError
from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.evaluation.ranking import Ranks
from dglwa.graph.triples import Triples
from dglwa.nn.predictor import Predictor, TriplePredictor
from dglwa.prediction.blend import Blend
from dglwa.prediction.calibration import Calibrator, score_with_false_answers
from dglwa.prediction.context import Context
from dglwa.prediction.ensemble import Ensemble
from dglwa.prediction.reranker import Reranker
from dglwa.prediction.sources.base import SOURCES, Unavailable
from dglwa.prediction.weight_regressor import WeightRegressor
from dglwa.progress import log


@dataclass
class Pipeline:
    """Each `fit_` method adds one part, in this order. None of them sees the test split."""

    context: Context
    blend: Blend
    reranker: Reranker | None = None
    calibrator: Calibrator | None = None  # of `predictor`'s scores
    model_calibrator: Calibrator | None = None  # of the model's alone
    regressor: WeightRegressor | None = None
    notices: list[str] = field(default_factory=list)  # why a part that was asked for is missing

    @classmethod
    def empty(cls, context: Context) -> "Pipeline":
        return cls(context, Blend(context))

    @property
    def predictor(self) -> Ensemble:
        """What `predict` serves."""
        return Ensemble(self.context.model, self.reranker or self.blend or None)

    @property
    def weight_predictor(self) -> Predictor:
        if self.has_weights and self.regressor is None:
            raise InputError("This run was trained with estimate_weights = false.")
        return TriplePredictor(self.context.flat.schema, self.estimate_weights)

    @property
    def combines(self) -> bool:
        """Whether anything was fitted to stand beside the model, even if to no effect."""
        return bool(self.blend.sources or self.reranker)

    def fit_blend(
        self, sources: Sequence[str], valid: LinkPrediction | None, ranks: Ranks | None
    ) -> Ranks | None:
        """Takes the validation ranks so far, and returns the new ones."""
        for name in dict.fromkeys(sources):
            source = SOURCES[name](self.context)
            try:
                source.fit()
            except Unavailable as refusal:
                self._go_without(name, str(refusal))
                continue
            if valid and ranks and not source.is_empty:
                self.blend, ranks = self.blend.adding(name, source, valid, ranks)
        return ranks

    def fit_reranker(self, valid: LinkPrediction, before: Ranks) -> Ranks:
        """Likewise. The reranker is kept only if validation is no worse for it."""
        log.info("Fitting the reranker.")
        if (reranker := Reranker.fit(self.blend, valid.triples)) is None:
            self._go_without("reranker", "It needs more validation triples.")
            return before
        after = valid.ranks(Ensemble(self.context.model, reranker))
        old, new = (valid.both(ranks.filtered) for ranks in (before, after))
        if any(new[name] < old[name] for name in ("mrr", "wa_mrr")):
            self._go_without("reranker", "Validation was better without it.")
            return before
        self.reranker = reranker
        return after

    def fit_calibrators(self, valid: Triples, k: int) -> None:
        flat, seed = self.context.flat, self.context.seed
        alone, together = score_with_false_answers(self.predictor, flat, valid, "valid", k, seed)
        if alone:
            self.model_calibrator = Calibrator.fit(alone)
            self.calibrator = Calibrator.fit(together)

    def fit_regressor(self) -> None:
        if self.has_weights:
            log.info("Fitting the weight regressor.")
            self.regressor = WeightRegressor.fit(self.context)

    def _go_without(self, part: str, reason: str) -> None:
        self.notices.append(f"This run has no {part}. {reason}")
        log.warning(self.notices[-1])

    @cached_property
    def has_weights(self) -> bool:
        """Whether there is anything to learn about them, beyond each relation's unit."""
        return self.regressor is not None or bool(
            np.ptp(self.context.scaling(self.context.flat.train)) > 0
        )

    def estimate_weights(self, triples: Triples) -> np.ndarray | None:
        """On the scaled range; None if that takes a regressor and there is none."""
        if not self.has_weights:
            return self.context.scaling(self.context.flat.train[:1]).repeat(len(triples))
        return self.regressor.predict(triples) if self.regressor else None

    def shown_weights(self, triples: Triples) -> np.ndarray | None:
        """On the user's scale. A training triple has the weight that it came with."""
        if (estimate := self.estimate_weights(triples)) is None:
            return None
        flat = self.context.flat
        weight = self.context.scaling.restore(estimate, triples.relation)
        if self.has_weights:
            keys, known = self._train_by_key
            place = locate(keys, triples.keys(flat.schema))
            weight = np.where(place >= 0, known[place], weight)
        return weight.astype(flat.train.weight.dtype)

    @cached_property
    def _train_by_key(self) -> tuple[np.ndarray, np.ndarray]:
        train = self.context.flat.train
        keys = train.keys(self.context.flat.schema)
        order = np.argsort(keys)
        return keys[order], train.weight[order]

    def state(self) -> Arrays:
        arrays: Arrays = {}
        for name in ("blend", "reranker", "calibrator", "model_calibrator", "regressor"):
            if (part := getattr(self, name)) is not None:
                arrays |= under(name, part.state())
        return arrays

    @classmethod
    def from_state(cls, arrays: Arrays, context: Context) -> "Pipeline":
        pipeline = cls(context, Blend.from_state(inside("blend", arrays), context))
        if own := inside("reranker", arrays):
            pipeline.reranker = Reranker.from_state(own, pipeline.blend)
        if own := inside("calibrator", arrays):
            pipeline.calibrator = Calibrator.from_state(own)
            pipeline.model_calibrator = Calibrator.from_state(inside("model_calibrator", arrays))
        if own := inside("regressor", arrays):
            pipeline.regressor = WeightRegressor.from_state(own, context)
        return pipeline
