"""Brings weights to the range that the formulas expect, and back."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scaling:
    """Fitted on training weights alone."""

    method: str  # max, minmax, log or none
    low: float
    high: float

    @classmethod
    def fit(cls, weights: np.ndarray, method: str) -> "Scaling":
        low, high = float(weights.min()), float(weights.max())
        if method == "auto":
            method = "max" if high > 1 else "none"
        if method == "minmax" and low == high:
            method = "max"
        return cls(method if high > 0 else "none", low, high)

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        if self.method == "log":
            return np.log1p(weights) / np.log1p(np.float32(self.high))
        offset, span = self._line
        return (weights - np.float32(offset)) / np.float32(span)

    def bounded(self, weights: np.ndarray) -> np.ndarray:
        """Scaled, and capped so that a held-out count far above training's cannot overflow g."""
        return self(weights.astype(float)).clip(0, max(50.0, self.high * (self.method == "none")))

    def restore(self, scaled: np.ndarray) -> np.ndarray:
        if self.method == "log":
            return np.expm1(scaled * np.log1p(self.high))
        offset, span = self._line
        return scaled * span + offset

    @property
    def _line(self) -> tuple[float, float]:
        return {
            "none": (0.0, 1.0),
            "max": (0.0, self.high),
            "minmax": (self.low, self.high - self.low),
        }[self.method]

    def __str__(self) -> str:
        how = {
            "none": "are used as they are",
            "max": f"are divided by {self.high:g}",
            "minmax": "are stretched to fill 0 to 1",
            "log": f"become log(1 + w) / log(1 + {self.high:g})",
        }
        return f"Training weights, from {self.low:g} to {self.high:g}, {how[self.method]}."
