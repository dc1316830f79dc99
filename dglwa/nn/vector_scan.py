"""The scan of a model whose score compares a query vector with a key vector."""

from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from dglwa._kernels.rank.scan import Scanner
from dglwa._kernels.search import group_rows
from dglwa.devices import upload
from dglwa.nn.gpu_scanner import GpuScanner, has_triton
from dglwa.nn.scans import DenseScanner, finite

if TYPE_CHECKING:
    from dglwa.nn.link_model import LinkModel

_LARGEST = 1e16  # no score of values below this can overflow


class VectorScan:
    """Each query and each key is computed once, and then all are compared."""

    def __init__(self, model: "LinkModel") -> None:
        self.model, self.scorer, self.schema = model, model.scorer, model.schema
        self._last: tuple[np.ndarray, Tensor, Any] | None = None

    def _is_swapped(self, directed: Any) -> Any:
        """Without an inverse, a head query compares key(t) with query(h) of every candidate."""
        return (directed >= self.scorer.num_rels) & (not self.scorer.has_inverse)

    def _relations(self, directed: np.ndarray) -> Tensor:
        scorer = self.scorer
        is_inverse = directed >= scorer.num_rels
        arrays = directed % scorer.num_rels, is_inverse[:, None]
        rows, flipped = upload(scorer.relation.device, *arrays)
        r = scorer.relation.detach().index_select(0, rows)
        if scorer.has_inverse and is_inverse.any():
            return torch.where(flipped, scorer.inverse(r), r)
        return r

    def groups(self, directed: np.ndarray) -> np.ndarray:
        """Queries that face the plain table get negative numbers, one for each node type."""
        scorer, answer_types = self.scorer, self.schema.answer_types
        has_own_keys = self._is_swapped(directed) | scorer.has_key
        if scorer.inverse_keeps_key and not self.model.is_reciprocal:
            joins_one_type = answer_types[directed] == answer_types[self.schema.inverse(directed)]
            directed = np.where(joins_one_type, directed % scorer.num_rels, directed)
        return np.where(has_own_keys, directed, -1 - answer_types[directed])

    @torch.no_grad()
    def queries(self, anchor: np.ndarray, directed: np.ndarray) -> Tensor:
        formula = self.scorer.key if self._is_swapped(directed[0]) else self.scorer.query
        if not self.scorer.is_wide:
            return finite(formula(self.model.rows(anchor), self._relations(directed)), _LARGEST)
        groups = group_rows(directed)
        parts = [
            formula(self.model.rows(anchor[rows]), self._relations(directed[rows[:1]]))
            for rows in groups
        ]
        return finite(torch.cat(parts)[np.argsort(np.concatenate(groups))], _LARGEST)

    def _vectors(self, entities: np.ndarray, size: int) -> tuple[Tensor, Any]:
        """Kept for the next group, since a scorer with keys meets them once for each relation."""
        if self._last is None or not np.array_equal(self._last[0], entities):
            is_everything = size == self.schema.num_entities
            vectors = self.model.vectors if is_everything else self.model.rows(entities)
            self._last = entities, vectors, cache(partial(_twins, vectors))
        return self._last[1:]

    @torch.no_grad()
    def scanner(self, entities: np.ndarray, size: int, directed: int) -> Any:
        kept, table = self.model.packed, self.model.entities
        is_range = size == len(entities) == entities[-1] - entities[0] + 1
        if kept is None or not is_range or self.scorer.has_key or self._is_swapped(directed):
            return self._new_scanner(entities, size, directed)
        state = table._version, table.data_ptr(), self.model.uses_kernels
        if kept.get("state") != state:
            kept.clear()
            kept["state"] = state
        if (ids := (int(entities[0]), size)) not in kept:
            if size not in np.diff(self.schema.offsets):  # a user's list, of which there is no end
                return self._new_scanner(entities, size, directed)
            kept[ids] = self._new_scanner(entities, size, directed)
        return kept[ids]

    def _new_scanner(self, entities: np.ndarray, size: int, directed: int) -> Any:
        vectors, twins = self._vectors(entities, size)
        comparator = self.scorer.comparator
        formula = self.scorer.query if self._is_swapped(directed) else self.scorer.key
        keys = finite(formula(vectors, self._relations(np.array([directed]))), _LARGEST)
        if keys is not vectors and twins() is not None:
            keys = keys[twins()]
        if comparator.kernel and self.model.uses_kernels:
            if keys.is_cpu:
                return Scanner(comparator.kernel, keys.numpy(), size)
            if has_triton(keys.device):
                return GpuScanner(comparator, keys, size, twins())

        def scores(queries: Tensor) -> Tensor:
            # A DGL built without CUDA cannot hold features that are on a GPU.
            found = (comparator.chunk_scores if keys.is_cpu else comparator.matrix)(queries, keys)
            return found if twins() is None else found[:, twins()]

        return DenseScanner(scores, len(keys), size, keys.device.type)


def _twins(vectors: Tensor) -> Tensor | None:
    """For each row, the first that equals it; None if all differ.

    A matrix product may round equal rows differently, so they all take one row's result.
    """
    sums = vectors.view(torch.int32).sum(1)
    _, group, sizes = sums.unique(return_inverse=True, return_counts=True)
    suspects = (sizes[group] > 1).nonzero()[:, 0]
    if not len(suspects):
        return None
    distinct, kind = vectors[suspects].unique(dim=0, return_inverse=True)
    if len(distinct) == len(suspects):
        return None
    first = suspects.new_zeros(len(distinct))
    first.scatter_reduce_(0, kind, suspects, "amin", include_self=False)
    return torch.arange(len(vectors), device=vectors.device).index_put((suspects,), first[kind])
