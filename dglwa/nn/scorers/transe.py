from torch import Tensor

from dglwa._kernels.scorers.operators import Add
from dglwa.nn.scorers.base import Scorer, distance


class TransE(Scorer):
    """f = -||h + r - t||_p (Bordes et al. 2013).

    Parameters
    ----------
    num_rels, dim : int
        See `Scorer`.
    p : int
        The norm: 1 or 2.

    Examples
    --------
    >>> model = dglwa.nn.LinkModel(g, dglwa.nn.TransE(len(g.etypes), 16))
    """

    operator = Add

    def __init__(self, num_rels: int, dim: int, p: int = 1) -> None:
        super().__init__(num_rels, dim)
        self.comparator = distance(p)

    def query(self, h: Tensor, r: Tensor) -> Tensor:
        return h + r

    def inverse(self, r: Tensor) -> Tensor:
        return -r
