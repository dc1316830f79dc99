"""Keeps a batch's known answers from serving as its shared negatives."""

import numpy as np
import torch
from torch import Tensor

from dglwa._kernels.search import mark_all_known
from dglwa._kernels.train.losses import MASKED
from dglwa.devices import upload
from dglwa.sampling.batch import Batch


class KnownMask:
    """It is built on the device, since it is far larger than all the rest of a batch."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._answers: np.ndarray | None = None
        self._keys = torch.zeros(0)
        self._of_length: dict[int, Tensor] = {}  # a recorded step finds its keys in the same place

    def offsets(self, batch: Batch) -> Tensor:
        """`batch.offsets` for each example, with `MASKED` where a shared negative is known."""
        if self.device.type != "cpu":
            return self.on_device(*upload(self.device, *self.arrays(batch)))
        each = np.tile(batch.offsets, (len(batch), 1))
        mark_all_known(each, batch.shared, batch.known, MASKED)
        return torch.from_numpy(each)

    def arrays(self, batch: Batch) -> tuple[np.ndarray, ...]:
        """What `on_device` takes."""
        known = batch.known
        if self._answers is not known.ids:
            self._send(known.ids)
        return batch.offsets, batch.shared, known.start[:, None], known.stop[:, None]

    def on_device(self, *arrays: Tensor) -> Tensor:
        (offsets, shared, start, stop), keys = arrays, self._keys
        offsets = offsets.repeat(len(start), 1)
        if (last := len(keys) - 1) >= 0:
            wanted = (keys[start.clamp(max=last)] >> 32 << 32) + shared
            at = torch.searchsorted(keys, wanted)
            is_known = (start <= at) & (at < stop) & (keys[at.clamp(max=last)] == wanted)
            offsets[:, : len(shared)].masked_fill_(is_known, float(MASKED))
        return offsets

    def _send(self, answers: np.ndarray) -> None:
        """Every batch's lists are stretches of the graph's one array, so that is sent only once.

        Each answer gets the number of its ascending run in its upper bits. The whole is then
        sorted, and one search serves all the lists.
        """
        run = np.cumsum(np.diff(answers, prepend=-1) <= 0, dtype=np.int64)
        (keys,) = upload(self.device, run << 32 | answers)
        self._answers, self._keys = answers, self._of_length.setdefault(len(keys), keys).copy_(keys)
