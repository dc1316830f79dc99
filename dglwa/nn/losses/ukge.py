from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from dglwa._kernels.train.losses import MASKED
from dglwa.nn.losses.base import Loss, LossOptions


class LogisticLoss(Loss, name="logistic"):
    """UKGE: the squared error of sigmoid(a f + b) from the weight, or from 0 for negatives.

    a and b are parameters (Chen et al. 2019). `estimate` turns scores into weights.

    Parameters
    ----------
    options, settings
        See `Loss`.

    Examples
    --------
    >>> loss = dglwa.nn.Unweighted(dglwa.nn.LogisticLoss())
    """

    fits_weights = True
    defaults: ClassVar[dict[str, Any]] = {"weighting": "none"}
    distance_defaults: ClassVar[dict[str, Any]] = {"optimizer": "adam"}
    penalty_scale = 0.2  # a sigmoid flattens the gradient that the penalty pulls against

    def __init__(self, options: LossOptions | None = None, **settings: Any) -> None:
        super().__init__(options, **settings)
        self.line = nn.Parameter(torch.tensor([1.0, 0.0]))

    def estimate(self, scores: Tensor) -> Tensor:
        return (self.line[0] * scores + self.line[1]).sigmoid()

    def error(self, estimate: Tensor, weight: Tensor) -> Tensor:
        """What each positive costs."""
        return (estimate - weight).square()

    def forward(self, pos: Tensor, neg: Tensor, weight: Tensor) -> Tensor:
        false = self.estimate(neg) * (neg > float(MASKED))
        return self.error(self.estimate(pos), weight) + false.square().mean(1)


class RectifiedLoss(LogisticLoss, name="rectified"):
    """UKGE with a f + b bounded to 0..1, in place of its sigmoid.

    Parameters
    ----------
    options, settings
        See `Loss`.

    Examples
    --------
    >>> loss = dglwa.nn.Unweighted(dglwa.nn.RectifiedLoss())
    """

    penalty_scale = 0.4

    def estimate(self, scores: Tensor) -> Tensor:
        linear = self.line[0] * scores + self.line[1]
        # A positive below 0 keeps its gradient; otherwise it could never come back.
        return linear.clamp(0, 1).detach() + (linear - linear.detach())
