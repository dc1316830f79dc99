"""How a query is compared with a key. Higher is more plausible."""

from typing import ClassVar

import torch
from torch import Tensor

from dglwa._kernels.scorers import comparators as fused


class Comparator:
    """A symmetric function of two vectors, reduced over the last axis."""

    kernel: ClassVar[type | None] = None

    def __init_subclass__(cls) -> None:
        if "__call__" in vars(cls):  # a new formula inherits no shortcut for the old one
            cls.kernel = vars(cls).get("kernel")
            cls.matrix = vars(cls).get("matrix", Comparator.matrix)  # type: ignore[method-assign]

    def __call__(self, query: Tensor, key: Tensor) -> Tensor:
        raise NotImplementedError

    def matrix(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Every query (n, d) against every key (m, d), as (n, m)."""
        step = max(1, (1 << 24) // max(1, queries.numel()))
        return torch.cat([self(queries[:, None], part[None]) for part in keys.split(step)], 1)


class Dot(Comparator):
    kernel = fused.Dot

    def __call__(self, query: Tensor, key: Tensor) -> Tensor:
        return (query * key).sum(-1)

    def matrix(self, queries: Tensor, keys: Tensor) -> Tensor:
        return queries @ keys.T


class L1(Comparator):
    kernel = fused.L1

    def __call__(self, query: Tensor, key: Tensor) -> Tensor:
        return -(query - key).abs().sum(-1)


class L2(Comparator):
    kernel = fused.L2

    def __call__(self, query: Tensor, key: Tensor) -> Tensor:
        return -torch.linalg.vector_norm(query - key, dim=-1)


class SquaredL2(Comparator):
    kernel = fused.SquaredL2

    def __call__(self, query: Tensor, key: Tensor) -> Tensor:
        return -(query - key).square().sum(-1)


class Modulus(Comparator):
    """Minus the summed moduli of a difference of complex vectors."""

    kernel = fused.Modulus

    def __call__(self, query: Tensor, key: Tensor) -> Tensor:
        real, imaginary = (query - key).chunk(2, -1)
        return -(real.square() + imaginary.square() + fused.TINY).sqrt().sum(-1)
