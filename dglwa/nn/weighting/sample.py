import math
from typing import Any

import numpy as np

from dglwa.nn.losses.base import Loss
from dglwa.nn.weighting.activation import Activation
from dglwa.nn.weighting.base import Weighting


class SampleWeight(Weighting, name="sample"):
    """Multiplies each triple's loss by g(w). It is what `fit` does by default.

    Parameters
    ----------
    loss : Loss
        Any loss.
    activation : str
        g(w) is `slope * w` if `linear`, `base ** w` if `static`, and
        `(base + (epoch + 3) / (epoch + 2)) ** w` if `dynamic`, for which call `set_epoch`.
    base, slope : float
        Those of g.

    Examples
    --------
    >>> loss = dglwa.nn.SampleWeight(dglwa.nn.SoftmaxLoss(), base=1.5)
    """

    def __init__(
        self, loss: Loss, activation: str = "static", base: float = math.e, slope: float = 1.0
    ) -> None:
        super().__init__(loss)
        self.activation = Activation.parse({"activation": activation, "base": base, "slope": slope})

    def coefficients(self, weight: np.ndarray, epoch: int) -> tuple[Any, Any, Any]:
        return 1, 1, self.activation.g(weight, epoch)

    def check(self, weight: np.ndarray) -> None:
        self.activation.check(weight)

    def describe(self) -> str:
        return f"Each triple's loss is multiplied by g(w) = {self.activation.formula()}."
