"""What sources of evidence, and all else that follows training, are fitted from."""

from dataclasses import dataclass, replace
from functools import cached_property

from dglwa.graph.triples import FlatGraph, Triples
from dglwa.nn.link_model import LinkModel
from dglwa.rules.rule_base import RuleBase
from dglwa.transforms.scaling import Scaling


@dataclass(frozen=True)
class Context:
    flat: FlatGraph
    scaling: Scaling
    model: LinkModel
    rule_base: RuleBase
    seed: int = 0

    @cached_property
    def scaled_rows(self) -> Triples:
        """The training rows, with repeats apart and scaled weights."""
        rows = self.flat.training_rows()
        return replace(rows, weight=self.scaling(rows))
