"""Records a GPU's work once, as a CUDA graph, and plays it again on new inputs.

A step is a hundred or more small operations. Python takes far longer to launch them than the GPU
does to run them, and a recording launches them all at once.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dglwa.devices import Parcel, upload

_MOST_RECORDINGS = 128

Work = Callable[..., Sequence[Any]]


class _Recording(NamedTuple):
    graph: Any
    inputs: Tensor  # the bytes of a parcel
    outputs: Sequence[Any]


class Replay:
    """`replay(work, arrays, facts)` is `work(*arrays)`, on the device.

    All that `work` does on the host must follow from the arrays' shapes and from `facts`. What it
    returns is overwritten by the next call.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._recordings: dict[Hashable, _Recording | None] = {}
        # The recordings take turns, so they share their memory, which belongs to one stream.
        self._pool: Any = None
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def __call__(
        self, work: Work, arrays: Sequence[np.ndarray], facts: Hashable = None
    ) -> Sequence[Any]:
        key = facts, *((array.shape, array.dtype) for array in arrays)
        if key not in self._recordings:  # a first run sets up what cannot be while recording
            if self.device.type == "cuda" and len(self._recordings) < _MOST_RECORDINGS:
                self._recordings[key] = None
            return work(*upload(self.device, *arrays))
        parcel = Parcel(arrays)
        recording = self._recordings[key] = self._recordings[key] or self._record(work, parcel)
        recording.inputs.copy_(parcel.pinned, non_blocking=True)
        recording.graph.replay()
        return recording.outputs

    def _record(self, work: Work, parcel: Parcel) -> _Recording:
        inputs = torch.empty_like(parcel.pinned, device=self.device, pin_memory=False)
        graph = torch.cuda.CUDAGraph()
        # Other threads may go on using the GPU.
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            outputs = work(*parcel.unpack(inputs))
        self._pool = graph.pool()
        return _Recording(graph, inputs, outputs)
