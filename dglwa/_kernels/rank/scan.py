"""Scores queries against all candidates in cache-sized blocks, keeping only counts or the best.

The plan has `comparator`, `depth` (the number of terms in a score) and `keeper`.
"""

from functools import cache
from typing import Any

import numpy as np

from dglwa._kernels.jit import Plan, inline, kernel
from dglwa._kernels.row import blank, load, positive, total
from dglwa._kernels.search import Lists
from dglwa._kernels.threads import spread
from dglwa._kernels.tiles import (
    LANES,
    LINE,
    ROWS,
    aligned_empty,
    aligned_zeros,
    fill_panels,
    round_up,
    tile,
)

QUERIES, CANDIDATES = 16 * ROWS, 512  # one block of scores
STRIDE = CANDIDATES + LINE
WORST = np.float32(-3e38)
_FLOATS_A_THREAD = 1 << 18


class Counter:
    """Counts the candidates above and below each query's own score: all, then the known ones."""

    @staticmethod
    def keep(scores: np.ndarray, size: int, offset: int, i: int, kept: Any) -> None:
        own, counts = kept
        above = below = np.int32(0)
        mine = own[i]
        for j in range(size):
            above = np.int32(above + (scores[j] > mine))
            below = np.int32(below + (scores[j] < mine))
        counts[i, 0] += above
        counts[i, 1] += size - below - above

    @staticmethod
    def known(scores: np.ndarray, j: int, i: int, kept: Any) -> None:
        own, counts = kept
        counts[i, 2] += scores[j] > own[i]
        counts[i, 3] += scores[j] == own[i]


class Best:
    """Keeps each query's best candidates in a heap whose root is the worst of them."""

    @staticmethod
    def keep(scores: np.ndarray, size: int, offset: int, i: int, kept: Any) -> None:
        best, ids = kept[0][i], kept[1][i]
        for first in range(0, size, 2 * LANES):
            hits = blank(LANES)
            for at in range(first, first + 2 * LANES, LANES):
                hits += positive(load(scores, at, LANES) - best[0])
            if total(hits) > 0:
                for j in range(first, min(size, first + 2 * LANES)):
                    if scores[j] > best[0]:
                        _replace_root(best, ids, scores[j], offset + j)

    @staticmethod
    def known(scores: np.ndarray, j: int, i: int, kept: Any) -> None:
        scores[j] = WORST


@inline
def _replace_root(best: np.ndarray, ids: np.ndarray, score: Any, entity: int) -> None:
    """Among equal scores the higher id counts as worse, so the result has one order."""
    at, child = 0, 1
    while child < len(best):
        other = min(child + 1, len(best) - 1)
        if best[other] < best[child] or (best[other] == best[child] and ids[other] > ids[child]):
            child = other
        if best[child] >= score:
            break
        best[at], ids[at] = best[child], ids[child]
        at, child = child, 2 * child + 1
    best[at], ids[at] = score, entity


@kernel
def _scan(
    plan: Plan,
    queries: np.ndarray,
    count: int,
    panels: np.ndarray,
    size: int,
    known: Lists,
    leaders: Lists,
    kept: Any,
    block: np.ndarray,
    cursors: np.ndarray,
    part: int,
    parts: int,
) -> None:
    comparator, width = plan.comparator, queries.shape[1]
    tiles = -(-count // ROWS)
    end = min(count, tiles * (part + 1) // parts * ROWS)
    for first in range(tiles * part // parts * ROWS, end, QUERIES):
        rows = min(QUERIES, end - first)
        for i in range(rows):
            cursors[0, i], cursors[1, i] = known.start[first + i], leaders.start[first + i]
        for offset in range(0, size, CANDIDATES):
            columns = min(CANDIDATES, size - offset)
            for j in range(0, columns, LANES):
                for i in range(0, rows, ROWS):
                    left = (queries, (first + i) * width, width, comparator.parts)
                    right = (panels, (offset + j) * width, comparator.width)
                    tile(
                        comparator, left, right, plan.depth, (block, i * STRIDE + j, STRIDE, False)
                    )
            for i in range(rows):
                scores, at = block[i], cursors[1, i]
                while at < leaders.stop[first + i] and leaders.ids[at] < offset + columns:
                    scores[leaders.ids[at] - offset] = WORST
                    at += 1
                cursors[1, i], at = at, cursors[0, i]
                while at < known.stop[first + i] and known.ids[at] < offset + columns:
                    plan.keeper.known(scores, known.ids[at] - offset, first + i, kept)
                    at += 1
                cursors[0, i] = at
                plan.keeper.keep(scores, columns, offset, first + i, kept)


@kernel
def _own_scores(plan: Plan, queries: Any, panels: Any, answers: Any, out: Any, block: Any) -> None:
    """Each query's score for its answer, by the very arithmetic that the scan will use."""
    comparator, width = plan.comparator, queries.shape[1]
    for i in range(len(answers)):
        lane = answers[i] % LANES
        left = (queries, i * width, 0, comparator.parts)
        right = (panels, (answers[i] - lane) * width, comparator.width)
        tile(comparator, left, right, plan.depth, (block, 0, STRIDE, False))
        out[i] = block[0, lane]


_cached_plan = cache(Plan)


class Scanner:
    """Keys, packed once, for any number of queries. Only the first `size` are candidates.

    The rest can still be answers, whose own scores the candidates are counted against. A query's
    `leaders` have been ranked already, so they are passed over.
    """

    def __init__(self, comparator: Any, keys: np.ndarray, size: int) -> None:
        self.comparator, self.size, width = comparator, size, keys.shape[1]
        self.depth = width // comparator.parts
        self.panels = aligned_empty(-(-len(keys) // LANES), width, LANES)
        self.panels[-1:] = 0  # the only one with lanes to spare
        ids, most = np.arange(len(keys), dtype=np.int32), 1 + keys.size // _FLOATS_A_THREAD
        spread(fill_panels, self._interleave(keys), ids, self.panels, most=most)

    def _interleave(self, rows: np.ndarray) -> np.ndarray:
        """Put the floats of each term side by side."""
        terms = rows.reshape(len(rows), self.comparator.parts, self.depth).transpose(0, 2, 1)
        return np.ascontiguousarray(terms).reshape(rows.shape)

    def _plan(self, keeper: type) -> Plan:
        return _cached_plan(comparator=self.comparator, depth=self.depth, keeper=keeper)

    def _run(
        self, keeper: type, queries: np.ndarray, known: Lists, leaders: Lists, kept: Any
    ) -> None:
        padded = aligned_zeros(round_up(len(queries), ROWS), queries.shape[1])
        padded[: len(queries)] = self._interleave(queries)
        inputs = (
            self._plan(keeper),
            padded,
            len(queries),
            self.panels,
            self.size,
            known,
            leaders,
            kept,
        )

        def work(part: int, parts: int) -> None:
            cursors = np.empty((2, QUERIES), np.int64)
            _scan(*inputs, aligned_zeros(QUERIES, STRIDE), cursors, part, parts)

        spread(work, most=len(padded) // ROWS)

    def count(self, queries: Any, answers: np.ndarray, known: Lists, leaders: Lists) -> np.ndarray:
        """For each query: the candidates above its answer, those level with it, and the same
        among the known.
        """
        queries, own = np.asarray(queries), np.empty(len(queries), np.float32)
        block, counts = aligned_zeros(ROWS, STRIDE), np.zeros((len(queries), 4), np.int64)
        _own_scores(
            self._plan(Counter), self._interleave(queries), self.panels, answers, own, block
        )
        self._run(Counter, queries, known, leaders, (own, counts))
        return counts

    def best(
        self, queries: Any, top: int, known: Lists, leaders: Lists
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores and ids of the `top` best that are not known, in no order; WORST fills any gap."""
        shape = (len(queries), top)
        kept = np.full(shape, WORST, np.float32), np.zeros(shape, np.int32)
        self._run(Best, np.asarray(queries), known, leaders, kept)
        return kept
