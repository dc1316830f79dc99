"""Ranks among a predictor's leaders: the few answers to each query that beat all the others."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dglwa._kernels.rank.scan import WORST
from dglwa._kernels.search import Lists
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

    def count(self, answer: np.ndarray, tie: float) -> tuple[np.ndarray, "Part"]:
        """The leaders that beat each answer, filtered and raw; and the queries left for a scan."""
        if not len(self.leaders.ids):
            return np.zeros((2, len(answer))), self
        own = self.leaders.value_of(np.arange(len(answer)), answer, WORST)
        query, at = self.leaders.expand()
        is_ahead = self.leaders.values[at] >= own[query]
        query, at = query[is_ahead], at[is_ahead]
        ids, is_level = self.leaders.ids[at], self.leaders.values[at] == own[query]
        raw = np.where(is_level, tie, 1) * (self.graph.admits(query, ids) & (ids != answer[query]))
        filtered = raw * ~self.known.holds(query, ids)
        counts = np.stack([np.bincount(query, x, len(answer)) for x in (filtered, raw)])
        return counts, self.take(np.flatnonzero(own == WORST))

    def fill(self, scores: np.ndarray, ids: np.ndarray) -> "Part":
        """Writes each query's best leaders into its row. Returns the queries that have too few."""
        if not len(self.leaders.ids):
            return self
        query, at = self.leaders.expand()
        entity, top = self.leaders.ids[at], scores.shape[1]
        is_open = self.graph.admits(query, entity) & ~self.known.holds(query, entity)
        query, at = query[is_open], at[is_open]
        at = at[np.lexsort((-self.leaders.values[at], query))]
        place = np.arange(len(query)) - np.searchsorted(query, query)
        cells, at = (self.rows[query[place < top]], place[place < top]), at[place < top]
        scores[cells], ids[cells] = self.leaders.values[at], self.leaders.ids[at]
        return self.take(np.flatnonzero(ids[self.rows, -1] < 0))


def parts_of(predictor: Predictor, graph: QueryGraph, known: Adjacency | None) -> Iterator[Part]:
    """In bounded memory. Equal queries come together, so that each is asked once."""
    (anchor, directed), count = (graph.anchor, graph.directed), len(graph)
    listed = known.known(anchor, directed) if known else Lists.empty(count)
    whole = Part(np.arange(count), graph, listed, Lists.empty(count))
    if (leaders := predictor.leaders) is None:
        yield whole
        return
    order = np.lexsort((anchor, directed))
    for span in by_size(leaders.sizes(anchor, directed)[order], graph.schema.num_entities):
        rows = order[span]
        found = leaders.propose(anchor[rows], directed[rows])
        yield Part(rows, graph.take(rows), listed.take(rows), found)
