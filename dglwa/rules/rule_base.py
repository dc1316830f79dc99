"""The one place where a training graph meets its rules."""

from dataclasses import dataclass

import numpy as np

from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples
from dglwa.lazy import cached_property
from dglwa.progress import counted, log
from dglwa.rules.centrality import information_content, pagerank
from dglwa.rules.counting import TooMuchWork
from dglwa.rules.index import JoinIndex
from dglwa.rules.inference import build_inference_graph
from dglwa.rules.mining import find_rules
from dglwa.rules.options import RuleOptions
from dglwa.rules.rules import Rules

# Mining that nobody asked for gets a smaller allowance than mining that somebody did.
_UNASKED_STEPS = 3e9
_UNASKED_TRIPLES = 10_000_000


@dataclass
class RuleBase:
    """Training triples and their rules, which are mined once, when something first needs them."""

    schema: Schema
    train: Triples
    options: RuleOptions
    rules: Rules | None = None

    @cached_property
    def index(self) -> JoinIndex:
        return JoinIndex(self.schema, self.train)

    def mine(self, is_asked_for: bool = True) -> Rules:
        """Raises `TooMuchWork` if that would take too long."""
        if self.rules is None:
            options = self.options
            if not is_asked_for and options.max_steps is None:
                if len(self.train) > _UNASKED_TRIPLES:
                    raise TooMuchWork(
                        f"The graph has over {_UNASKED_TRIPLES:,} triples. Set rules.max_steps to "
                        "mine it."
                    )
                options = options.model_copy(update={"max_steps": _UNASKED_STEPS})
            self.rules = find_rules(self.index, options)
        return self.rules

    @cached_property
    def weights(self) -> np.ndarray:
        """The rule-supported weight of each training triple."""
        rules, options = self.mine(), self.options
        log.info("Grounding %s.", counted(len(rules), "rule"))
        inferences = build_inference_graph(self.index, rules, options)
        log.info("Ranking an inference graph of %s edges.", f"{inferences.num_edges():,}")
        if not inferences.num_edges():
            log.warning("No rule infers any triple, so every rule weight is 1.")
        ranks = pagerank(inferences, damping=options.damping, tolerance=options.tolerance)
        return information_content(ranks).numpy()
