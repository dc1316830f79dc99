"""What sources of evidence, and all else that follows training, are fitted from."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dglwa._kernels.search import Lists
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.restatement_rates import RestatementRates
from dglwa.graph.restatements import Restatements
from dglwa.graph.triples import FlatGraph, Triples
from dglwa.nn.link_model import LinkModel
from dglwa.rules.rule_base import RuleBase
from dglwa.sampling.hiding import choose_hiding
from dglwa.training.options import PathOptions
from dglwa.transforms.scaling import Scaling


@dataclass(frozen=True)
class Context:
    """One graph, with the embedding of its entities if they have one."""

    flat: FlatGraph
    scaling: Scaling
    model: LinkModel | None
    rule_base: RuleBase
    seed: int = 0
    fused: bool = True
    paths: PathOptions = field(default_factory=PathOptions)
    effort: str = "default"
    text: str | None = None  # the sentence encoder
    fitted_on: "Context | None" = None  # if the sources come from another graph

    def moved(self, flat: FlatGraph, model: LinkModel | None) -> "Context":
        """On another graph with the same relations, to which the same rules then apply."""
        rules = self.rule_base.rules
        rules = None if rules is None else replace(rules, schema=flat.schema)
        rule_base = RuleBase(flat.schema, flat.train, self.rule_base.options, rules)
        return replace(self, flat=flat, model=model, rule_base=rule_base, fitted_on=self)

    @property
    def origin(self) -> "Context":
        """The graph that sources learn from."""
        return self.fitted_on.origin if self.fitted_on else self

    @cached_property
    def train(self) -> Triples:
        """The training triples, with scaled weights."""
        return replace(self.flat.train, weight=self.scaling(self.flat.train))

    @cached_property
    def scaled_rows(self) -> Triples:
        """The training rows, with repeats apart and scaled weights."""
        rows = self.flat.training_rows()
        return replace(rows, weight=self.scaling(rows))

    @cached_property
    def has_weights(self) -> bool:
        """Whether there is anything to learn about them, beyond each relation's unit."""
        return bool(np.ptp(self.train.weight) > 0)

    @property
    def known(self) -> Adjacency:
        return self.rule_base.index.adjacency

    @cached_property
    def rates(self) -> RestatementRates:
        return RestatementRates.find(self.flat.schema, self.flat.train)

    @cached_property
    def has_loops(self) -> np.ndarray:
        return self.flat.train.has_loops(self.flat.schema)

    @cached_property
    def hiding(self) -> str:
        """What the split holds out together with a fact, as `SubgraphSampler` names it."""
        if self.fitted_on:
            return self.fitted_on.hiding
        flat = self.flat
        restatements = Restatements.find(flat.schema, flat.train)
        return choose_hiding(restatements, flat.train, flat.valid)

    def unjudged(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        """The new answers that the split never holds out, each with its chance of being true."""
        if self.hiding != "restatements":
            return Lists.empty(len(anchor))
        return self.rates.candidates(self.known, anchor, directed)
