"""Gradients for dot-product scorers whose negatives are shared by a batch: three tiled products."""

from typing import Any, NamedTuple

import numpy as np

from dglwa._kernels.jit import Plan, kernel
from dglwa._kernels.row import load, prefetch, store
from dglwa._kernels.search import Lists, mark_known
from dglwa._kernels.threads import spread, thread_count
from dglwa._kernels.tiles import LANES, ROWS, aligned_zeros, fill_panels, round_up, tile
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


class _Buffers(NamedTuple):
    queries: np.ndarray  # (examples, padded width)
    query_grads: np.ndarray
    keys: np.ndarray  # (negatives, padded width)
    key_grads: np.ndarray
    panels: np.ndarray  # the keys, transposed
    pos: np.ndarray  # scores, then their gradients
    neg: np.ndarray
    losses: np.ndarray  # one for each block, so that their sum is the same on any thread count
    entity_grads: np.ndarray  # of the rows in `Batch.touched`
    relation_grads: np.ndarray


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
    scratch: Any,
    part: int,
    parts: int,
) -> None:
    width, count, k = plan.entity.width, len(examples.anchor), len(negatives)
    queries, query_grads, keys, _, panels, pos, neg, losses, entity_grads, relation_grads = buffers
    padded, stride = queries.shape[1], neg.shape[1]
    blocks = -(-count // BLOCK)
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
        for j in range(0, k, LANES):
            for i in range(first, last, ROWS):
                left, right = (queries, i * padded, padded, 1), (panels, j * width, LANES)
                tile(plan.comparator, left, right, width, (neg, i * stride + j, stride, False))
        for i in range(first, last):
            mark_known(neg[i], negatives, known, i, MASKED)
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
        for j in range(0, k, DEPTH):
            for d in range(0, width, LANES):
                for i in range(first, last, ROWS):
                    left, right = (neg, i * stride + j, stride, 1), (keys, j * padded + d, padded)
                    out = (query_grads, i * padded + d, padded, j > 0)
                    tile(plan.comparator, left, right, min(DEPTH, k - j), out)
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
    plan: Plan, count: int, k: int, buffers: _Buffers, part: int, parts: int
) -> None:
    width, padded, stride = plan.entity.width, buffers.queries.shape[1], buffers.neg.shape[1]
    blocks = -(-k // BLOCK)
    for block in range(blocks * part // parts, blocks * (part + 1) // parts):
        first, last = block * BLOCK, min(k, (block + 1) * BLOCK)
        for i in range(0, count, DEPTH):
            for d in range(0, width, LANES):
                for j in range(first, last, ROWS):
                    left = (buffers.neg, i * stride + j, 1, stride)
                    right = (buffers.queries, i * padded + d, padded)
                    out = (buffers.key_grads, j * padded + d, padded, i > 0)
                    tile(plan.comparator, left, right, min(DEPTH, count - i), out)
        for j in range(first, last):
            grad = load(buffers.key_grads, j * padded, plan.entity)
            store(buffers.entity_grads, (2 * count + j) * width, grad)


class SharedProducts:
    """Buffers for up to `batch_size` examples, `k` shared negatives and `m` own."""

    def __init__(self, plan: Plan, batch_size: int, k: int, m: int) -> None:
        self.plan = plan
        width = plan.entity.width
        rows = round_up(batch_size, BLOCK)
        columns = round_up(k + m, BLOCK)
        # An odd number of cache lines to a row keeps a column from landing in one cache set.
        padded, stride = round_up(width, LANES) | LANES, columns | LANES
        self.buffers = _Buffers(
            queries=aligned_zeros(rows, padded),
            query_grads=aligned_zeros(rows, padded),
            keys=aligned_zeros(columns, padded),
            key_grads=aligned_zeros(columns, padded),
            panels=aligned_zeros(columns // LANES, width, LANES),
            pos=aligned_zeros(rows),
            neg=aligned_zeros(rows, stride),
            losses=np.zeros(rows // BLOCK),
            entity_grads=aligned_zeros((2 + m) * batch_size + k, width),
            relation_grads=aligned_zeros(batch_size, plan.relation.width),
        )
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
        buffers.keys[:k, : plan.entity.width] = entities[rows]
        fill_panels(entities, rows, buffers.panels, 0, 1)
        inputs: Any = (plan, entities, relations, examples, own, negatives, *objective, buffers)
        spread(_example_gradients, *inputs, self.scratch)
        spread(_negative_gradients, plan, count, k, buffers)
        loss = float(buffers.losses[: -(-count // BLOCK)].sum())
        return (
            loss,
            buffers.entity_grads[: 2 * count + k + own.size],
            buffers.relation_grads[:count],
        )
