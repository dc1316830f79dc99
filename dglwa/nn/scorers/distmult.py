import torch
from torch import Tensor, nn

from dglwa._kernels.scorers.operators import Multiply
from dglwa.nn.scorers.base import Scorer


class DistMult(Scorer):
    """f = sum(h * r * t) (Yang et al. 2015).

    Parameters
    ----------
    num_rels, dim : int
        See `Scorer`.

    Examples
    --------
    >>> model = dglwa.nn.LinkModel(g, dglwa.nn.DistMult(len(g.etypes), 16))
    """

    operator = Multiply

    def query(self, h: Tensor, r: Tensor) -> Tensor:
        return h * r

    def inverse(self, r: Tensor) -> Tensor:
        return r

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.relation.copy_(nn.functional.normalize(torch.randn_like(self.relation)))
