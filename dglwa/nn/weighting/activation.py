"""The activation g, which turns a weight into a factor."""

import math
from typing import Literal

import numpy as np

from dglwa.errors import InputError
from dglwa.settings import Settings, setting


class Activation(Settings):
    activation: Literal["linear", "static", "dynamic"] = setting(
        "static", "g(w) is `slope * w`, `base ** w`, or `(base + (epoch + 3) / (epoch + 2)) ** w`."
    )
    base: float = setting(math.e, "The base of a static or dynamic g.", ge=0)
    slope: float = setting(1.0, "The slope of a linear g.", gt=0)

    def g(self, weights: np.ndarray, epoch: int = 1) -> np.ndarray:
        if self.activation == "linear":
            return weights * self.slope
        base = self.base + (epoch + 3) / (epoch + 2) * (self.activation == "dynamic")
        if base == 0:
            raise InputError("A static activation needs a base above 0.")
        largest_exponent = 0.9 * math.log(np.finfo(weights.dtype).max)
        if float(weights.max(initial=0)) * abs(math.log(base)) > largest_exponent:
            raise InputError(
                f"{base:g} ** {weights.max():g} is out of range. Use data.scaling = max or log."
            )
        return np.exp(weights * math.log(base))

    def check(self, weights: np.ndarray) -> None:
        """Refuse a g that ignores these weights, or is 0 for them all."""
        if self.activation == "static" and self.base == 1:
            raise InputError(
                "1 ** w ignores the weights. Choose another base, or --weighting none."
            )
        if self.g(np.array([weights.min(), weights.max()])).max() <= 0:
            raise InputError(
                "g(w) is 0 for every triple, so nothing would be learnt. Use a static activation."
            )

    def formula(self) -> str:
        base = "e" if self.base == math.e else f"{self.base:g}"
        linear = "w" if self.slope == 1 else f"{self.slope:g} * w"
        dynamic = f"({base} + (epoch + 3) / (epoch + 2)) ** w"
        return {"linear": linear, "static": f"{base} ** w", "dynamic": dynamic}[self.activation]
