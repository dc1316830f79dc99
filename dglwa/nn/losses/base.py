"""The base of every loss."""

from typing import Any, ClassVar, Literal

from torch import Tensor, nn

from dglwa.registry import Registry
from dglwa.settings import Settings, setting

LOSSES: Registry["Loss"] = Registry("loss")


class LossOptions(Settings):
    margin: float = setting(1.0, "Of the margin and adversarial losses.", ge=0)
    pairing: Literal["own", "all"] = setting(
        "own",
        "The margin loss compares a positive with its own negatives, or with all in the batch.",
    )
    temperature: float = setting(
        1.0, "How sharply the adversarial loss favours hard negatives.", gt=0
    )
    shift: float = setting(
        0.0,
        "Added to each score, for the softplus loss or FocusE, since a distance is never above 0.",
    )
    sigmoid: bool = setting(False, "Train on the sigmoid of the score, as HolE-RW does.")
    slack_penalty: float = setting(
        0.4, "The tolerant loss's price for letting an estimate stray from its weight.", gt=0
    )


class Loss(nn.Module):
    """Gives each example's loss from its scores. Any parameters of a subclass are trained too.

    A weighting scheme, such as `WaExt` or `Unweighted`, wraps a loss. It takes scores as a model
    gives them, and returns the batch's mean. Defining a subclass registers it for `fit`.

    Parameters
    ----------
    options : LossOptions
        What `self.options` holds. `fit` gives the run's settings.
    settings
        Or any of `margin`, `pairing`, `temperature`, `shift`, `sigmoid` and `slack_penalty`.

    Examples
    --------
    >>> class SquaredMargin(dglwa.Loss):
    ...     def forward(self, pos, neg, weight):
    ...         return (self.options.margin - pos[:, None] + neg).relu().square().mean(1)
    >>> loss = dglwa.nn.SampleWeight(SquaredMargin(margin=2))
    """

    kernel: ClassVar[type | None] = None
    fits_weights: ClassVar[bool] = False  # whether the weights are its targets
    defaults: ClassVar[dict[str, Any]] = {}  # training settings that suit this loss
    distance_defaults: ClassVar[dict[str, Any]] = {}  # more, for a distance and many negatives
    penalty_scale: ClassVar[float] = 1.0  # multiplies the default strength of N3

    def __init_subclass__(cls, name: str | None = None) -> None:
        super().__init_subclass__()
        LOSSES.add(cls, name)
        cls.kernel = vars(cls).get("kernel")

    def __init__(self, options: LossOptions | None = None, **settings: Any) -> None:
        super().__init__()
        self.options = options or LossOptions.parse(settings)

    @classmethod
    def from_options(cls, options: LossOptions) -> "Loss":
        """How `fit` makes one."""
        return cls(options)

    def forward(self, pos: Tensor, neg: Tensor, weight: Tensor) -> Tensor:
        """From (n,), (n, k) and (n,) to (n,). A negative that must not count scores -1e30."""
        raise NotImplementedError
