"""Finds labels among a graph's, whether one is asked for or millions."""

from bisect import bisect_left

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.lazy import cached_property

_FEW = 8  # labels, which a search finds sooner than a table of them all can be built
_SCANS = 4  # look-ups that one command makes; sorting pays only if more follow


def places(labels: pa.Array, known: pa.Array) -> np.ndarray:
    """Where each label stands among the known ones, or -1."""
    return np.array(pc.index_in(labels, known).fill_null(-1), np.int32)


class LabelIndex:
    def __init__(self, known: pa.Array) -> None:
        self.known, self._asked = known, 0

    def places(self, labels: pa.Array) -> np.ndarray:
        self._asked += 1
        if len(labels) > _FEW or self._asked <= _SCANS or labels.null_count or not len(self.known):
            return places(labels, self.known)
        return np.array([self._search(label) for label in labels.to_pylist()], np.int32)

    @cached_property
    def _order(self) -> np.ndarray:
        """Arrow sorts by UTF-8 bytes, which is the order of Python's strings."""
        return np.asarray(pc.sort_indices(self.known), np.int64)

    def _search(self, label: str) -> int:
        order, known = self._order, self.known
        at = order[bisect_left(order, label, hi=len(order) - 1, key=lambda i: known[i].as_py())]
        return int(at) if known[at].as_py() == label else -1
