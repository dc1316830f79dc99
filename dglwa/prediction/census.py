"""A weighted sample of all the queries that a graph allows, for judging its answers as a whole.

Users also ask about entities that lack nothing, so held-out queries alone would flatter a model.
"""

from typing import NamedTuple

import numpy as np

from dglwa._kernels.search import locate
from dglwa.graph.triples import Triples
from dglwa.lazy import cached_property
from dglwa.prediction.context import Context

_UNLIKELY = 0.15  # the share of a sample that is spent on queries with no sign of an answer
_LEAST_RATE, _LEAST_AFFINITY = 0.05, 0.02  # for one role to suggest another, and for them all to
_MOST_ROLES = 600_000  # beyond which the queries of some anchors stand for those of the rest


class Queries(NamedTuple):
    """Distinct ones, by directed relation. Each stands for `weight` of its kind."""

    anchor: np.ndarray
    directed: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, anchor: np.ndarray, directed: np.ndarray, weight: np.ndarray) -> "Queries":
        order = np.lexsort((anchor, directed))
        return cls(anchor[order].astype(np.int32), directed[order].astype(np.int32), weight[order])

    def take(self, rows: np.ndarray | slice) -> "Queries":
        return Queries(*(column[rows] for column in self))

    def keys(self) -> np.ndarray:
        """They are in ascending order."""
        return query_keys(self.anchor, self.directed)

    def joined(self, other: "Queries") -> "Queries":
        return Queries.of(*map(np.append, self, other))


def query_keys(anchor: np.ndarray, directed: np.ndarray) -> np.ndarray:
    return directed.astype(np.int64) << 32 | anchor


def queries_of(context: Context, triples: Triples) -> Queries:
    """Those that the triples answer, with a symmetric relation asked one way only."""
    anchor, directed, _ = triples.queries(context.flat.schema)
    schema, directed = context.flat.schema, context.rates.canonical[directed]
    anchor, directed, _ = schema.distinct_by_relation(anchor, directed)
    return Queries(anchor, directed, np.ones(len(anchor)))


def at_most(queries: Queries, most: int) -> Queries:
    """A random part, which stands for them all."""
    if (count := len(queries.anchor)) <= most:
        return queries
    whole = queries._replace(weight=queries.weight * count / most)
    return whole.take(np.random.default_rng(0).permutation(count) < most)


def apart_from(sample: Queries, held_out: Queries) -> Queries:
    return sample.take(locate(held_out.keys(), sample.keys()) < 0)


class Census:
    """Draws samples of a graph's queries. No test triple has a say in them.

    A query is `likely` if its anchor plays that role, or roles that often come with it.
    """

    def __init__(self, context: Context) -> None:
        self.context, self.schema = context, context.flat.schema
        self._thinning = 1 + len(context.roles.counts.ids) // _MOST_ROLES
        self._random = np.random.default_rng(context.seed)
        self._chance = np.zeros(len(self.likely.anchor))
        self._is_drawn = self._chance > 0

    @cached_property
    def likely(self) -> Queries:
        """Each one's `weight` says how much it is likely to lack."""
        roles, step = self.context.roles, self._thinning
        counts, rates = roles.matrix[::step], roles.rates.multiply(roles.rates >= _LEAST_RATE)
        affinity = (counts.sign() @ rates).multiply(1 / np.diff(counts.indptr).clip(min=1)[:, None])
        found = (affinity.multiply(affinity >= _LEAST_AFFINITY) + counts).tocoo()
        anchor, directed = step * found.row, found.col
        low, high = self.schema.answer_range(self.schema.inverse(directed))
        is_asked = (low <= anchor) & (anchor < high) & (found.data > 0)
        is_asked &= self.context.rates.canonical[directed] == directed
        return Queries.of(anchor[is_asked], directed[is_asked], found.data[is_asked].astype(float))

    def signs(self, queries: Queries) -> np.ndarray:
        """For each query, what is known of it before any source is asked."""
        (anchor, directed, _), roles = queries, self.context.roles
        known, back = (
            roles.counts.value_of(anchor, d) for d in (directed, self.schema.inverse(directed))
        )
        degree, affinity = (
            np.diff(self.context.known.starts)[anchor],
            roles.affinity(anchor, directed),
        )
        counts = known, back, degree, roles.counts.sizes[anchor]
        columns = [*map(np.log1p, counts), known == 0, affinity, np.log(affinity + 1e-3)]
        return np.stack(columns, 1, dtype=np.float32)

    def first(self, size: int) -> Queries:
        """About `size` queries, or all if there are no more."""
        likely = self._draw(self.likely.weight, (1 - _UNLIKELY) * size)
        self._others = self._unlikely(max(_UNLIKELY * size, size - len(likely.anchor)))
        return likely.joined(self._others)

    def further(self, promise: np.ndarray, size: int) -> Queries:
        """The first sample with about `size` more likely queries, drawn by their `promise`."""
        return self._draw(promise, size).joined(self._others)

    def _draw(self, promise: np.ndarray, size: float) -> Queries:
        """All the likely queries that have been drawn so far, weighted by their chance of that."""
        chance = np.ones(len(promise))
        for _ in range(6 * (len(chance) > size)):  # the room that certain ones leave goes to others
            is_sure = chance > 1
            chance = promise * (size - is_sure.sum()) / promise[~is_sure].sum()
        self._is_drawn |= self._random.random(len(chance)) < chance
        self._chance = 1 - (1 - self._chance) * (1 - chance.clip(max=1))
        drawn = self.likely._replace(weight=self._thinning / self._chance)
        return drawn.take(self._is_drawn)

    def _unlikely(self, wanted: float) -> Queries:
        directed, step = np.unique(self.context.rates.canonical), self._thinning
        ranges = self.schema.answer_range(self.schema.inverse(directed))
        low, high = (-(-bound.astype(np.int64) // step) for bound in ranges)
        ends = np.cumsum(high - low)
        unlikely = max(1, ends[-1] - len(self._chance))
        count = int(min(ends[-1], np.ceil(wanted * ends[-1] / unlikely)))
        drawn = self._random.choice(ends[-1], count, replace=False)
        side = np.searchsorted(ends, drawn, "right")
        anchor, weight = high[side] - (ends[side] - drawn), np.full(count, step * ends[-1] / count)
        return apart_from(Queries.of(step * anchor, directed[side], weight), self.likely)
