"""What a finished run knows."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from dglwa._kernels.search import locate
from dglwa.arrays import Arrays, check_floats, inside, require
from dglwa.config.settings import Config
from dglwa.errors import InputError, choose
from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.evaluation.options import EvaluationOptions
from dglwa.evaluation.scanning import Bonus, by_size
from dglwa.graph.seen import SeenTriples
from dglwa.graph.triples import FlatGraph, Triples
from dglwa.nn.link_model import Model
from dglwa.prediction.features.context import NUM_FEATURES, Describer, check_axes
from dglwa.prediction.forest import check_forest
from dglwa.prediction.reranker import HALVES, NUM_RERANKER_FEATURES, Reranker
from dglwa.prediction.sources.rules import Evidence
from dglwa.prediction.weight_regressor import WeightRegressor
from dglwa.rules.index import JoinIndex
from dglwa.rules.rules import Rules
from dglwa.transforms.rule_weights import rule_weights
from dglwa.transforms.scaling import Scaling


def link_task(
    flat: FlatGraph, scaling: Scaling, triples: Triples, options: EvaluationOptions
) -> LinkPrediction:
    candidates = (
        np.unique(flat.schema.entity_ids(options.candidates)) if options.candidates else None
    )
    scaled = scaling(triples).astype(float)
    return LinkPrediction(flat, triples, scaled, options.g(scaled), candidates)


def evaluated(flat: FlatGraph, config: Config, split: str) -> Triples:
    """A split's triples, of the relations that matter."""
    triples = choose("split", split, flat.splits)
    if config.data.relations:
        return triples[np.isin(triples.relation, flat.schema.relation_ids(config.data.relations))]
    return triples


def training_weights(
    flat: FlatGraph, scaling: Scaling, config: Config
) -> tuple[np.ndarray, Rules | None]:
    """Scaled, rule-supported or their product; and the rules, if any were needed."""
    if config.weights == "given":
        return scaling(flat.train), None
    derived, rules = rule_weights(JoinIndex(flat.schema, flat.train), config.rules)
    return derived * scaling(flat.train) if config.weights == "product" else derived, rules


@dataclass(repr=False)
class Trained:
    config: Config
    flat: FlatGraph
    scaling: Scaling
    model: Model
    arrays: Arrays  # the parameters, and all that was fitted after them
    facts: dict[str, Any] = field(default_factory=dict)  # history, metrics and notices
    seen: SeenTriples = field(default_factory=SeenTriples)  # by the runs that it started from

    def check_arrays(self) -> None:
        """Refuse stored arrays that would lead a kernel outside its memory."""
        relations, arrays = self.flat.schema.num_relations, self.arrays
        if self.rules is not None and "strength" in arrays:
            check_floats("the blend", arrays["strength"], 2 * relations)
        for name, curve in inside("curve", arrays).items():
            check_floats(f"the curve {name}", curve, 2, max(1, curve.shape[-1]))
        if "ranks" in arrays:
            test = evaluated(self.flat, self.config, "test")
            require(arrays["ranks"].shape == (2 * len(test),), "it belongs to another run")
        if regressor := inside("regressor", arrays):
            check_axes(regressor, self.model)
            check_forest(regressor, NUM_FEATURES)
        if reranker := inside("reranker", arrays):
            check_axes(reranker, self.model)
            for half in range(HALVES):
                check_forest(inside(str(half), reranker), NUM_RERANKER_FEATURES)
                check_floats("the reranker's floor", reranker[f"{half}.floor"], 1)

    def split(self, name: str) -> Triples:
        if not len(triples := evaluated(self.flat, self.config, name)):
            raise InputError(f"This run has no {name} triples.")
        return triples

    @cached_property
    def index(self) -> JoinIndex:
        return JoinIndex(self.flat.schema, self.flat.train)

    @property
    def rules(self) -> Rules | None:
        """Those of the training graph, if they were mined."""
        if "rules" not in self.arrays:
            return None
        return Rules.from_array(self.flat.schema, self.arrays["rules"], len(self.flat.train))

    @cached_property
    def evidence(self) -> Evidence | None:
        if self.rules is None or not self.arrays.get("strength", np.zeros(0)).any():
            return None
        return Evidence(self.index, self.rules, self.arrays["strength"])

    def reranker(self) -> Reranker:
        """With the trees that have been fitted, if any."""
        describer = Describer(self.model, self.scaled_rows, inside("reranker", self.arrays))
        halves = [inside(f"reranker.{half}", self.arrays) for half in range(HALVES)]
        return Reranker(describer, self.index, self.evidence, [h for h in halves if h])

    @cached_property
    def blend(self) -> Bonus | None:
        """All that is added to the embedding's scores."""
        return self.reranker() if "reranker.axes" in self.arrays else self.evidence

    @cached_property
    def scaled_rows(self) -> Triples:
        rows = self.flat.training_rows()
        return replace(rows, weight=self.scaling(rows))

    @cached_property
    def has_weights(self) -> bool:
        """Whether there is anything to learn about them, beyond each relation's unit."""
        return bool(np.ptp(self.scaling(self.flat.train)) > 0)

    @cached_property
    def regressor(self) -> WeightRegressor | None:
        arrays = inside("regressor", self.arrays)
        return WeightRegressor(self.model, self.scaled_rows, arrays) if arrays else None

    def curves(self, rules: bool) -> list[np.ndarray] | None:
        """The calibration of tail queries and of head queries, or None."""
        kind = "blend" if rules and self.blend else "plain"
        found = inside(f"curve.{kind}", self.arrays)
        return [found["tail"], found["head"]] if found else None

    def scores(
        self, anchor: np.ndarray, directed: np.ndarray, answers: np.ndarray, rules: bool
    ) -> np.ndarray:
        """For a row of answers to each query."""
        k = answers.shape[1]
        scores = self.model.scores(anchor.repeat(k), directed.repeat(k), answers.ravel()).reshape(
            answers.shape
        )
        if not np.isfinite(scores).all():
            raise InputError("The model gives scores that are not finite.")
        return scores + self.lift(anchor, directed, answers) if rules else scores

    def lift(self, anchor: np.ndarray, directed: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """What the blend adds to those scores."""
        lift = np.zeros_like(answers, np.float32)
        if self.blend is None:
            return lift
        order = np.argsort(self.flat.schema.key(anchor, directed))  # so each is inferred once
        sizes = self.blend.sizes(anchor[order], directed[order])
        for span in by_size(sizes, self.flat.schema.num_entities):
            rows = order[span]
            found = self.blend(anchor[rows], directed[rows])
            lift[rows] = found.value_of(
                np.arange(len(rows)).repeat(lift.shape[1]), answers[rows].ravel()
            ).reshape(len(rows), -1)
        return lift

    def estimated_weights(self, triples: Triples) -> np.ndarray | None:
        """On the scaled range."""
        if not self.has_weights:
            return self.scaling(self.flat.train[:1]).repeat(len(triples))
        return self.regressor.predict(triples) if self.regressor else None

    @cached_property
    def _train_by_key(self) -> tuple[np.ndarray, np.ndarray]:
        keys = self.flat.train.keys(self.flat.schema)
        order = np.argsort(keys)
        return keys[order], self.flat.train.weight[order]

    def shown_weights(self, triples: Triples) -> np.ndarray | None:
        """On the user's scale. A training triple has the weight that it came with."""
        if (estimate := self.estimated_weights(triples)) is None:
            return None
        weight = self.scaling.restore(estimate, triples.relation)
        if self.has_weights:
            keys, known = self._train_by_key
            place = locate(keys, triples.keys(self.flat.schema))
            weight = np.where(place >= 0, known[place], weight)
        return weight.astype(self.flat.train.weight.dtype)
