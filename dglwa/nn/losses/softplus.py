from torch import Tensor
from torch.nn.functional import softplus

from dglwa._kernels.train import losses as fused
from dglwa.nn.losses.base import Loss


class Softplus(Loss):
    """softplus(-pos), plus the mean of softplus(neg)."""

    kernel = fused.Softplus

    def forward(self, pos: Tensor, neg: Tensor, weight: Tensor) -> Tensor:
        return softplus(-pos) + softplus(neg).mean(1)
