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
from dglwa.devices import sum_rows, upload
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
        return self.values.index_select(0, upload(self.values.device, ids)[0])

    def update(self, ids: np.ndarray, grads: Tensor, uses: np.ndarray | Tensor, step: int) -> None:
        """Step row `ids[i]` by `grads[i]`. An id may repeat. On a GPU, `uses` may be there."""
        if self.fused:
            table = self.parameters()
            pending = self.pending(len(ids))
            sums, counts = grads.contiguous().numpy(), np.asarray(uses)

            def work(part: int, parts: int) -> None:
                update_rows(self.rule, table, pending[part], ids, sums, counts, step, part, parts)

            if self.threaded and sums.size > 100_000:
                spread(work)
            else:
                work(0, 1)
            return
        if self.values.is_cpu:
            distinct, slot = np.unique(ids, return_inverse=True)
            shares = np.bincount(slot, uses).astype(np.float32)[:, None]
            rows, slots, used = map(torch.from_numpy, (distinct.astype(np.int64), slot, shares))
            now = torch.tensor(float(step))
            self._move(rows, sum_rows(grads, slots, len(rows)), used, now, self.rate_at(step))
            return
        arrays: list[Any] = [ids.astype(np.int64), np.array(step, np.float32)]
        arrays += [] if isinstance(uses, Tensor) else [uses]
        rows, now, *sent = upload(grads.device, *arrays)
        self.update_on_device(rows, grads, sent[0] if sent else uses, now, self.rate_at(step))

    def update_on_device(
        self, ids: Tensor, grads: Tensor, uses: Any, step: Tensor, rate: Any
    ) -> None:
        """`update`, without counting the distinct ids, for which the host would have to wait.

        One place in `ids` collects each row's gradients, and every place writes the same result.
        """
        places = torch.arange(len(ids), device=ids.device)
        slots = ids.new_empty(len(self.values)).index_copy_(0, ids, places).index_select(0, ids)

        def summed(values: Tensor) -> Tensor:
            return sum_rows(values, slots, len(ids)).index_select(0, slots)

        self._move(ids, summed(grads), summed(uses[:, None]) if self.strength else 0.0, step, rate)

    def update_all(self, grads: Tensor, rate: Any) -> None:
        state = [self.values, *self.moments]
        for tensor, new in zip(state, self._stepped(state, grads, 0.0, rate, 1.0), strict=False):
            tensor.copy_(new)

    def rate_at(self, step: int) -> float:
        return float(self.rule.optimizer.rate(self.rate, step))

    def _move(self, rows: Tensor, grads: Tensor, uses: Any, step: Tensor, rate: Any) -> None:
        state = [tensor.index_select(0, rows) for tensor in (self.values, *self.moments)]
        idle: Any = 1.0
        if self.rule.optimizer.clocked:
            idle = step - self.clock.index_select(0, rows)
            self.clock.index_copy_(0, rows, step.expand(len(rows), 1))
        stepped = self._stepped(state, grads, uses, rate, idle)
        for tensor, new in zip((self.values, *self.moments), stepped, strict=False):
            tensor.index_copy_(0, rows, new)

    def _stepped(
        self, state: list[Tensor], grads: Tensor, uses: Any, rate: Any, idle: Any
    ) -> tuple[Tensor, ...]:
        x, first, second = [*state, None, None][:3]
        return updated(self.rule, x, grads, first, second, uses, rate, idle, self.strength)
