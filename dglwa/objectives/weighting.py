"""Reduces every weighting scheme to three factors for each example."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from dglwa.errors import InputError
from dglwa.kernels.losses import Coefficients
from dglwa.objectives.activation import Activation
from dglwa.settings import setting


class Weighting(Activation):
    weighting: Literal["none", "sample", "waext", "rw", "focuse"] = setting(
        "sample", "How weights enter the loss. `none` if the graph has none."
    )
    negative_weight: Literal["mean", "1-mean", "own"] | Annotated[float, Field(ge=0)] = setting(
        "own", "WaExt's w': a number, the mean weight, 1 less that, or the positive's own."
    )
    beta: float = setting(0.0, "FocusE's beta, 0.8; or where its fall ends, 0.", ge=0, le=1)
    beta_epochs: int = setting(0, "The epochs over which beta falls from 1.", ge=0)
    shift: float = setting(
        0.0, "Added inside FocusE's softplus. With FocusE, 9.21: AmpliGraph's ln 9999."
    )

    def coefficients(self, weights: np.ndarray, mean: float, epoch: int) -> Coefficients:
        """For scaled `weights`, given the training set's mean."""
        ones = np.ones_like(weights)
        if self.weighting == "none":
            return Coefficients(ones, ones, ones)
        if self.weighting == "focuse":
            fallen = min(1, (epoch - 1) / self.beta_epochs) if self.beta_epochs else 1
            beta = 1 - fallen * (1 - self.beta)
            return Coefficients(
                beta + (1 - weights) * (1 - beta), beta + weights * (1 - beta), ones
            )
        g = self.g(weights, epoch)
        if self.weighting == "sample":
            return Coefficients(ones, ones, g)
        if self.negative_weight == "own":
            return Coefficients(g, g, ones)
        return Coefficients(
            g, ones * self.g(np.array([self._w_prime(mean)], np.float32), epoch), ones
        )

    def _w_prime(self, mean: float) -> float:
        named = {"mean": mean, "1-mean": 1 - mean}
        return (
            named[self.negative_weight]
            if isinstance(self.negative_weight, str)
            else self.negative_weight
        )

    def check_weights(self, weights: np.ndarray) -> None:
        """Refuse settings that would ignore these weights, or learn nothing from them."""
        uses_g = self.weighting in ("sample", "waext", "rw")
        if uses_g and self.activation == "static" and self.base == 1:
            raise InputError(
                "1 ** w ignores the weights. Choose another base, or --weighting none."
            )
        if self.weighting == "focuse" and self.beta == 1:
            raise InputError(
                "FocusE with beta = 1 ignores the weights. Lower beta, or use --weighting none."
            )
        if self.weighting == "focuse" and weights.max() > 1:
            raise InputError(f"FocusE needs weights up to 1, and these reach {weights.max():g}.")
        if self.weighting == "rw" and self.negative_weight != "own":
            raise InputError(
                "RW gives negatives the positive's own weight. For another, use --weighting waext."
            )
        extremes = np.array([weights.min(), weights.max()])
        factors = self.coefficients(extremes, float(weights.mean()), epoch=1 + self.beta_epochs)
        if factors.negative.max() <= 0:
            raise InputError(
                "g(w') is not above 0, so negatives would get no gradient. Change negative_weight "
                "or the activation."
            )
        if factors.loss.max() <= 0:
            raise InputError(
                "g(w) is 0 for every triple, so nothing would be learnt. Use a static activation."
            )

    def describe_weighting(self) -> str:
        return {
            "none": "Weights do not scale the loss.",
            "sample": f"Each triple's loss is multiplied by g(w) = {self.formula()}.",
            "waext": (
                f"WaExt: scores are multiplied by g(w) = {self.formula()}, with w' = "
                f"{self.negative_weight}."
            ),
            "rw": (
                "RW: a triple's score and its negatives' are multiplied by g(w) = "
                f"{self.formula()}."
            ),
            "focuse": f"FocusE, with beta = {self.beta:g}"
            + (
                f" after falling from 1 over {self.beta_epochs} epochs."
                if self.beta_epochs
                else "."
            ),
        }[self.weighting]
