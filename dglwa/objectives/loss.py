"""The base of every loss, and the settings of the objective."""

from typing import Any, ClassVar, Literal

from pydantic import Field
from torch import Tensor, nn

from dglwa.kernels import losses as fused
from dglwa.objectives.weighting import Weighting
from dglwa.registry import Registry, import_all

LOSSES: Registry["Loss"] = Registry("loss")


class Objective(Weighting):
    loss: str = Field(
        "softmax",
        description="margin, softplus, softmax, adversarial, logistic or rectified (UKGE's two).",
    )
    margin: float = Field(1.0, ge=0, description="Of the margin and adversarial losses.")
    pairing: Literal["own", "all"] = Field(
        "own",
        description="The margin loss compares a positive with its own negatives, or with all in the batch.",
    )
    temperature: float = Field(
        1.0, gt=0, description="How sharply the adversarial loss favours hard negatives."
    )
    sigmoid: bool = Field(False, description="Train on the sigmoid of the score, as HolE-RW does.")
    penalty: Literal["none", "n3", "l2", "norm", "length"] = Field(
        "none", description="On entities."
    )
    penalty_weight: float = Field(0.0, ge=0, description="Its strength.")
    relation_penalty: Literal["none", "n3", "l2", "norm", "orthogonal"] = Field(
        "none", description="By default as `penalty`."
    )
    relation_penalty_weight: float = Field(0.0, ge=0, description="By default as `penalty_weight`.")
    constraint: Literal["none", "unit", "ball"] = Field(
        "none", description="After each step, entities get unit length, or at most that."
    )
    relation_constraint: Literal["none", "unit", "ball", "normal"] = Field(
        "none", description="Likewise; `normal` is for TransH's normals."
    )

    @property
    def link(self) -> type:
        if self.weighting == "focuse":
            return fused.Softened
        return fused.Squashed if self.sigmoid else fused.Scaled

    def linked(self, scores: Tensor) -> Tensor:
        """What a coefficient multiplies."""
        if self.weighting == "focuse":
            return nn.functional.softplus(scores + self.shift)
        return scores.sigmoid() if self.sigmoid else scores


class Loss(nn.Module):
    """Gives each example's loss. Any parameters of a subclass are trained too."""

    kernel: ClassVar[type | None] = None
    fits_weights: ClassVar[bool] = False  # whether the weights are its targets
    defaults: ClassVar[dict[str, Any]] = {}  # training settings that suit this loss

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        LOSSES.add(cls)
        cls.kernel = vars(cls).get("kernel")

    def __init__(self, options: Objective) -> None:
        super().__init__()
        self.options = options

    def forward(self, pos: Tensor, neg: Tensor, weight: Tensor) -> Tensor:
        """From (n,), (n, k) and (n,) to (n,). A negative that must not count scores -1e30."""
        raise NotImplementedError

    def weighted(
        self,
        pos: Tensor,
        neg: Tensor,
        offsets: Tensor | None,
        weight: Tensor,
        factors: list[Tensor],
    ) -> Tensor:
        """The loss of raw scores, with the weighting's three factors and the negatives' offsets."""
        pos, neg = (
            self.options.linked(pos) * factors[0],
            self.options.linked(neg) * factors[1][:, None],
        )
        return self(pos, neg if offsets is None else neg + offsets, weight) * factors[2]


import_all("dglwa.objectives.losses")
