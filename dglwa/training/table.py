"""A table of parameters with its optimiser state, updated a few rows at a time."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from dglwa._kernels.jit import Plan
from dglwa._kernels.row import MAX_WIDTH
from dglwa._kernels.threads import spread, thread_count
from dglwa._kernels.tiles import aligned_zeros
from dglwa._kernels.train.update import Parameters, Pending, new_pending, update_rows, updated
from dglwa.training.penalties import Free, NoPenalty

Gradients = tuple[np.ndarray, Tensor, np.ndarray]  # row ids, their gradients, and their uses


def zeros(rows: int, width: int, device: torch.device) -> Tensor:
    """NumPy asks for huge pages, which torch does not; rows read at random need them."""
    if device.type == "cpu":
        return torch.from_numpy(aligned_zeros(rows, width))
    return torch.zeros(rows, width, device=device)


class Table:
    def __init__(
        self,
        values: Tensor,
        optimizer: Any,
        rate: float,
        penalty: type = NoPenalty,
        strength: float = 0.0,
        constraint: Any = Free,
        layout: Plan | None = None,
    ) -> None:
        """With the `layout` of its rows, a table on the CPU is updated by a kernel."""
        self.values, self.rate, self.strength = values, rate, strength
        self.moments = [
            zeros(len(values), values.shape[1], values.device) for _ in range(optimizer.moments)
        ]
        self.clock = zeros(len(values) * optimizer.clocked, 1, values.device)
        self.rule = Plan(
            width=values.shape[1],
            parts=layout and layout.parts,
            optimizer=optimizer,
            penalty=penalty,
            constraint=constraint,
        )
        self.fused = layout is not None and values.is_cpu and values.shape[1] <= MAX_WIDTH
        self.threaded = True
        self._pending: list[Pending] = []
        for part in values.split(1 << 16):
            part.copy_(constraint.enforce(part))

    def optimizer_state(self) -> list[Tensor]:
        return self.moments + [self.clock] * self.rule.optimizer.clocked

    def parameters(self) -> Parameters:
        values, first, second = [self.values, *self.moments, self.values, self.values][:3]
        arrays = (tensor.numpy() for tensor in (values, first, second, self.clock))
        return Parameters(*arrays, self.rate, self.strength)  # type: ignore[call-arg, arg-type]

    def pending(self, slots: int) -> list[Pending]:
        """For each thread, room for the gradients of that many rows."""
        rows, width = self.values.shape
        if not self._pending or len(self._pending[0].ids) <= min(slots, rows):
            slot_of = np.full(rows, -1, np.int32)
            self._pending = [new_pending(slot_of, slots, width) for _ in range(thread_count())]
        return self._pending

    def fetch(self, ids: np.ndarray) -> Tensor:
        return self.values.index_select(0, torch.from_numpy(ids).to(self.values.device))

    def update(self, ids: np.ndarray, grads: Tensor, uses: np.ndarray, step: int) -> None:
        """Step row `ids[i]` by `grads[i]`. An id may repeat."""
        if self.fused:
            table = self.parameters()
            pending = self.pending(len(ids))
            sums = grads.contiguous().numpy()

            def work(part: int, parts: int) -> None:
                update_rows(self.rule, table, pending[part], ids, sums, uses, step, part, parts)

            if self.threaded and sums.size > 100_000:
                spread(work)
            else:
                work(0, 1)
            return
        distinct, slot = np.unique(ids, return_inverse=True)
        uses = np.bincount(slot, uses).astype(np.float32)[:, None]
        rows, slots, used = (torch.from_numpy(x).to(grads.device) for x in (distinct, slot, uses))
        # Unlike index_add_, this sums in one fixed order on a GPU too.
        summed = grads.new_zeros(len(rows), grads.shape[1])
        summed = (
            summed.index_add_(0, slots, grads)
            if grads.is_cpu
            else summed.index_put_((slots,), grads, True)
        )
        state = [tensor.index_select(0, rows) for tensor in (self.values, *self.moments)]
        idle: Any = 1.0
        if self.rule.optimizer.clocked:
            idle = step - self.clock.index_select(0, rows)
            self.clock.index_fill_(0, rows.long(), step)
        stepped = self._stepped(state, summed, used, step, idle)
        for tensor, new in zip((self.values, *self.moments), stepped, strict=False):
            tensor.index_copy_(0, rows.long(), new)

    def update_all(self, grads: Tensor, step: int) -> None:
        state = [self.values, *self.moments]
        for tensor, new in zip(state, self._stepped(state, grads, 0.0, step, 1.0), strict=False):
            tensor.copy_(new)

    def _stepped(
        self, state: list[Tensor], grads: Tensor, uses: Any, step: int, idle: Any
    ) -> tuple[Tensor, ...]:
        x, first, second = [*state, None, None][:3]
        rate = self.rule.optimizer.rate(self.rate, step)
        return updated(self.rule, x, grads, first, second, uses, rate, idle, self.strength)
