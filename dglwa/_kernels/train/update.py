"""Sums gradients by row, then updates only the rows that a batch touched.

A `rule` is a plan with `width`, `parts`, `optimizer`, `penalty` and `constraint`.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from dglwa._kernels.jit import Plan, inline, kernel
from dglwa._kernels.row import Row, blank, load, prefetch, store

AHEAD = 6  # how many rows before their use they are fetched


class Parameters(NamedTuple):
    """A table and the optimiser's state. An optimiser ignores what it has no use for."""

    values: np.ndarray
    first: np.ndarray
    second: np.ndarray
    clock: np.ndarray  # (rows, 1): the step at which each row last moved
    rate: float
    strength: float  # of the penalty


class Pending(NamedTuple):
    """The gradients of one batch, a slot for each row that it touched."""

    slot_of: np.ndarray  # (rows,), -1 if untouched
    ids: np.ndarray  # (slots,)
    uses: np.ndarray  # (slots,), the row's share of the batch, for the penalty
    gradients: np.ndarray  # (slots, width)


def new_pending(slot_of: np.ndarray, slots: int, width: int) -> Pending:
    slots = min(slots, len(slot_of)) + 1
    sums = np.zeros((slots, width), np.float32)
    return Pending(slot_of, np.zeros(slots, np.int32), np.zeros(slots, np.float32), sums)


@register_jitable(forceinline=True, error_model="numpy", _nrt=False)
def updated(
    rule: Plan,
    x: Row,
    grad: Row,
    first: Row,
    second: Row,
    uses: Any,
    rate: Any,
    idle: Any,
    strength: Any,
) -> tuple[Row, Row, Row]:
    """One step for one row in a kernel, or for a tensor of rows outside."""
    grad = rule.penalty.add_grad(grad, x, uses, strength)
    x, first, second = rule.optimizer.step(x, grad, first, second, rate, idle)
    return rule.constraint.enforce(x), first, second


@inline
def add_gradient(rule: Plan, pending: Pending, used: int, row: int, grad: Row, uses: Any) -> int:
    """Returns the new number of slots in use. Free slots hold zeros, so nothing here branches."""
    fresh = pending.slot_of[row] < 0
    slot = used if fresh else pending.slot_of[row]
    pending.slot_of[row], pending.ids[slot] = slot, row
    pending.uses[slot] += uses
    at = slot * rule.width
    store(pending.gradients, at, load(pending.gradients, at, rule) + grad)
    return used + fresh


@inline
def apply_pending(rule: Plan, table: Parameters, pending: Pending, used: int, step: int) -> None:
    rate = np.float32(rule.optimizer.rate(table.rate, step))
    for slot in range(used):
        soon = pending.ids[min(slot + AHEAD, used - 1)] * rule.width
        prefetch(table.values, soon, rule.width)
        if rule.optimizer.moments > 0:
            prefetch(table.first, soon, rule.width)
        if rule.optimizer.moments > 1:
            prefetch(table.second, soon, rule.width)
        row, idle = pending.ids[slot], np.float32(1)
        if rule.optimizer.clocked:
            idle, table.clock[row, 0] = np.float32(step) - table.clock[row, 0], step
        at = row * rule.width
        x, first, second = updated(
            rule,
            load(table.values, at, rule),
            load(pending.gradients, slot * rule.width, rule),
            load(table.first, at, rule),
            load(table.second, at, rule),
            pending.uses[slot],
            rate,
            idle,
            np.float32(table.strength),
        )
        store(table.values, at, x)
        if rule.optimizer.moments > 0:
            store(table.first, at, first)
        if rule.optimizer.moments > 1:
            store(table.second, at, second)
        store(pending.gradients, slot * rule.width, blank(rule))
        pending.slot_of[row], pending.uses[slot] = -1, 0


@kernel
def update_rows(
    rule: Plan,
    table: Parameters,
    pending: Pending,
    ids: np.ndarray,
    gradients: np.ndarray,
    uses: np.ndarray,
    step: int,
    part: int,
    parts: int,
) -> None:
    """Apply `gradients[i]` to row `ids[i]`, for the rows that belong to this part."""
    used = 0
    for i in range(len(ids)):
        if np.uint32(ids[i] >> 4) % np.uint32(parts) == part:  # 16 neighbours share a cache line
            grad = load(gradients, i * rule.width, rule)
            used = add_gradient(rule, pending, used, ids[i], grad, uses[i])
    apply_pending(rule, table, pending, used, step)
