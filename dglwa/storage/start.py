"""All that stays fixed through training."""

from dataclasses import dataclass

import numpy as np

from dglwa.arrays import Arrays, check_floats
from dglwa.config.settings import Config
from dglwa.evaluation.held_out import HeldOut
from dglwa.graph.seen import SeenTriples
from dglwa.graph.triples import FlatGraph, Triples
from dglwa.rules.rule_base import RuleBase
from dglwa.rules.rules import Rules
from dglwa.transforms.scaling import Scaling


@dataclass
class Start:
    """What a run starts from: its settings, its split graph, and what was derived from those."""

    config: Config
    flat: FlatGraph  # split, with weights on the user's own scale
    scaling: Scaling
    rule_base: RuleBase
    seen: SeenTriples  # by the runs that this one starts from
    rule_weight: np.ndarray | None = None  # what training uses, if rules have a part in it
    fingerprint: int | None = None  # of the data as it was read
    own_splits: tuple[str, ...] = ()  # those that the run held out itself

    def graph_with(self, *splits: str) -> FlatGraph:
        """The graph whose `train` also has these splits, and the links that newcomers bring."""
        flat = self.flat
        if not splits and not flat.arriving:
            return flat
        parts = [flat.train, *flat.arriving.values(), *(flat.splits[name] for name in splits)]
        emptied = dict.fromkeys(splits, flat.train[:0])
        return flat.with_splits(train=Triples.join(parts), arriving={}, **emptied)

    @property
    def held_out(self) -> HeldOut:
        return HeldOut(self.flat, self.scaling, self.config.data.relations)

    def rule_state(self) -> Arrays:
        """The rules as far as they have been mined, and any weights that came from them."""
        rules = self.rule_base.rules
        arrays = {
            "rules": None if rules is None else rules.to_array(),
            "train_weight": self.rule_weight,
        }
        return {name: array for name, array in arrays.items() if array is not None}

    def load_rule_state(self, arrays: Arrays) -> None:
        if "rules" in arrays:
            self.rule_base.rules = Rules.from_array(
                self.flat.schema, arrays["rules"], len(self.flat.train)
            )
        if "train_weight" in arrays:
            check_floats("train_weight", arrays["train_weight"], len(self.flat.train))
            self.rule_weight = arrays["train_weight"].astype(np.float32, copy=False)
