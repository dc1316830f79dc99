import torch
from torch import Tensor

from dglwa._kernels.train import losses as fused
from dglwa.nn.losses.base import Loss


class SoftmaxLoss(Loss, name="softmax"):
    """The cross-entropy of the positive among its negatives.

    Parameters
    ----------
    options, settings
        See `Loss`.

    Examples
    --------
    >>> loss = dglwa.nn.SampleWeight(dglwa.nn.SoftmaxLoss())
    """

    kernel = fused.Softmax

    def forward(self, pos: Tensor, neg: Tensor, weight: Tensor) -> Tensor:
        return -torch.cat([pos[:, None], neg], 1).log_softmax(1)[:, 0]
