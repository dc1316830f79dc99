from typing import Any, ClassVar

from torch import Tensor
from torch.nn.functional import softplus

from dglwa.kernels import losses as fused
from dglwa.objectives.loss import Loss


class Adversarial(Loss):
    """A logistic loss where a negative counts by the softmax of its score (Sun et al. 2019)."""

    kernel = fused.Adversarial
    distance_defaults: ClassVar[dict[str, Any]] = {"margin": 3}
    penalty_scale = 0.4

    def forward(self, pos: Tensor, neg: Tensor, weight: Tensor) -> Tensor:
        margin, attention = (
            self.options.margin,
            (neg.detach() * self.options.temperature).softmax(1),
        )
        return softplus(-margin - pos) + (attention * softplus(margin + neg)).sum(1)
