"""Work on a GPU that neither makes the host wait for it nor depends on the order of its threads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

_ALIGNMENT = 16  # bytes, which a GPU reads at once
_ROOM = 2.0**62  # for a sum of 64-bit integers
_LEAST_SCALE = 1e-15  # keeps the unit of such a sum a normal float


class Parcel:
    """Some arrays end to end in pinned memory, from which a copy only joins the device's queue."""

    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        self.arrays, self.starts = arrays, [0]
        for array in arrays:
            self.starts.append(self.starts[-1] - (-array.nbytes // _ALIGNMENT) * _ALIGNMENT)
        self.pinned = pinned_bytes(self.starts[-1])
        packed = self.pinned.numpy()
        for start, array in zip(self.starts, arrays, strict=False):
            packed[start : start + array.nbytes] = array.ravel().view(np.uint8)

    def unpack(self, arrived: Tensor) -> list[Tensor]:
        """Views of a copy of `pinned`."""
        return [
            arrived[start : start + x.nbytes].view(getattr(torch, x.dtype.name)).view(x.shape)
            for start, x in zip(self.starts, self.arrays, strict=False)
        ]


def upload(device: torch.device, *arrays: np.ndarray) -> list[Tensor]:
    """The arrays as tensors on the device. On the CPU they share the arrays' memory.

    A plain copy would wait for all the device's queued work. The arrays are free to change at once.
    """
    if device.type == "cpu":
        return [torch.from_numpy(array) for array in arrays]
    parcel = Parcel(arrays)
    return parcel.unpack(parcel.pinned.to(device, non_blocking=True))


def beside(values: Tensor, device: torch.device) -> Tensor:
    """`upload`, for one tensor that may be there already, or need its gradient back."""
    if values.is_cpu and device.type != "cpu" and not values.requires_grad:
        return upload(device, values.numpy())[0]
    return values.to(device)


def pinned_bytes(count: int) -> Tensor:
    """Torch reuses such memory, but only once the copies from it are done."""
    return torch.empty(count, dtype=torch.uint8, pin_memory=True)


def take_rows(values: Tensor, rows: Tensor) -> Tensor:
    """`values[rows]`, whose gradient is summed like `sum_rows`."""
    return values.index_select(0, rows) if values.is_cpu else _TakeRows.apply(values, rows)


def sum_rows(values: Tensor, rows: Tensor, count: int, factor: float = 1) -> Tensor:
    """`count` rows, with `factor * values[i]` added to row `rows[i]`. The result never varies."""
    if values.is_cpu:
        return values.new_zeros(count, *values.shape[1:]).index_add_(0, rows, values, alpha=factor)
    return _SumRows.apply(values if factor == 1 else values * factor, rows, count)


class _SumRows(torch.autograd.Function):
    """A GPU adds in whatever order its threads arrive, which changes a sum of floats.

    So it adds 64-bit integers, in the finest unit that cannot overflow. Sorting the rows would fix
    the order too, but leaves all of a hub's terms to one thread.
    """

    @staticmethod
    def forward(ctx: Any, values: Tensor, rows: Tensor, count: int) -> Tensor:
        ctx.save_for_backward(rows)
        if not values.numel():
            return values.new_zeros(count, *values.shape[1:])
        floats = values.float()
        largest = torch.linalg.vector_norm(floats, torch.inf).clamp_(min=_LEAST_SCALE)
        unit = largest.mul_(len(values) / _ROOM)
        whole = (floats / unit).long()
        summed = whole.new_zeros(count, *values.shape[1:]).index_add_(0, rows, whole)
        return (summed * unit).to(values.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return take_rows(grad, *ctx.saved_tensors), None, None


class _TakeRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, rows: Tensor) -> Tensor:
        ctx.save_for_backward(rows)
        ctx.count = len(values)
        return values.index_select(0, rows)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return sum_rows(grad, ctx.saved_tensors[0], ctx.count), None
