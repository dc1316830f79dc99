import torch
from torch import Tensor

from dglwa._kernels.scorers.operators import Convolve
from dglwa.nn.scorers.base import Scorer


class HolE(Scorer):
    """f = r . (circular correlation of h and t) (Nickel et al. 2016).

    That equals t . (circular convolution of h and r), which is the query.

    Parameters
    ----------
    num_rels, dim : int
        See `Scorer`.

    Examples
    --------
    >>> model = dglwa.nn.LinkModel(g, dglwa.nn.HolE(len(g.etypes), 16))
    """

    operator = Convolve
    widest_fused = 256  # beyond this the Fourier transform is faster
    penalty_scale = 4.0  # a score sums dim ** 2 products, so short vectors already reach a margin

    def query(self, h: Tensor, r: Tensor) -> Tensor:
        return torch.fft.irfft(torch.fft.rfft(h) * torch.fft.rfft(r), self.dim)

    def inverse(self, r: Tensor) -> Tensor:
        return r.flip(-1).roll(1, -1)
