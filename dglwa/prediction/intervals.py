"""Split-conformal intervals for predicted weights, which hold within each band of predictions."""

from dataclasses import dataclass

import numpy as np

from dglwa.arrays import Arrays, check_floats, require

COVERAGE = 0.9
_FEWEST, _IN_A_BAND, _MOST_BANDS = 19, 400, 20
_SHARES_BELOW = (0.5, 0.2, 0.8, 0.0, 1.0)  # of the weights that an interval misses
_CLEARLY = 0.9  # an uneven interval must be this much narrower, or noise would choose it


@dataclass(frozen=True)
class Intervals:
    """An interval is the prediction, plus its band's `reach` times the triple's own spread."""

    edges: np.ndarray  # between the bands
    reach: np.ndarray  # (2, bands), down and up

    @classmethod
    def fit(
        cls, predicted: np.ndarray, spread: np.ndarray, true: np.ndarray, bounds: np.ndarray
    ) -> "Intervals | None":
        """From held-out triples, with the `bounds` of each one's weight. None if too few."""
        if len(true) < _FEWEST:
            return None
        bands = int(np.clip(len(true) // _IN_A_BAND, 1, _MOST_BANDS))
        edges: list[float] = []
        for edge in np.quantile(predicted, np.arange(1, bands) / bands):
            inside = (predicted <= edge) & (predicted > (edges[-1] if edges else -np.inf))
            if min(inside.sum(), (predicted > edge).sum()) >= _IN_A_BAND / 2:  # ties fill some
                edges.append(edge)
        band, errors, reach = np.searchsorted(edges, predicted), (true - predicted) / spread, []
        for rows in (band == number for number in range(len(edges) + 1)):
            options = np.array([_reach(np.sort(errors[rows]), share) for share in _SHARES_BELOW])
            ends = (predicted[rows] + options[:, :, None] * spread[rows]).clip(*bounds[:, rows])
            widths = np.diff(ends, axis=1).mean((1, 2))
            widths[0] *= _CLEARLY
            reach.append(options[widths.argmin()])
        return cls(np.array(edges, float), np.array(reach, float).T)

    def around(self, predicted: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """(2, triples): the lower and the upper ends."""
        return np.asarray(
            predicted + self.reach[:, np.searchsorted(self.edges, predicted)] * spread
        )

    def state(self) -> Arrays:
        return vars(self)

    @classmethod
    def from_state(cls, arrays: Arrays) -> "Intervals":
        edges, reach = arrays["edges"], arrays["reach"]
        check_floats("the intervals' bands", edges, edges.size)
        check_floats("the intervals' reach", reach, 2, edges.size + 1)
        require(np.isfinite(reach).all(), "an interval is not finite")
        return cls(edges, reach)


def _reach(errors: np.ndarray, share_below: float) -> tuple[float, float]:
    """Two of the sorted errors, between which a new one falls with the chance `COVERAGE`.

    An interval always holds the prediction itself.
    """
    inside = min(round(COVERAGE * (len(errors) + 1)), len(errors) - 1)
    low = round(share_below * (len(errors) - 1 - inside))
    low = int(np.clip(low, np.searchsorted(errors, 0) - inside, np.searchsorted(errors, 0)))
    low = int(np.clip(low, 0, len(errors) - 1 - inside))
    return min(errors[low], 0), max(errors[low + inside], 0)
