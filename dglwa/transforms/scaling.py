"""Brings each relation's weights into the range 0 to 1 that the formulas expect, and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dglwa.graph.triples import Triples

LINEAR, LOG, LOGISTIC = 0, 1, 2

_FEWEST_FOR_OUTLIERS = 20  # among fewer weights, none can be called wild
_HEAVY_TAIL = 10  # the top weight over the median
_TINY = np.finfo(np.float32).tiny


@dataclass(frozen=True)
class Scaling:
    """One increasing curve for each relation, fitted on training weights alone.

    With x a weight, the curves are `(x - offset) / span`, `log(1 + x) / span`, and
    `sigmoid((log(x) - offset) / span)`. A result above `ceiling` counts as `ceiling`.
    """

    curve: np.ndarray
    offset: np.ndarray
    span: np.ndarray
    ceiling: float

    @classmethod
    def fit(cls, train: Triples, num_relations: int, method: str = "auto") -> "Scaling":
        curve, offset = np.full(num_relations, LINEAR), np.zeros(num_relations)
        span, largest = np.ones(num_relations), max(1.0, float(train.weight.max()))
        if method == "none" or (method == "auto" and largest == 1):
            return cls(curve, offset, span, largest)
        weights = _SortedWeights(train, num_relations)
        low, high = weights.quantile(0), weights.quantile(1)
        if method == "max":
            span = high
        elif method == "minmax":
            offset = np.where(low < high, low, 0)
            span = high - offset
        elif method == "log":
            curve[:], span = LOG, np.log1p(high)
        else:
            top, median = weights.top(), weights.quantile(0.5)
            is_heavy = top > np.maximum(1, _HEAVY_TAIL * median)
            # The logistic curve's own quartiles lie 2.2 apart.
            spread = (np.log(weights.quantile(0.75)) - np.log(weights.quantile(0.25))) / 2.2
            curve[is_heavy], offset[is_heavy] = LOGISTIC, np.log(median[is_heavy])
            span = np.maximum(1, np.where(is_heavy, spread, top))
        return cls(curve, offset, span, 1.0)

    def __call__(self, triples: Triples) -> np.ndarray:
        """The triples' scaled weights, as 32-bit floats."""
        weight, relation = triples.weight, triples.relation
        scaled = weight
        if self.offset.any() or (self.span != 1).any():
            scaled = (weight - self.offset[relation]) / self.span[relation]
        if self.curve.any():
            from scipy.special import expit

            log, logistic = (self.curve[relation] == curve for curve in (LOG, LOGISTIC))
            scaled = scaled.astype(float)
            scaled[log] = np.log1p(weight[log]) / self.span[relation[log]]
            own = relation[logistic]
            scaled[logistic] = expit((np.log(weight[logistic]) - self.offset[own]) / self.span[own])
        # A positive weight stays positive, however small it is.
        return scaled.clip(_TINY * (scaled > 0), self.ceiling).astype(np.float32)

    def restore(self, scaled: np.ndarray, relation: np.ndarray) -> np.ndarray:
        """Scaled weights of these relations, on the user's own scale."""
        curve, offset, span = (column[relation] for column in (self.curve, self.offset, self.span))
        weight = scaled * span + offset
        log, logistic = curve == LOG, curve == LOGISTIC
        weight[log] = np.expm1(weight[log])
        share = scaled[logistic].astype(float).clip(_TINY, 1 - 1e-7)
        weight[logistic] = np.exp(np.log(share / (1 - share)) * span[logistic] + offset[logistic])
        return weight

    def take(self, relations: np.ndarray) -> "Scaling":
        return Scaling(
            self.curve[relations], self.offset[relations], self.span[relations], self.ceiling
        )

    def describe(self, relations: list[str], most: int = 3) -> str:
        """What happens to the weights, for a notice."""
        changed = np.flatnonzero((self.curve != LINEAR) | (self.offset != 0) | (self.span != 1))
        if not len(changed):
            return "Weights are used as they are."
        parts = [f"{relations[r]} {self._describe_one(r)}" for r in changed[:most]]
        parts += [f"and {len(changed) - most:,} more"] * (len(changed) > most)
        return f"Each relation's weights are brought into 0 to 1: {'; '.join(parts)}."

    def _describe_one(self, relation: int) -> str:
        curve, offset, span = self.curve[relation], self.offset[relation], self.span[relation]
        if curve == LOG:
            return f"becomes log(1 + w) / log(1 + {np.expm1(span):g})"
        if curve == LOGISTIC:
            return f"has a few very large weights, so its median {np.exp(offset):g} becomes 0.5"
        if offset:
            return f"is stretched from {offset:g} to {offset + span:g}"
        return f"is divided by {span:g}"

    def state(self) -> dict[str, Any]:
        """As plain values, for JSON."""
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_state(cls, state: dict[str, Any], num_relations: int) -> "Scaling":
        columns = (np.broadcast_to(state[n], num_relations) for n in ("curve", "offset", "span"))
        curve, offset, span = columns
        return cls(curve, offset, span, float(state["ceiling"]))


class _SortedWeights:
    """Each relation's weights in order. A relation that has none is taken to have the weight 1."""

    def __init__(self, triples: Triples, num_relations: int) -> None:
        self.sizes = np.bincount(triples.relation, minlength=num_relations)
        self.starts = np.cumsum(self.sizes) - self.sizes
        if triples.weight.dtype == np.float32:
            # Positive floats sort as their bits do, and one sort of integers is far quicker.
            keys = triples.relation.astype(np.int64) << 32 | triples.weight.view(np.int32)
            keys.sort()
            self.values = keys.astype(np.int32).view(np.float32)
        else:
            self.values = triples.weight[np.lexsort((triples.weight, triples.relation))]

    def _at(self, place: np.ndarray) -> np.ndarray:
        found = self.values.take(self.starts + place, mode="clip").astype(float)
        return np.where(self.sizes > 0, found, 1)

    def quantile(self, share: float) -> np.ndarray:
        return self._at((share * (self.sizes - 1)).astype(int))

    def top(self) -> np.ndarray:
        """The largest weight that is not wild: at most twice the 99th percentile."""
        fence = np.where(self.sizes < _FEWEST_FOR_OUTLIERS, np.inf, 2 * self.quantile(0.99))
        is_tame = self.values <= fence.repeat(self.sizes)
        tame_before = np.append(0, np.cumsum(is_tame, dtype=np.int32))
        return self._at(tame_before[self.starts + self.sizes] - tame_before[self.starts] - 1)
