from typing import Any, ClassVar

from torch import Tensor
from torch.nn.functional import softplus

from dglwa.kernels import losses as fused
from dglwa.objectives.loss import Loss


class Softplus(Loss):
    """softplus(-pos), plus the mean of softplus(neg)."""

    kernel = fused.Softplus
    distance_defaults: ClassVar[dict[str, Any]] = {"optimizer": "adam"}
    penalty_scale = 0.3

    def forward(self, pos: Tensor, neg: Tensor, weight: Tensor) -> Tensor:
        return softplus(-pos) + softplus(neg).mean(1)
