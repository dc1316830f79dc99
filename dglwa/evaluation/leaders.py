"""Ranks among a predictor's leaders: the few answers to each query that beat all the others."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dglwa._kernels.rank.scan import WORST
from dglwa._kernels.search import Lists
from dglwa.evaluation.list_ranking import count_higher, value_keys
from dglwa.evaluation.tiles import by_size
from dglwa.graph.adjacency import Adjacency
from dglwa.nn.predictor import Predictor
from dglwa.sampling.negative_graph import QueryGraph


@dataclass(frozen=True)
class Part:
    """Some `rows` of a query graph, with each one's known answers and leaders."""

    rows: np.ndarray
    graph: QueryGraph
    known: Lists
    leaders: Lists

    def take(self, rows: np.ndarray) -> "Part":
        lists = self.known.take(rows), self.leaders.take(rows)
        return Part(self.rows[rows], self.graph.take(rows), *lists)

    def _distinct(self) -> tuple[Lists, np.ndarray, np.ndarray, np.ndarray]:
        """Each distinct query's leaders, once; each row's place among those; and for each leader,
        its query and whether it is a candidate: filtered, and raw.
        """
        graph = self.graph
        _, first, place = np.unique(graph.schema.key(graph.anchor, graph.directed), True, True)
        leaders = self.leaders.take(first).compact()
        query = np.arange(len(first)).repeat(leaders.sizes)
        raw = graph.admits(first[query], leaders.ids)
        filtered = raw & ~self.known.holds(first[query], leaders.ids)
        return leaders, place, query, np.stack([filtered, raw])

    def count(self, answer: np.ndarray, tie: float) -> tuple[np.ndarray, "Part"]:
        """The leaders that beat each answer, filtered and raw; and the queries left for a scan."""
        counts = np.zeros((2, len(answer)))
        if not self.leaders.sizes.any():
            return counts, self
        leaders, place, query, is_candidate = self._distinct()
        at = leaders.find(place, answer)
        own = np.where(at < 0, WORST, leaders.values[at])
        for found, is_rival in zip(counts, is_candidate, strict=True):
            higher, level = count_higher(query[is_rival], leaders.values[is_rival], place, own)
            found[:] = higher + tie * (level - (is_rival[at] & (at >= 0)))
        return counts, self.take(np.flatnonzero(at < 0))

    def fill(self, scores: np.ndarray, ids: np.ndarray) -> "Part":
        """Writes each query's best leaders into its row. Returns the queries that have too few."""
        if not self.leaders.sizes.any():
            return self
        leaders, place, query, (is_open, _) = self._distinct()
        at = np.flatnonzero(is_open)
        at = at[np.argsort(value_keys(query[at], -leaders.values[at]), kind="stable")]
        best = Lists.packed(at, np.bincount(query[at], minlength=len(leaders.start))).take(place)
        row, chosen = best._replace(stop=np.minimum(best.stop, best.start + ids.shape[1])).expand()
        cells = self.rows[row], chosen - best.start[row]
        scores[cells], ids[cells] = leaders.values[at[chosen]], leaders.ids[at[chosen]]
        return self.take(np.flatnonzero(best.sizes < ids.shape[1]))


def parts_of(predictor: Predictor, graph: QueryGraph, known: Adjacency | None) -> Iterator[Part]:
    """In bounded memory. Equal queries come together, so that each is asked once."""
    (anchor, directed), count = (graph.anchor, graph.directed), len(graph)
    listed = known.known(anchor, directed) if known else Lists.empty(count)
    whole = Part(np.arange(count), graph, listed, Lists.empty(count))
    if (leaders := predictor.leaders) is None:
        yield whole
        return
    order = np.lexsort((anchor, directed))
    is_first = np.diff(graph.schema.key(anchor, directed)[order], prepend=-1) != 0
    for span in by_size(
        leaders.sizes(anchor, directed)[order] * is_first, graph.schema.num_entities
    ):
        rows = order[span]
        found = leaders.propose(anchor[rows], directed[rows])
        yield Part(rows, graph.take(rows), listed.take(rows), found)
