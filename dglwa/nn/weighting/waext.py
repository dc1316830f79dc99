import math
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from dglwa.errors import InputError
from dglwa.nn.losses.base import Loss
from dglwa.nn.weighting.activation import Activation
from dglwa.nn.weighting.base import Weighting
from dglwa.settings import setting


class WaExtOptions(Activation):
    negative_weight: Literal["mean", "1-mean", "own"] | Annotated[float, Field(ge=0)] = setting(
        "own", "WaExt's w': a number, the mean weight, 1 less that, or the positive's own."
    )


class WaExt(Weighting):
    """Multiplies a positive's score by g(w), and its negatives' by g(w') (Kong et al.).

    Around the margin loss that is max(0, margin - g(w) f(pos) + g(w') f(neg)).

    Parameters
    ----------
    loss : Loss
        The paper has `MarginLoss`, and `SoftplusLoss` for ComplEx.
    activation : str
        g(w) is `slope * w` if `linear`, `base ** w` if `static`, and
        `(base + (epoch + 3) / (epoch + 2)) ** w` if `dynamic`, for which call `set_epoch`.
    base, slope : float
        Those of g.
    negative_weight : float or str
        w': a number, `mean`, `1-mean`, or `own` for the positive's weight.
    mean_weight : float
        The mean of the training weights. By default each batch's own mean stands for it.

    Examples
    --------
    >>> loss = dglwa.nn.WaExt(dglwa.nn.MarginLoss(1.0), base=4, negative_weight=0)
    >>> loss(torch.tensor([1.0]), torch.tensor([3.0]), torch.tensor([0.5]))
    tensor(2.)
    """

    def __init__(
        self,
        loss: Loss,
        activation: str = "static",
        base: float = math.e,
        slope: float = 1.0,
        negative_weight: float | str = "own",
        mean_weight: float | None = None,
    ) -> None:
        super().__init__(loss)
        given = {"activation": activation, "base": base, "slope": slope}
        self.activation = WaExtOptions.parse(given | {"negative_weight": negative_weight})
        self.negative_weight, self.mean_weight = self.activation.negative_weight, mean_weight
        if activation == "linear" and self.negative_weight == 0:
            raise _no_gradient()

    def coefficients(self, weight: np.ndarray, epoch: int) -> tuple[Any, Any, Any]:
        g = self.activation.g(weight, epoch)
        if self.negative_weight == "own":
            return g, g, 1
        return g, self.activation.g(self._w_prime(weight), epoch)[0], 1

    def _w_prime(self, weight: np.ndarray) -> np.ndarray:
        w_prime = self.negative_weight
        if isinstance(w_prime, str):
            mean = float(weight.mean()) if self.mean_weight is None else self.mean_weight
            w_prime = mean if w_prime == "mean" else 1 - mean
        return np.array([w_prime], np.float32)

    def check(self, weight: np.ndarray) -> None:
        self.activation.check(weight)
        if self.negative_weight != "own" and self.activation.g(self._w_prime(weight))[0] <= 0:
            raise _no_gradient()

    def describe(self) -> str:
        formula = self.activation.formula()
        return (
            f"WaExt: scores are multiplied by g(w) = {formula}, with w' = {self.negative_weight}."
        )


def _no_gradient() -> InputError:
    return InputError(
        "g(w') is not above 0, so negatives would get no gradient. Change negative_weight or the "
        "activation."
    )


class RW(WaExt):
    """Multiplies a triple's score and its negatives' by its weight (Mai et al. 2018).

    Around the margin loss that is max(0, margin - w (f(pos) - f(neg))). It is WaExt with a linear g
    and w' = w. The paper's weights are those of `RuleWeights`.

    Parameters
    ----------
    loss : Loss
        The paper has `MarginLoss`.
    activation, base, slope
        As in `WaExt`. A static g with a large base sharpens rule weights, which lie close to 1.

    Examples
    --------
    >>> loss = dglwa.nn.RW(dglwa.nn.MarginLoss(2.0))
    >>> loss(torch.tensor([3.0]), torch.tensor([1.0]), torch.tensor([0.5]))
    tensor(1.)
    """

    defaults: ClassVar[dict[str, Any]] = {"weights": "rules"}

    def __init__(
        self, loss: Loss, activation: str = "linear", base: float = math.e, slope: float = 1.0
    ) -> None:
        super().__init__(loss, activation, base, slope, negative_weight="own")

    def describe(self) -> str:
        formula = self.activation.formula()
        return f"RW: a triple's score and its negatives' are multiplied by g(w) = {formula}."
