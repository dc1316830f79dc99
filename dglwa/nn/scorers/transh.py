from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from dglwa._kernels.scorers.operators import Project
from dglwa.nn.scorers.base import Scorer
from dglwa.nn.scorers.comparators import L2, SquaredL2


class TransH(Scorer):
    """f = -||P h + r - P t||_2, where P projects on the relation's hyperplane (Wang et al. 2014).

    A relation is its translation, then its normal. The paper has `squared=True`.

    Parameters
    ----------
    num_rels, dim : int
        See `Scorer`.
    squared : bool
        Square the distance.

    Examples
    --------
    >>> model = dglwa.nn.LinkModel(g, dglwa.nn.TransH(len(g.etypes), 16))
    """

    operator = Project
    inverse_keeps_key = True
    defaults: ClassVar[dict[str, Any]] = {"relation_constraint": "normal"}

    def __init__(self, num_rels: int, dim: int, squared: bool = False) -> None:
        super().__init__(num_rels, dim)
        self.comparator = SquaredL2() if squared else L2()

    def relation_feats(self) -> int:
        return 2 * self.dim

    def query(self, h: Tensor, r: Tensor) -> Tensor:
        return self.key(h, r) + r[..., : self.dim]

    def key(self, t: Tensor, r: Tensor) -> Tensor:
        normal = nn.functional.normalize(r[..., self.dim :], dim=-1)
        return torch.addcmul(t, (t * normal).sum(-1, keepdim=True), normal, value=-1)

    def inverse(self, r: Tensor) -> Tensor:
        return torch.cat([-r[..., : self.dim], r[..., self.dim :]], -1)

    def reset_entities(self, table: Tensor) -> None:
        nn.init.uniform_(table)

    def reset_parameters(self) -> None:
        nn.init.uniform_(self.relation)
