"""Rules as predictors: the answers that they give a query, and the triples behind an answer."""

from typing import Any

import numpy as np

from dglwa._kernels.rules.grounding import count_inferred, infer
from dglwa._kernels.rules.links import PAIR
from dglwa._kernels.search import Lists
from dglwa._kernels.threads import share_out, spread, thread_count
from dglwa.graph.triples import Triples
from dglwa.rules.index import JoinIndex
from dglwa.rules.rules import Rules, from_other_end
from dglwa.sampling.negative_graph import oriented

CAUTION = 5  # imagined failures added to each rule's record, so that a rare rule counts for less
FADING = 0.5  # rules overlap, so each further one that gives an answer counts this much less
_FAINT = 0.01  # a rule less sure than this costs more to apply than it adds
_QUERIES_IN_JOB = 512


def sureness(counts: Any) -> Any:
    """The confidence that orders and weighs rules, from their `support` and `body_size`."""
    return counts["support"] / (counts["body_size"] + CAUTION)


class Evidence:
    """Call it with queries, to get each one's inferred answers and how strongly rules back them."""

    def __init__(self, index: JoinIndex, rules: Rules, strength: np.ndarray) -> None:
        """`strength` scales the evidence for each directed relation."""
        self.index, self.strength, schema = index, strength, index.schema
        table = np.concatenate([rules.table, from_other_end(schema, rules.table)])
        confidence = sureness(table)
        order = np.lexsort((-confidence, table["head"]))
        order = order[(confidence[order] >= _FAINT) & (strength[table["head"][order]] > 0)]
        self.rules = (
            np.searchsorted(table["head"][order], np.arange(2 * schema.num_relations + 1)),
            np.stack([table[name][order] for name in ("shape", "p", "q")], 1).astype(np.int32),
            (confidence * strength[table["head"]])[order].astype(np.float32),
            np.float32(FADING),
        )

    def sizes(self, anchor: np.ndarray, directed: np.ndarray) -> np.ndarray:
        """At most how many answers each query gets. Through a hub, that is much of the graph."""
        anchor, directed, place = self.index.schema.distinct(anchor, directed)
        run_of = np.full((thread_count(), 2 * self.index.schema.num_relations), -1, np.int32)
        sizes, most = np.zeros(len(anchor), np.int64), 1 + len(anchor) // _QUERIES_IN_JOB
        inputs = (self.index.runs, *self.rules[:2], anchor, directed)
        spread(count_inferred, *inputs, run_of, sizes, most=most)
        return np.asarray(sizes[place])

    def __call__(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        schema = self.index.schema
        anchor, directed, place = schema.distinct(anchor, directed)
        room = 2 * schema.num_entities + (1 << 18)

        def answer(rows: np.ndarray, scratch: Any) -> list[Any]:
            *state, ids, values = scratch
            found = []
            while len(rows):
                sizes = np.zeros(len(rows), np.int64)
                done = infer(
                    self.index.runs,
                    *self.rules,
                    anchor[rows],
                    directed[rows],
                    tuple(state),
                    sizes,
                    ids,
                    values,
                )
                found.append(
                    (ids[: sizes.sum()].copy(), sizes[:done], values[: sizes.sum()].copy())
                )
                rows = rows[done:]
            return found

        def scratch() -> Any:
            sums = np.empty((2, schema.num_entities), np.float32)
            marks = (
                np.full(n, -1, np.int32)
                for n in (schema.num_entities, schema.num_entities + 1, 2 * schema.num_relations)
            )
            return *sums, *marks, np.empty(room, np.int32), np.empty(room, np.float32)

        jobs = np.array_split(np.arange(len(anchor)), max(2, len(anchor) // _QUERIES_IN_JOB))
        parts = [part for found in share_out(answer, jobs, scratch) for part in found]
        if not parts:
            return Lists.empty(0)
        return Lists.packed(*map(np.concatenate, zip(*parts, strict=True))).take(place)


def groundings(
    index: JoinIndex, rules: Rules, head: int, relation: int, tail: int
) -> dict[int, list[Triples]]:
    """For each rule that infers a triple: the training triples of each body atom, row by row."""
    schema, rows = index.schema, np.flatnonzero(rules.table["head"] == relation)
    table = rules.table[rows]
    firsts = index.adjacency.known(np.full(len(rows), head), table["p"])
    owner, at = firsts.expand()
    middle, is_pair = firsts.ids[at], table["shape"][owner] == PAIR
    start = np.where(is_pair, head, middle)
    holds = index.adjacency.find(start, table["q"][owner], np.full(len(at), tail)) >= 0
    holds &= ~is_pair | (middle == tail)
    found, atoms = {}, rules.atoms
    for i in np.unique(owner[holds]):
        own = holds & (owner == i)
        ones = np.ones(own.sum(), np.int32)
        first = oriented(schema, ones * head, ones * table["p"][i], middle[own])
        second = oriented(schema, start[own], ones * table["q"][i], ones * tail)
        found[int(rows[i])] = [first, second][: atoms[rows[i]]]
    return found
