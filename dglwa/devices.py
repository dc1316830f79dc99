"""Work on a GPU that neither makes the host wait for it nor depends on the order of its threads."""

import numpy as np
import torch
from torch import Tensor

_WORD = 8  # bytes, at a multiple of which any number may start


def upload(device: torch.device, *arrays: np.ndarray) -> list[Tensor]:
    """The arrays as tensors on the device. On the CPU they share the arrays' memory.

    A plain copy would wait for all the device's queued work. These go together, in one copy from
    pinned memory, which only joins the queue. The arrays are free to change at once.
    """
    tensors = [torch.from_numpy(array) for array in arrays]
    if device.type == "cpu":
        return tensors
    starts = np.cumsum([0, *(-(-x.nbytes // _WORD) * _WORD for x in arrays)]).tolist()

    def parts(packed: Tensor) -> list[Tensor]:
        return [
            packed[start : start + x.nbytes].view(x.dtype).view(x.shape)
            for start, x in zip(starts, tensors, strict=False)
        ]

    pinned = pinned_bytes(starts[-1])
    for part, tensor in zip(parts(pinned), tensors, strict=True):
        part.copy_(tensor)
    return parts(pinned.to(device, non_blocking=True))


def pinned_bytes(count: int) -> Tensor:
    """Torch reuses such memory, but only once the copies from it are done."""
    return torch.empty(count, dtype=torch.uint8, pin_memory=True)


def take_rows(values: Tensor, rows: Tensor) -> Tensor:
    """`values[rows]`, whose gradient is summed like `sum_rows`."""
    return values.index_select(0, rows) if values.is_cpu else values[rows]


def sum_rows(values: Tensor, rows: Tensor, count: int, factor: float = 1) -> Tensor:
    """`count` rows, with `factor * values[i]` added to row `rows[i]`, always in the same order."""
    summed = values.new_zeros(count, *values.shape[1:])
    if values.is_cpu:
        return summed.index_add_(0, rows, values, alpha=factor)
    # On a GPU index_add_ sums in whatever order its threads arrive, while this sorts first.
    return summed.index_put_((rows,), values if factor == 1 else values * factor, accumulate=True)
