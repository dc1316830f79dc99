"""What a finished run knows."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from dglwa.data.scaling import Scaling
from dglwa.errors import InputError, choose
from dglwa.evaluation.describer import Describer
from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.evaluation.options import EvaluationOptions
from dglwa.evaluation.reranker import HALVES, Reranker
from dglwa.evaluation.scanning import Bonus, by_size
from dglwa.evaluation.weight_regressor import WeightRegressor
from dglwa.graph.triples import FlatGraph, Triples
from dglwa.nn.model import Model
from dglwa.rules.evidence import Evidence
from dglwa.rules.index import JoinIndex
from dglwa.rules.rules import FIELDS, Rules
from dglwa.rules.weights import rule_weights
from dglwa.run.config import Config
from dglwa.run.folder import Arrays, inside


def link_task(
    flat: FlatGraph, scaling: Scaling, triples: Triples, options: EvaluationOptions
) -> LinkPrediction:
    candidates = (
        np.unique(flat.schema.entity_ids(options.candidates)) if options.candidates else None
    )
    return LinkPrediction(flat, triples, options.g(scaling.bounded(triples.weight)), candidates)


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
        return scaling(flat.train.weight), None
    derived, rules = rule_weights(JoinIndex(flat.schema, flat.train), config.rules)
    return derived * scaling(flat.train.weight) if config.weights == "product" else derived, rules


def rules_as_array(rules: Rules) -> np.ndarray:
    return rules.table.view(np.int64).reshape(len(rules), len(FIELDS.descr))


@dataclass(repr=False)
class Trained:
    config: Config
    flat: FlatGraph
    scaling: Scaling
    model: Model
    arrays: Arrays  # the parameters, and all that was fitted after them
    facts: dict[str, Any] = field(default_factory=dict)  # history, metrics and notices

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
        return Rules(
            self.flat.schema, self.arrays["rules"].reshape(-1).view(FIELDS), len(self.flat.train)
        )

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
        return replace(rows, weight=self.scaling(rows.weight))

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

    def estimated_weights(self, triples: Triples, look_up: bool = False) -> np.ndarray | None:
        """On the scaled range."""
        if self.scaling.low == self.scaling.high:
            return self.scaling(np.full(len(triples), self.scaling.low))
        return self.regressor.predict(triples, look_up) if self.regressor else None
