"""The base of every loss, and the settings of the objective."""

from typing import Any, ClassVar, Literal

from torch import Tensor, nn

from dglwa.kernels import losses as fused
from dglwa.objectives.weighting import Weighting
from dglwa.registry import Registry, import_all
from dglwa.settings import setting

LOSSES: Registry["Loss"] = Registry("loss")


class Objective(Weighting):
    loss: str = setting(
        "softmax", "margin, softplus, softmax, adversarial, logistic or rectified (UKGE's two)."
    )
    margin: float = setting(1.0, "Of the margin and adversarial losses.", ge=0)
    pairing: Literal["own", "all"] = setting(
        "own",
        "The margin loss compares a positive with its own negatives, or with all in the batch.",
    )
    temperature: float = setting(
        1.0, "How sharply the adversarial loss favours hard negatives.", gt=0
    )
    sigmoid: bool = setting(False, "Train on the sigmoid of the score, as HolE-RW does.")
    penalty: Literal["none", "n3", "l2", "norm", "length"] = setting("none", "On entities.")
    penalty_weight: float = setting(0.0, "Its strength.", ge=0)
    relation_penalty: Literal["none", "n3", "l2", "norm", "orthogonal"] = setting(
        "none", "By default as `penalty`."
    )
    relation_penalty_weight: float = setting(0.0, "By default as `penalty_weight`.", ge=0)
    constraint: Literal["none", "unit", "ball"] = setting(
        "none", "After each step, entities get unit length, or at most that."
    )
    relation_constraint: Literal["none", "unit", "ball", "normal"] = setting(
        "none", "Likewise; `normal` is for TransH's normals."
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
    distance_defaults: ClassVar[dict[str, Any]] = {}  # more, for a distance and many negatives
    penalty_scale: ClassVar[float] = 1.0  # multiplies the default strength of N3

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
