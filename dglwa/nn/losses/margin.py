from typing import Literal

from torch import Tensor

from dglwa._kernels.train import losses as fused
from dglwa.nn.losses.base import Loss, LossOptions


class MarginLoss(Loss, name="margin"):
    """The mean of max(0, margin - pos + neg) over a positive's negatives.

    Parameters
    ----------
    margin : float
        How far a positive should score above a negative.
    pairing : str
        `own` compares a positive with its own negatives, and `all` with every one in the batch, as
        WaExt's code does.
    sigmoid : bool
        Have the weighting scheme pass scores through a sigmoid first, as HolE-RW does.

    Examples
    --------
    >>> loss = dglwa.nn.WaExt(dglwa.nn.MarginLoss(1.0, pairing="all"))
    """

    kernel = fused.Margin

    def __init__(
        self, margin: float = 1.0, pairing: Literal["own", "all"] = "own", sigmoid: bool = False
    ) -> None:
        super().__init__(margin=margin, pairing=pairing, sigmoid=sigmoid)

    @classmethod
    def from_options(cls, options: LossOptions) -> Loss:
        return cls(options.margin, options.pairing, options.sigmoid)

    def forward(self, pos: Tensor, neg: Tensor, weight: Tensor) -> Tensor:
        neg = neg.reshape(1, -1) if self.options.pairing == "all" else neg
        return (neg + (self.options.margin - pos)[:, None]).relu().mean(1)
