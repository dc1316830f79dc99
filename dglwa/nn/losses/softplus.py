from typing import Any, ClassVar

from torch import Tensor
from torch.nn.functional import softplus

from dglwa._kernels.train import losses as fused
from dglwa.nn.losses.base import Loss


class SoftplusLoss(Loss, name="softplus"):
    """softplus(-pos), plus the mean of softplus(neg).

    Parameters
    ----------
    options, settings
        See `Loss`. A distance is never above 0, so give it a `shift` such as 3.

    Examples
    --------
    >>> loss = dglwa.nn.WaExt(dglwa.nn.SoftplusLoss())
    """

    kernel = fused.Softplus
    distance_defaults: ClassVar[dict[str, Any]] = {"optimizer": "adam", "shift": 3}
    penalty_scale = 0.3

    def forward(self, pos: Tensor, neg: Tensor, weight: Tensor) -> Tensor:
        return softplus(-pos) + softplus(neg).mean(1)
