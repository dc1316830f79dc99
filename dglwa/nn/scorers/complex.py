import torch
from torch import Tensor, nn

from dglwa._kernels.scorers.operators import ComplexMultiply
from dglwa.nn.scorers.base import Scorer


class ComplEx(Scorer):
    """f = Re sum(h * r * conj(t)) (Trouillon et al. 2016).

    Parameters
    ----------
    num_rels, dim : int
        See `Scorer`.

    Examples
    --------
    >>> model = dglwa.nn.LinkModel(g, dglwa.nn.ComplEx(len(g.etypes), 16))
    """

    is_complex = True
    operator = ComplexMultiply

    def query(self, h: Tensor, r: Tensor) -> Tensor:
        (a, b), (c, d) = h.chunk(2, -1), r.chunk(2, -1)
        return torch.cat([a * c - b * d, a * d + b * c], -1)

    def inverse(self, r: Tensor) -> Tensor:
        real, imaginary = r.chunk(2, -1)
        return torch.cat([real, -imaginary], -1)

    def reset_entities(self, table: Tensor) -> None:
        nn.init.normal_(table)

    def reset_parameters(self) -> None:
        nn.init.normal_(self.relation)
