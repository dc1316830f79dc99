"""Rules as a source: the answers that they infer for a query, by how sure they are."""

from typing import Any

import numpy as np

from dglwa._kernels.rules.grounding import infer
from dglwa._kernels.search import Lists
from dglwa.arrays import Arrays, require
from dglwa.graph.triples import Triples
from dglwa.lazy import cached_property
from dglwa.prediction.probe import Probe
from dglwa.prediction.sources.base import Source, Unavailable, in_room, new_room
from dglwa.progress import counted, log
from dglwa.rules.counting import TooMuchWork
from dglwa.rules.explanation import explain
from dglwa.rules.rules import from_other_end, sureness

FADING = 0.5  # rules overlap, so each further one that gives an answer counts this much less
_WORK = 2_000_000  # edges, after which a query at a hub does without the less sure rules
_FAINT = 0.01  # a rule less sure than this costs more to apply than it adds


class RuleEvidence(Source, name="rules"):
    """The rules themselves are the run's, and are saved with it."""

    def fit(self, probe: Probe) -> None:
        try:
            rules = self.context.origin.rule_base.mine(is_asked_for=False)
        except TooMuchWork as refusal:
            raise Unavailable(str(refusal)) from None
        self.context.rule_base.rules = rules
        log.info("Found %s.", counted(len(rules), "rule"))

    def load_state(self, arrays: Arrays) -> None:
        require(self.context.rule_base.rules is not None, "the rules are missing")

    def explain(self, triple: Triples, examples: int) -> list[Any]:
        rule_base = self.context.rule_base
        return explain(rule_base.index, rule_base.mine(), triple, examples)

    @cached_property
    def _by_head(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each directed relation's rules start; their bodies; and how sure they are."""
        table = self.context.rule_base.mine().table
        table = np.concatenate([table, from_other_end(self.schema, table)])
        confidence = sureness(table)
        order = np.lexsort((-confidence, table["head"]))
        order = order[confidence[order] >= _FAINT]
        starts = np.searchsorted(table["head"][order], np.arange(2 * self.schema.num_relations + 1))
        bodies = np.stack([table[name][order] for name in ("shape", "p", "q")], 1)
        return starts, bodies.astype(np.int32), confidence[order].astype(np.float32)

    def find(self, anchor: np.ndarray, directed: np.ndarray, scratch: Any) -> Lists:
        rules = self.context.rule_base.index.runs, *self._by_head, np.float32(FADING), _WORK
        state, room = scratch

        def work(anchor: np.ndarray, directed: np.ndarray, *out: np.ndarray) -> int:
            return infer(*rules, anchor, directed, state, *out)

        return in_room(work, anchor, directed, room)

    def scratch(self) -> Any:
        entities, directed = self.schema.num_entities, 2 * self.schema.num_relations
        marks = (np.full(size, -1, np.int32) for size in (entities, entities + 1, directed))
        return (*np.empty((2, entities), np.float32), *marks), new_room(entities)
