"""The scanner for a GPU that has Triton."""

from functools import cache
from importlib import import_module
from subprocess import CalledProcessError

import numpy as np
import torch
from torch import Tensor

from dglwa._kernels.search import Lists
from dglwa.devices import upload
from dglwa.nn.scans import DenseScanner
from dglwa.nn.scorers.comparators import Comparator

_OLDEST_GPU = (8, 0)  # the compute capability that Triton supports


@cache
def has_triton(device: torch.device) -> bool:
    """Torch brings it on Linux only, and it starts only with a C compiler and Python's headers."""
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < _OLDEST_GPU:
        return False
    try:
        import_module("triton.runtime").driver.active.get_current_target()
    except (ImportError, RuntimeError, CalledProcessError):
        return False
    return True


class GpuScanner(DenseScanner):
    """For a built-in comparator, on finite keys. `twins` has the first key that equals each."""

    def __init__(
        self, comparator: Comparator, keys: Tensor, size: int, twins: Tensor | None
    ) -> None:
        from dglwa._kernels.rank import gpu

        self.gpu = gpu
        transposed = keys.T.contiguous() if comparator.kernel in gpu.DISTANCES else None

        def scores(queries: Tensor) -> Tensor:
            if transposed is not None and comparator.kernel:  # equal keys get equal distances
                return gpu.distances(comparator.kernel, queries, transposed)
            found = comparator.matrix(queries, keys)
            return found if twins is None else found[:, twins]

        super().__init__(scores, len(keys), size, keys.device.type)

    def count(
        self, queries: Tensor, answers: np.ndarray, known: Lists, leaders: Lists
    ) -> np.ndarray:
        if leaders.sizes.any():
            return super().count(queries, answers, known, leaders)
        if len(known.ids) > known.sizes.sum():  # so that a few queries do not send the whole graph
            known = Lists.packed(known.ids[known.expand()[1]], known.sizes)
        ids, *columns = upload(queries.device, known.ids, answers, known.start, known.stop)
        counts = []
        for first in range(0, len(queries), self.step):
            own, start, stop = (column[first : first + self.step] for column in columns)
            scores = self.scores(queries[first : first + self.step])
            counts.append(self.gpu.count(scores, self.size, own, ids, start, stop))
        return torch.cat(counts).cpu().numpy()
