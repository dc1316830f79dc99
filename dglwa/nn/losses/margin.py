from torch import Tensor

from dglwa._kernels.train import losses as fused
from dglwa.nn.losses.base import Loss


class Margin(Loss):
    """The mean of max(0, margin - pos + neg), over a positive's own negatives or the batch's."""

    kernel = fused.Margin

    def forward(self, pos: Tensor, neg: Tensor, weight: Tensor) -> Tensor:
        neg = neg.reshape(1, -1) if self.options.pairing == "all" else neg
        return (neg + (self.options.margin - pos)[:, None]).relu().mean(1)
