"""Training and scoring one pair of rows at a time: any operator, any comparator.

The plan has `operator`, `comparator`, `loss`, `link`, `pairing`, and update rules for `entity`
and `relation`.
"""

from typing import Any, NamedTuple

import numpy as np

from dglwa._kernels.jit import Plan, inline, kernel
from dglwa._kernels.row import Row, blank, load, prefetch, total
from dglwa._kernels.search import Lists, mark_known
from dglwa._kernels.train.losses import MASKED, Coefficients, Constants, loss_gradients
from dglwa._kernels.train.update import AHEAD, Parameters, Pending, add_gradient, apply_pending


class Examples(NamedTuple):
    """Queries with their answers. A flipped query asks for the head, by the inverse relation."""

    anchor: np.ndarray
    relation: np.ndarray
    flipped: np.ndarray
    answer: np.ndarray


@inline
def facing(plan: Plan, r: Row, flipped: bool) -> Row:
    return plan.operator.inverse(r) if flipped else r


@inline
def operands(
    plan: Plan, entities: Any, relations: Any, examples: Examples, i: int
) -> tuple[Row, Row]:
    h = load(entities, examples.anchor[i] * plan.entity.width, plan.entity)
    r = load(relations, examples.relation[i] * plan.relation.width, plan.relation)
    return h, facing(plan, r, examples.flipped[i])


@inline
def pair_score(plan: Plan, q: Row, r: Row, entities: np.ndarray, candidate: int) -> Any:
    k = plan.operator.key(load(entities, candidate * plan.entity.width, plan.entity), r)
    return plan.comparator.finish(total(plan.comparator.add_terms(-0.0, q, k)))


@kernel
def score_examples(
    plan: Plan, entities: Any, relations: Any, examples: Examples, out: Any, part: int, parts: int
) -> None:
    width, count = plan.entity.width, len(out)
    for i in range(count * part // parts, count * (part + 1) // parts):
        soon = min(i + AHEAD, count - 1)
        prefetch(entities, examples.anchor[soon] * width, width)
        prefetch(entities, examples.answer[soon] * width, width)
        h, r = operands(plan, entities, relations, examples, i)
        out[i] = pair_score(plan, plan.operator.query(h, r), r, entities, examples.answer[i])


@kernel
def train_batches(
    plan: Plan,
    entities: Parameters,
    relations: Parameters,
    entity_sums: Pending,
    relation_sums: Pending,
    examples: Examples,
    shared: np.ndarray,
    own: np.ndarray,
    offsets: np.ndarray,
    known: Lists,
    coefficients: Coefficients,
    constants: Constants,
    pos: np.ndarray,
    neg: np.ndarray,
    scratch: Any,
    step: int,
) -> float:
    """Take a step for each `len(pos)` examples, and return their summed loss.

    Each meets the `shared` negatives, less its `known` answers, and then its row of `own`.
    """
    width, count, k = plan.entity.width, len(examples.anchor), len(offsets)
    common = len(shared) if plan.shared else 0
    # A row whose gradient is zero can be passed over, unless something else would move it.
    restless = plan.entity.optimizer.restless or entities.strength > 0 or relations.strength > 0
    loss = 0.0
    for first in range(0, count, len(pos)):
        size = min(len(pos), count - first)
        for i in range(size):
            soon = min(first + i + AHEAD, count - 1)
            prefetch(entities.values, examples.anchor[soon] * width, width)
            prefetch(entities.values, examples.answer[soon] * width, width)
            h, r = operands(plan, entities.values, relations.values, examples, first + i)
            q = plan.operator.query(h, r)
            pos[i] = pair_score(plan, q, r, entities.values, examples.answer[first + i])
            for j in range(k):
                if j >= common:
                    ahead = min(first + i + (AHEAD if k < AHEAD else 1), count - 1)
                    prefetch(entities.values, own[ahead, j - common] * width, width)
                negative = shared[j] if j < common else own[first + i, j - common]
                neg[i, j] = pair_score(plan, q, r, entities.values, negative)
            if plan.shared:
                mark_known(neg[i], shared, known, first + i, MASKED)

        loss += loss_gradients(
            plan,
            pos[:size],
            neg,
            offsets,
            first,
            size,
            coefficients,
            constants,
            scratch,
            np.int64(0),
        )

        once = np.float32(1 / size)
        each = np.float32(0 if plan.shared else once / k)
        twice = np.float32(once + each * k)
        used: Any = np.int64(0)
        relations_used = used
        for i in range(size):
            if not restless and pos[i] == 0 and k == 1 and neg[i, 0] == 0:
                continue
            h, r = operands(plan, entities.values, relations.values, examples, first + i)
            q = plan.operator.query(h, r)
            q_grad, r_grad = blank(plan.entity), blank(plan.relation)
            for j in range(-1, k):  # the answer, then the negatives
                candidate = examples.answer[first + i]
                if j >= 0:
                    candidate = shared[j] if j < common else own[first + i, j - common]
                grad = pos[i] if j < 0 else neg[i, j]
                if grad == 0 and not restless:
                    continue
                t = load(entities.values, candidate * width, plan.entity)
                of_query, of_key = plan.comparator.back(q, plan.operator.key(t, r), grad)
                t_grad, r_grad = plan.operator.key_back(t, r, of_key, r_grad)
                q_grad += of_query
                uses = once if j < 0 else each
                used = add_gradient(plan.entity, entity_sums, used, candidate, t_grad, uses)
            h_grad, through_query = plan.operator.query_back(h, r, q_grad)
            if plan.operator.keyed:
                through_query += r_grad
            r_grad = facing(plan, through_query, examples.flipped[first + i])
            anchor, relation = examples.anchor[first + i], examples.relation[first + i]
            used = add_gradient(plan.entity, entity_sums, used, anchor, h_grad, twice)
            relations_used = add_gradient(
                plan.relation, relation_sums, relations_used, relation, r_grad, twice
            )

        step += 1
        apply_pending(plan.entity, entities, entity_sums, used, step)
        apply_pending(plan.relation, relations, relation_sums, relations_used, step)
    return loss
