from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from dglwa._kernels.scorers.operators import Transform
from dglwa.nn.scorers.base import Scorer, distance


class TransR(Scorer):
    """f = -||h M + r - t M||_p (Lin et al. 2015).

    A relation is its translation, then the rows of M, which starts as the identity.

    Parameters
    ----------
    num_rels, dim : int
        See `Scorer`.
    p : int
        The norm: 1 or 2.

    Examples
    --------
    >>> model = dglwa.nn.LinkModel(g, dglwa.nn.TransR(len(g.etypes), 16))
    """

    operator = Transform
    inverse_keeps_key = True
    defaults: ClassVar[dict[str, Any]] = {"dim": 32}  # its cost grows with the square

    def __init__(self, num_rels: int, dim: int, p: int = 1) -> None:
        super().__init__(num_rels, dim)
        self.comparator = distance(p)

    def relation_feats(self) -> int:
        return self.dim + self.dim**2

    def query(self, h: Tensor, r: Tensor) -> Tensor:
        return self.key(h, r) + r[..., : self.dim]

    def key(self, t: Tensor, r: Tensor) -> Tensor:
        matrix = r[..., self.dim :].unflatten(-1, (self.dim, self.dim))
        return torch.einsum("...i,...ij->...j", t, matrix)

    def inverse(self, r: Tensor) -> Tensor:
        return torch.cat([-r[..., : self.dim], r[..., self.dim :]], -1)

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.relation[:, : self.dim] = nn.functional.normalize(torch.randn(self.num_rels, self.dim))
        self.relation[:, self.dim :] = torch.eye(self.dim).flatten()

    def start_small(self, scale: float) -> None:
        nn.init.normal_(self.relation[:, : self.dim], std=scale)
