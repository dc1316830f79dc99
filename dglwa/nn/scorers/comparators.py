"""How a query is compared with a key. Higher is more plausible."""

from typing import ClassVar

import dgl
import torch
from torch import Tensor, nn

from dglwa._kernels.scorers import comparators as fused

_FLOATS_AT_ONCE, _FLOATS_ON_A_GPU = 1 << 20, 1 << 26
_QUERIES_IN_CHUNK = 1024


class Comparator:
    """A symmetric function of two vectors, reduced over the last axis. It takes no parameters.

    Examples
    --------
    >>> class Cosine(dglwa.nn.Comparator):
    ...     def __call__(self, query, key):
    ...         return torch.cosine_similarity(query, key, dim=-1)
    """

    kernel: ClassVar[type | None] = None

    def __init_subclass__(cls) -> None:
        if "__call__" in vars(cls):  # a new formula inherits no shortcut for the old one
            cls.kernel = vars(cls).get("kernel")
            cls.matrix = vars(cls).get("matrix", Comparator.matrix)  # type: ignore[method-assign]

    def __call__(self, query: Tensor, key: Tensor) -> Tensor:
        raise NotImplementedError

    def matrix(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Every query (..., n, d) against every key (..., m, d), as (..., n, m)."""
        room = _FLOATS_AT_ONCE if keys.is_cpu else _FLOATS_ON_A_GPU
        step = max(1, room // max(1, queries.numel()))
        parts = [self(queries.unsqueeze(-2), part.unsqueeze(-3)) for part in keys.split(step, -2)]
        return torch.cat(parts, -1)

    def chunk_scores(self, queries: Tensor, keys: Tensor) -> Tensor:
        """`matrix` of (n, d) and (m, d), by `apply_edges` on a chunked negative graph.

        A source node holds a chunk of queries, the destination holds the keys, and an edge stands
        for all the pairs between its ends. An edge for each pair would copy both its vectors.
        """
        count, size = len(queries), min(len(queries), _QUERIES_IN_CHUNK)
        chunks = nn.functional.pad(queries, (0, 0, 0, -count % size)).unflatten(0, (-1, size))
        sources = torch.arange(len(chunks))
        graph = dgl.heterograph({("queries", "face", "keys"): (sources, torch.zeros_like(sources))})
        graph.srcdata["h"], graph.dstdata["h"] = chunks, keys[None]
        graph.apply_edges(lambda edges: {"score": self.matrix(edges.src["h"], edges.dst["h"])})
        return graph.edata["score"].flatten(0, 1)[:count]


class Dot(Comparator):
    """sum(query * key).

    Examples
    --------
    >>> scores = dglwa.nn.Dot()(torch.ones(5, 4), torch.zeros(5, 4))
    """

    kernel = fused.Dot

    def __call__(self, query: Tensor, key: Tensor) -> Tensor:
        return (query * key).sum(-1)

    def matrix(self, queries: Tensor, keys: Tensor) -> Tensor:
        return queries @ keys.mT


class L1(Comparator):
    """Minus the L1 distance.

    Examples
    --------
    >>> scores = dglwa.nn.L1()(torch.ones(5, 4), torch.zeros(5, 4))
    """

    kernel = fused.L1

    def __call__(self, query: Tensor, key: Tensor) -> Tensor:
        return -(query - key).abs().sum(-1)

    def matrix(self, queries: Tensor, keys: Tensor) -> Tensor:
        if queries.requires_grad or not keys.is_cpu:  # cdist is quick only forwards, on a CPU
            return super().matrix(queries, keys)
        return torch.cdist(queries, keys, p=1).neg_()


class L2(Comparator):
    """Minus the Euclidean distance.

    Examples
    --------
    >>> scores = dglwa.nn.L2()(torch.ones(5, 4), torch.zeros(5, 4))
    """

    kernel = fused.L2

    def __call__(self, query: Tensor, key: Tensor) -> Tensor:
        return -torch.linalg.vector_norm(query - key, dim=-1)


class SquaredL2(Comparator):
    """Minus the squared Euclidean distance.

    Examples
    --------
    >>> scores = dglwa.nn.SquaredL2()(torch.ones(5, 4), torch.zeros(5, 4))
    """

    kernel = fused.SquaredL2

    def __call__(self, query: Tensor, key: Tensor) -> Tensor:
        return -(query - key).square().sum(-1)


class Modulus(Comparator):
    """Minus the summed moduli of a difference of complex vectors, real parts first.

    Examples
    --------
    >>> scores = dglwa.nn.Modulus()(torch.ones(5, 4), torch.zeros(5, 4))
    """

    kernel = fused.Modulus

    def __call__(self, query: Tensor, key: Tensor) -> Tensor:
        real, imaginary = (query - key).chunk(2, -1)
        return -(real.square() + imaginary.square() + fused.TINY).sqrt().sum(-1)
