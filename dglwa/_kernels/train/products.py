"""Gradients for dot-product scorers whose negatives are shared by a batch: three tiled products.

If the plan is `paired`, each product sums its terms two at a time, from copies in bfloat16.
"""

from typing import Any, NamedTuple

import numpy as np

from dglwa._kernels.jit import Plan, inline, kernel
from dglwa._kernels.row import blank, load, prefetch, store
from dglwa._kernels.scorers.comparators import Dot
from dglwa._kernels.search import Lists, lower_bound, mark_known
from dglwa._kernels.threads import spread, thread_count
from dglwa._kernels.tiles import LANES, LINE, ROWS, aligned_zeros, fill_panels, round_up, tile
from dglwa._kernels.train.bfloat16 import PairedDot, pair_up
from dglwa._kernels.train.losses import (
    MASKED,
    Coefficients,
    Constants,
    loss_gradients,
    loss_scratch,
)
from dglwa._kernels.train.pairs import Examples, facing, operands, pair_score

BLOCK = 8 * ROWS  # examples that pass through the cache together
DEPTH = 128  # terms summed in one pass, so that their panel stays in the first-level cache
_SIEVE = 1 << 15


class _Buffers(NamedTuple):
    queries: np.ndarray  # (examples, padded width), and then a row of zeros
    query_grads: np.ndarray
    keys: np.ndarray  # (negatives, padded width)
    key_grads: np.ndarray
    panels: np.ndarray  # the keys, transposed
    pos: np.ndarray  # scores, then their gradients
    neg: np.ndarray
    losses: np.ndarray  # one for each block, so that their sum is the same on any thread count
    entity_grads: np.ndarray  # of the rows in `Batch.touched`
    relation_grads: np.ndarray
    sieve: np.ndarray  # for each remainder of an id, whether a shared negative has it


class _Factors(NamedTuple):
    """What the products read: the buffers themselves, or copies whose terms are paired."""

    queries: np.ndarray  # by dimension, for the scores, as are the keys in `panels`
    neg: np.ndarray  # by negative, for the queries' gradients, as are the next
    keys: np.ndarray
    neg_by_example: np.ndarray  # for the keys' gradients, as are the next
    queries_by_example: np.ndarray


@inline
def _terms(plan: Plan, count: int) -> int:
    """How many it takes to sum so many. Term j is paired with term j plus that many."""
    return -(-count // (2 * LINE)) * LINE if plan.paired else count


@kernel
def _gather_keys(
    plan: Plan, entities: Any, rows: Any, buffers: _Buffers, factors: _Factors, by_term: Any
) -> None:
    width, keys, k = plan.entity.width, buffers.keys, len(rows)
    for j in range(len(keys)):
        prefetch(entities, rows[min(j + 4, k - 1)] * width, width)
        key = load(entities, rows[j] * width, plan.entity) if j < k else blank(plan.entity)
        store(keys[j], 0, key)
    if plan.paired:
        for j in range(k):
            pair_up(keys[j], keys[j, _terms(plan, width) :], by_term[j], _terms(plan, width))
        for j in range(_terms(plan, k)):
            pair_up(keys[j], keys[j + _terms(plan, k)], factors.keys[j], width)


@inline
def _pair_gradients(
    plan: Plan, first: int, last: int, k: int, buffers: _Buffers, factors: _Factors
) -> None:
    queries, neg, zeros = buffers.queries, buffers.neg, buffers.queries[-1]
    for i in range(first, last):
        pair_up(neg[i], neg[i, _terms(plan, k) :], factors.neg[i], _terms(plan, k))
    for i in range(first, last, 2):
        pair_up(neg[i], neg[min(i + 1, last - 1)], factors.neg_by_example[i // 2], k)
        other = queries[i + 1] if i + 1 < last else zeros
        pair_up(queries[i], other, factors.queries_by_example[i // 2], plan.entity.width)


@inline
def _mask_known(scores: Any, negatives: Any, sieve: np.ndarray, known: Lists, i: int) -> None:
    """`mark_known`, with the sieve sparing most known answers a search."""
    count = len(negatives)
    if known.stop[i] - known.start[i] > 16 * count:
        mark_known(scores, negatives, known, i, MASKED)
        return
    for at in range(np.uint64(known.start[i]), np.uint64(known.stop[i])):
        if sieve[np.uint32(known.ids[at] & (_SIEVE - 1))]:
            j = lower_bound(negatives, np.int64(0), count, known.ids[at])
            while j < count and negatives[j] == known.ids[at]:
                scores[j], j = MASKED, j + 1


@kernel
def _example_gradients(
    plan: Plan,
    entities: np.ndarray,
    relations: np.ndarray,
    examples: Examples,
    own: np.ndarray,
    negatives: np.ndarray,
    offsets: np.ndarray,
    known: Lists,
    coefficients: Coefficients,
    constants: Constants,
    buffers: _Buffers,
    factors: _Factors,
    scratch: Any,
    part: int,
    parts: int,
) -> None:
    width, count, k = plan.entity.width, len(examples.anchor), len(negatives)
    queries, query_grads, _, _, panels, pos, neg, losses, entity_grads, relation_grads, _ = buffers
    padded, stride = queries.shape[1], neg.shape[1]
    blocks, depth, terms = -(-count // BLOCK), _terms(plan, width), _terms(plan, k)
    for block in range(blocks * part // parts, blocks * (part + 1) // parts):
        first, last = block * BLOCK, min(count, (block + 1) * BLOCK)
        for i in range(first, last):
            soon = min(i + 2, count - 1)
            prefetch(entities, examples.anchor[soon] * width, width)
            prefetch(entities, examples.answer[soon] * width, width)
            h, r = operands(plan, entities, relations, examples, i)
            q = plan.operator.query(h, r)
            store(queries, i * padded, q)
            pos[i] = pair_score(plan, q, r, entities, examples.answer[i])
            if plan.paired:
                pair_up(queries[i], queries[i, depth:], factors.queries[i], depth)
        for j in range(0, k, LANES):
            for i in range(first, last, ROWS):
                left, right = (factors.queries, i * padded, padded, 1), (panels, j * depth, LANES)
                tile(plan.product, left, right, depth, (neg, i * stride + j, stride, False))
        for i in range(first, last):
            _mask_known(neg[i], negatives, buffers.sieve, known, i)
            for j in range(own.shape[1]):
                prefetch(entities, own[min(i + 1, count - 1), j] * width, width)
                q = load(queries, i * padded, plan.entity)
                neg[i, k + j] = pair_score(plan, q, q, entities, own[i, j])
        losses[block] = loss_gradients(
            plan,
            pos[first:last],
            neg[first:last],
            offsets,
            first,
            count,
            coefficients,
            constants,
            scratch,
            part,
        )
        if plan.paired:
            _pair_gradients(plan, first, last, k, buffers, factors)
        for j in range(0, terms, DEPTH):
            for d in range(0, width, LANES):
                for i in range(first, last, ROWS):
                    left = (factors.neg, i * stride + j, stride, 1)
                    right = (factors.keys, j * padded + d, padded)
                    out = (query_grads, i * padded + d, padded, j > 0)
                    tile(plan.product, left, right, min(DEPTH, terms - j), out)
        for i in range(first, last):
            h, r = operands(plan, entities, relations, examples, i)
            q_grad = load(query_grads, i * padded, plan.entity)
            for j in range(-1, own.shape[1]):  # the answer, then its own negatives
                candidate, grad, place = examples.answer[i], pos[i], count + i
                if j >= 0:
                    candidate, grad = own[i, j], neg[i, k + j]
                    place = 2 * count + k + i * own.shape[1] + j
                of_query, of_key = plan.comparator.back(
                    load(queries, i * padded, plan.entity),
                    load(entities, candidate * width, plan.entity),
                    grad,
                )
                q_grad += of_query
                store(entity_grads, place * width, of_key)
            h_grad, r_grad = plan.operator.query_back(h, r, q_grad)
            store(entity_grads, i * width, h_grad)
            store(
                relation_grads, i * plan.relation.width, facing(plan, r_grad, examples.flipped[i])
            )


@kernel
def _negative_gradients(
    plan: Plan, count: int, k: int, buffers: _Buffers, factors: _Factors, part: int, parts: int
) -> None:
    width, padded, stride = plan.entity.width, buffers.queries.shape[1], buffers.neg.shape[1]
    tiles, terms = -(-k // ROWS), (count + 1) // 2 if plan.paired else count
    end = min(k, tiles * (part + 1) // parts * ROWS)
    for first in range(tiles * part // parts * ROWS, end, 2 * BLOCK):
        last = min(end, first + 2 * BLOCK)
        for i in range(0, terms, DEPTH):
            for d in range(0, width, LANES):
                for j in range(first, last, ROWS):
                    left = (factors.neg_by_example, i * stride + j, 1, stride)
                    right = (factors.queries_by_example, i * padded + d, padded)
                    out = (buffers.key_grads, j * padded + d, padded, i > 0)
                    tile(plan.product, left, right, min(DEPTH, terms - i), out)
        for j in range(first, last):
            grad = load(buffers.key_grads, j * padded, plan.entity)
            store(buffers.entity_grads, (2 * count + j) * width, grad)


class SharedProducts:
    """Buffers for up to `batch_size` examples, `k` shared negatives and `m` own."""

    def __init__(
        self, formulas: dict[str, Any], paired: bool, batch_size: int, k: int, m: int
    ) -> None:
        self.plan = Plan(**formulas, paired=paired, product=PairedDot if paired else Dot)
        plan, width = self.plan, self.plan.entity.width
        rows = round_up(batch_size, BLOCK)
        columns = round_up(k + m, 2 * BLOCK)  # which whole tiles fill, both ways round
        # An odd number of cache lines to a row keeps a column from landing in one cache set.
        padded, stride = round_up(width, 2 * LINE) | LINE, columns | LINE
        depth = round_up(width, 2 * LINE) // 2 if paired else width
        self.buffers = buffers = _Buffers(
            queries=aligned_zeros(rows + 1, padded),
            query_grads=aligned_zeros(rows, padded),
            keys=aligned_zeros(columns, padded),
            key_grads=aligned_zeros(columns, padded),
            panels=aligned_zeros(columns // LANES, depth, LANES),
            pos=aligned_zeros(rows),
            neg=aligned_zeros(rows, stride),
            losses=np.zeros(rows // BLOCK),
            entity_grads=aligned_zeros((2 + m) * batch_size + k, width),
            relation_grads=aligned_zeros(batch_size, plan.relation.width),
            sieve=np.zeros(_SIEVE, np.int8),
        )
        read = buffers.queries, buffers.neg, buffers.keys, buffers.neg, buffers.queries
        self.factors = _Factors._make(aligned_zeros(*x.shape) if paired else x for x in read)
        self._keys_by_term = aligned_zeros(columns, depth)
        self.scratch = loss_scratch(thread_count(), BLOCK, k + m)

    def gradients(
        self,
        entities: np.ndarray,
        relations: np.ndarray,
        examples: Examples,
        own: np.ndarray,
        rows: np.ndarray,
        negatives: np.ndarray,
        *objective: Any,
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The summed loss; gradients of the anchors, answers and negatives; and of the relations.

        The shared `negatives` stand in `rows` of the table.
        """
        plan, buffers, count, k = self.plan, self.buffers, len(examples.anchor), len(negatives)
        buffers.sieve[:] = 0
        buffers.sieve[negatives % _SIEVE] = 1
        _gather_keys(plan, entities, rows, buffers, self.factors, self._keys_by_term)
        keys: Any = (
            (self._keys_by_term, np.arange(k, dtype=np.int32)) if plan.paired else (entities, rows)
        )
        fill_panels(keys[0], keys[1], buffers.panels, 0, 1)
        inputs: Any = (plan, entities, relations, examples, own, negatives, *objective, buffers)
        spread(_example_gradients, *inputs, self.factors, self.scratch)
        spread(_negative_gradients, plan, count, k, buffers, self.factors)
        loss = float(buffers.losses[: -(-count // BLOCK)].sum())
        return (
            loss,
            buffers.entity_grads[: 2 * count + k + own.size],
            buffers.relation_grads[:count],
        )
