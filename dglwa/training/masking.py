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
        self._sent: tuple[np.ndarray, Tensor] | None = None

    def offsets(self, batch: Batch) -> Tensor:
        """`batch.offsets` for each example, with `MASKED` where a shared negative is known."""
        known = batch.known
        if self.device.type == "cpu":
            each = np.tile(batch.offsets, (len(batch), 1))
            mark_all_known(each, batch.shared, known, MASKED)
            return torch.from_numpy(each)
        offsets, shared, start, stop = upload(
            self.device, batch.offsets, batch.shared, known.start[:, None], known.stop[:, None]
        )
        offsets = offsets.repeat(len(batch), 1)
        if len(known.ids):
            keys, last = self._keys(known.ids), len(known.ids) - 1
            wanted = (keys[start.clamp(max=last)] >> 32 << 32) + shared
            at = torch.searchsorted(keys, wanted)
            is_known = (start <= at) & (at < stop) & (keys[at.clamp(max=last)] == wanted)
            offsets[:, : len(shared)].masked_fill_(is_known, float(MASKED))
        return offsets

    def _keys(self, answers: np.ndarray) -> Tensor:
        """Every batch's lists are stretches of the graph's one array, so that is sent only once.

        Each answer gets the number of its ascending run in its upper bits. The whole is then
        sorted, and one search serves all the lists.
        """
        if self._sent is None or self._sent[0] is not answers:
            run = np.cumsum(np.diff(answers, prepend=-1) <= 0, dtype=np.int64)
            self._sent = answers, upload(self.device, run << 32 | answers)[0]
        return self._sent[1]
