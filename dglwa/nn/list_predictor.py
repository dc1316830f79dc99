"""A predictor that has something to say of only a shortlist for each query."""

from typing import Any

import numpy as np

from dglwa._kernels.search import Lists
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.schema import Schema
from dglwa.nn.predictor import Leaders, Predictor
from dglwa.nn.scans import Scan, ZeroScan

SHORTLIST = 150  # answers, for a query that has none in training
_LONGEST = 1000
_QUERIES_AT_ONCE = 2048


def shortlist_sizes(known: Lists) -> np.ndarray:
    """A query with many known answers lacks many too, and each needs room in its list."""
    return np.minimum(SHORTLIST + known.sizes // 2, _LONGEST)


def with_leaders(
    leaders: Leaders, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray, scores: Any
) -> np.ndarray:
    """`scores`, with those of the answers that lead replaced. Each distinct query is asked once."""
    anchor, directed, place = Schema.distinct_by_relation(anchor, directed)
    scores, order = np.full(len(answer), scores, np.float32), np.argsort(place)
    for first in range(0, len(anchor), _QUERIES_AT_ONCE):
        last = first + _QUERIES_AT_ONCE
        rows = order[slice(*np.searchsorted(place, [first, last], sorter=order))]
        lists = leaders.propose(anchor[first:last], directed[first:last])
        scores[rows] = lists.value_of(place[rows] - first, answer[rows], scores[rows])
    return scores


def joined(new: Lists, known: Lists, value_of_known: np.ndarray) -> Lists:
    """Both kinds of answer together, sorted by id. The known ones' values are given end to end."""
    (new_for, new_at), (known_for, known_at) = new.expand(), known.expand()
    ids, values = np.append(new.ids[new_at], known.ids[known_at]), new.values[new_at]
    return Lists.of(
        np.append(new_for, known_for), ids, np.append(values, value_of_known), len(new.start)
    )


class ListPredictor(Predictor):
    """A subclass gives `known` and `shortlists`. Known answers score highest, and others 0."""

    known: Adjacency

    def shortlists(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        """Each query's best new answers, best first, with positive scores."""
        raise NotImplementedError

    def propose(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        """The shortlists and the known answers together, sorted by id."""
        anchor, directed, place = self.schema.distinct(anchor, directed)
        new, known = self.shortlists(anchor, directed), self.known.known(anchor, directed)
        highest = np.maximum(1, new.firsts() * np.float32(1.001))
        return joined(new, known, highest.repeat(known.sizes)).take(place)

    def sizes(self, anchor: np.ndarray, directed: np.ndarray) -> np.ndarray:
        known = self.known.known(anchor, directed)
        return np.asarray(known.sizes + shortlist_sizes(known))

    def score_answers(
        self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray
    ) -> np.ndarray:
        return with_leaders(self, anchor, directed, answer, 0)

    def scan(self) -> Scan:
        return ZeroScan(self.score_answers, self.schema)

    @property
    def leaders(self) -> Leaders:
        return self
