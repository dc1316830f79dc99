from typing import Any, ClassVar

from torch import Tensor
from torch.nn.functional import softplus

from dglwa._kernels.train import losses as fused
from dglwa.nn.losses.base import Loss, LossOptions


class AdversarialLoss(Loss, name="adversarial"):
    """A logistic loss where a negative counts by the softmax of its score (Sun et al. 2019).

    Parameters
    ----------
    margin : float
        It is added to every score.
    temperature : float
        How sharply hard negatives are favoured.
    sigmoid : bool
        Have the weighting scheme pass scores through a sigmoid first.

    Examples
    --------
    >>> loss = dglwa.nn.Unweighted(dglwa.nn.AdversarialLoss(margin=6))
    """

    kernel = fused.Adversarial
    distance_defaults: ClassVar[dict[str, Any]] = {"margin": 3}
    penalty_scale = 0.4

    def __init__(
        self, margin: float = 1.0, temperature: float = 1.0, sigmoid: bool = False
    ) -> None:
        super().__init__(margin=margin, temperature=temperature, sigmoid=sigmoid)

    @classmethod
    def from_options(cls, options: LossOptions) -> Loss:
        return cls(options.margin, options.temperature, options.sigmoid)

    def forward(self, pos: Tensor, neg: Tensor, weight: Tensor) -> Tensor:
        margin = self.options.margin
        attention = (neg.detach() * self.options.temperature).softmax(1)
        return softplus(-margin - pos) + (attention * softplus(margin + neg)).sum(1)
