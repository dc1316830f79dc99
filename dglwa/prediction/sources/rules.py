"""Rules as a source: the answers that they infer for a query, by how sure they are."""

from functools import cached_property
from typing import Any

import numpy as np

from dglwa._kernels.rules.grounding import count_inferred, infer
from dglwa._kernels.search import Lists
from dglwa._kernels.threads import share_out, spread, thread_count
from dglwa.arrays import Arrays, require
from dglwa.graph.triples import Triples
from dglwa.prediction.sources.base import Source, Unavailable
from dglwa.progress import counted, log
from dglwa.rules.counting import TooMuchWork
from dglwa.rules.explanation import explain
from dglwa.rules.rules import from_other_end, sureness

FADING = 0.5  # rules overlap, so each further one that gives an answer counts this much less
_FAINT = 0.01  # a rule less sure than this costs more to apply than it adds
_QUERIES_IN_JOB = 64  # few, since one query through a hub can take as long as hundreds


class RuleEvidence(Source, name="rules"):
    """The rules themselves are the run's, and are saved with it."""

    def fit(self) -> None:
        try:
            rules = self.context.rule_base.mine(is_asked_for=False)
        except TooMuchWork as refusal:
            raise Unavailable(str(refusal)) from None
        log.info("Found %s to blend with the embedding.", counted(len(rules), "rule"))

    @property
    def is_empty(self) -> bool:
        return not self.context.rule_base.rules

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

    def sizes(self, anchor: np.ndarray, directed: np.ndarray) -> np.ndarray:
        """Through a hub, a rule infers much of the graph."""
        anchor, directed, place = self.schema.distinct(anchor, directed)
        run_of = np.full((thread_count(), 2 * self.schema.num_relations), -1, np.int32)
        sizes = np.zeros(len(anchor), np.int64)
        most = 1 + len(anchor) // _QUERIES_IN_JOB
        inputs = (self.context.rule_base.index.runs, *self._by_head[:2], anchor, directed)
        spread(count_inferred, *inputs, run_of, sizes, most=most)
        return np.asarray(sizes[place])

    def propose(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        anchor, directed, place = self.schema.distinct(anchor, directed)
        rules = self.context.rule_base.index.runs, *self._by_head, np.float32(FADING)

        def answer(rows: np.ndarray, scratch: Any) -> list[Any]:
            *state, ids, values = scratch
            found = []
            while len(rows):  # as many queries at a time as the scratch has room for
                sizes = np.zeros(len(rows), np.int64)
                done = infer(*rules, anchor[rows], directed[rows], tuple(state), sizes, ids, values)
                found.append(
                    (ids[: sizes.sum()].copy(), sizes[:done], values[: sizes.sum()].copy())
                )
                rows = rows[done:]
            return found

        jobs = np.array_split(np.arange(len(anchor)), max(2, len(anchor) // _QUERIES_IN_JOB))
        parts = [part for found in share_out(answer, jobs, self._scratch) for part in found]
        if not parts:
            return Lists.empty(0)
        return Lists.packed(*map(np.concatenate, zip(*parts, strict=True))).take(place)

    def _scratch(self) -> tuple[np.ndarray, ...]:
        entities, directed = self.schema.num_entities, 2 * self.schema.num_relations
        sums, room = np.empty((2, entities), np.float32), 2 * entities + (1 << 18)
        marks = (np.full(size, -1, np.int32) for size in (entities, entities + 1, directed))
        return *sums, *marks, np.empty(room, np.int32), np.empty(room, np.float32)
