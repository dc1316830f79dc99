import math

import torch
from torch import Tensor, nn

from dglwa._kernels.scorers.operators import TINY, Rotate
from dglwa.nn.scorers.comparators import Modulus
from dglwa.nn.scorers.complex import ComplEx


class RotatE(ComplEx):
    """f = -sum |h * r - t|, where each r_k is brought to modulus 1 (Sun et al. 2019).

    Parameters
    ----------
    num_rels, dim : int
        See `Scorer`.

    Examples
    --------
    >>> model = dglwa.nn.LinkModel(g, dglwa.nn.RotatE(len(g.etypes), 16))
    """

    comparator = Modulus()
    operator = Rotate
    inverse = ComplEx.inverse

    def query(self, h: Tensor, r: Tensor) -> Tensor:
        real, imaginary = r.chunk(2, -1)
        scale = (real.square() + imaginary.square() + TINY).rsqrt()
        return super().query(h, r * torch.cat([scale, scale], -1))

    def reset_entities(self, table: Tensor) -> None:
        nn.init.uniform_(table, -6 / self.dim, 6 / self.dim)

    @torch.no_grad()
    def reset_parameters(self) -> None:
        phase = 2 * math.pi * torch.rand(self.num_rels, self.dim)
        self.relation.copy_(torch.cat([phase.cos(), phase.sin()], -1))

    def start_small(self, scale: float) -> None:
        """A rotation has no size."""
