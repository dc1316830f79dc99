"""What sources of evidence, and all else that follows training, are fitted from."""

from dataclasses import dataclass, field, replace

import numpy as np

from dglwa._kernels.search import Lists, group_rows, search
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.restatement_rates import RestatementRates
from dglwa.graph.restatements import Restatements
from dglwa.graph.triples import FlatGraph, Triples
from dglwa.lazy import cached_property
from dglwa.nn.link_model import LinkModel
from dglwa.prediction.roles import Roles
from dglwa.rules.rule_base import RuleBase
from dglwa.sampling.hiding import choose_hiding
from dglwa.training.options import PathOptions
from dglwa.transforms.scaling import Scaling

# What is derived from the links alone, whatever they weigh.
_OF_THE_LINKS = ("rates", "restatements", "roles", "link_order", "runs_back")


def _evened(triples: Triples, like: Triples, relations: int) -> np.ndarray:
    """For each triple, the mean weight of its relation in `like`."""
    sums, sizes = (np.bincount(like.relation, x, relations) for x in (like.weight, None))
    return np.where(sizes, sums / sizes.clip(min=1), 1).astype(np.float32)[triples.relation]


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
    weights: str = "given"  # those that the sources read: as the setting has them, or `none`
    device: str = "cpu"  # of the sources that are networks
    fitted_on: "Context | None" = None  # if the sources come from another graph

    def moved(self, flat: FlatGraph, model: LinkModel | None) -> "Context":
        """On another graph with the same relations, to which the same rules then apply."""
        rules = self.rule_base.rules
        rules = None if rules is None else replace(rules, schema=flat.schema)
        rule_base = RuleBase(flat.schema, flat.train, self.rule_base.options, rules)
        return replace(self, flat=flat, model=model, rule_base=rule_base, fitted_on=self)

    def without_weights(self) -> "Context":
        """As if every link had its relation's mean weight."""
        even = replace(self, weights="none", fitted_on=self)
        vars(even).update({name: x for name, x in vars(self).items() if name in _OF_THE_LINKS})
        return even

    @property
    def origin(self) -> "Context":
        """The graph that sources learn from."""
        return self.fitted_on.origin if self.fitted_on else self

    @cached_property
    def train(self) -> Triples:
        """The training triples, with scaled weights."""
        return replace(self.flat.train, weight=self.scaling(self.flat.train))

    @cached_property
    def links(self) -> Triples:
        """The training triples, with the weights that serve as evidence."""
        train, relations = self.train, self.flat.schema.num_relations
        if self.weights == "none":
            return replace(train, weight=_evened(train, self.origin.links, relations))
        if self.weights == "given":
            return train
        of_rules = self.rule_base.weights
        return replace(
            train, weight=of_rules * train.weight if self.weights == "product" else of_rules
        )

    @cached_property
    def has_link_weights(self) -> bool:
        """Whether those differ within any relation."""
        even = _evened(self.links, self.links, self.flat.schema.num_relations)
        return not np.allclose(self.links.weight, even, 1e-5, 0)

    @cached_property
    def link_order(self) -> np.ndarray:
        """For each position of `known`, the training triple that stands there."""
        keys = self.flat.schema.key(*self.flat.train.queries(self.flat.schema))
        return np.argsort(keys).astype(np.int32) % len(self.flat.train)

    @cached_property
    def link_ranks(self) -> np.ndarray:
        """For each position of `known`: its weight's rank within its relation, from 0 to 2."""
        ranks = np.empty(len(self.links), np.float32)
        for rows in group_rows(self.links.relation):
            _, place, counts = np.unique(
                self.links.weight[rows], return_inverse=True, return_counts=True
            )
            ranks[rows] = (2 * (counts.cumsum() - counts / 2) / len(rows))[place]
        return ranks[self.link_order]

    @cached_property
    def runs_back(self) -> np.ndarray:
        """For each position of `known`, the run that holds the same link from its other end."""
        index, schema = self.rule_base.index, self.flat.schema
        back = self.rates.canonical[schema.inverse(index.runs.relation)]
        wanted = schema.key(index.runs.answers, back.repeat(np.diff(index.runs.start)))
        return search(schema.key(index.run_entity, index.runs.relation), wanted).astype(np.int32)

    @cached_property
    def roles(self) -> Roles:
        return Roles(self.rule_base.index)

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
    def restatements(self) -> Restatements:
        return Restatements.find(self.flat.schema, self.flat.train)

    @cached_property
    def has_loops(self) -> np.ndarray:
        return self.flat.train.has_loops(self.flat.schema)

    @cached_property
    def hiding(self) -> str:
        """What the split holds out together with a fact, as `SubgraphSampler` names it."""
        if self.fitted_on:
            return self.fitted_on.hiding
        return choose_hiding(self.restatements, self.flat.train, self.flat.valid)

    def unjudged(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        """The new answers that the split never holds out, each with its chance of being true."""
        if self.hiding != "restatements":
            return Lists.empty(len(anchor))
        return self.rates.candidates(self.known, anchor, directed)
