"""From a score to the chance that a new triple is a fact."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dglwa.arrays import Arrays, check_floats, require
from dglwa.prediction.population import Population

_FIRST_BIN, _GROWTH = 30, 1.7  # the top of the order gets the narrowest bins
_FEWEST_TRUE, _FEWEST_SAMPLED = 30, 3  # rows, in a bin
_SUREST = 0.995


@dataclass(frozen=True)
class Lack:
    """How many facts a graph lacks, as a multiple of those in validation.

    `beside_validation` says that validation's own facts are known, and so no longer candidates.
    """

    times: float = 1.0
    beside_validation: bool = True


@dataclass(frozen=True)
class Calibrator:
    curve: np.ndarray  # (2, knots): scores, and the log-odds that a candidate is in validation
    facts: float  # in validation
    share: float  # of all candidates, that those make up

    @classmethod
    def fit(cls, valid: Population, facts: int) -> "Calibrator | None":
        """None if the candidates are all true or all false."""
        from sklearn.isotonic import isotonic_regression

        if valid.is_true.all() or not valid.is_true.any():
            return None
        scores, tie = np.unique(-valid.score, return_inverse=True)
        of_tie = np.bincount(tie, valid.weight)
        first_bin = max(_FIRST_BIN, _FEWEST_SAMPLED * valid.grain)
        level = np.log1p((of_tie.cumsum() - of_tie) * (_GROWTH - 1) / first_bin) // np.log(_GROWTH)
        of_row = np.unique(level, return_inverse=True)[1][tie]
        of_row = _merged(*(np.bincount(of_row, valid.weight * x) for x in (1, valid.is_true)))[
            of_row
        ]
        mass, true = (np.bincount(of_row, valid.weight * x) for x in (1, valid.is_true))
        centres = np.bincount(of_row, valid.weight * scores[tie]) / mass
        # Half an imagined triple of each kind keeps a pure bin from meaning certainty.
        shares = (true + 0.5) / (mass + 1)
        shares = isotonic_regression(shares, sample_weight=mass, increasing=False)
        curve = np.stack([-centres, np.log(shares / (1 - shares))])[:, ::-1]
        return cls(curve.copy(), facts, valid.share_true(valid.weight))

    def probability(self, scores: np.ndarray, lack: Lack, share: float | None = None) -> np.ndarray:
        """With a `share`, the odds are moved to where that share of all candidates is true."""
        odds = np.exp(np.interp(scores, *self.curve))
        chance = (lack.times * odds / (1 if lack.beside_validation else 1 + odds)).clip(max=_SUREST)
        if share is None:
            return np.asarray(chance)
        usual = min(lack.times * self.share, _SUREST)
        odds = chance / (1 - chance) * share / (1 - share) * (1 - usual) / usual
        return np.asarray(odds / (1 + odds))

    def share_of(self, missing: float) -> float:
        """Of all candidates, if the graph lacks so many facts."""
        return min(missing / self.facts * self.share, _SUREST)

    def reliability(self, held: Population, lack: Lack, share: float | None) -> dict[str, Any]:
        """What was stated beside what came true: for the candidates that users see, and for all."""
        stated = self.probability(held.score, lack)
        seen = {f"best{count}": rows for count, rows in held.bests().items()}
        seen["first_answers"] = held.weight * held.is_first
        found: dict[str, Any] = {
            name: {"stated": float(x @ stated / x.sum()), "observed": held.share_true(x)}
            for name, x in seen.items()
            if x.any()
        }
        overall, balanced = (
            _binned(held, self.probability(held.score, lack, x), x) for x in (share, 0.5)
        )
        return found | overall | {"balanced": balanced}

    def state(self) -> Arrays:
        return {"curve": self.curve, "validation": np.array([self.facts, self.share])}

    @classmethod
    def from_state(cls, arrays: Arrays) -> "Calibrator":
        curve = arrays["curve"]
        check_floats("a calibration curve", curve, 2, max(1, curve.shape[-1]))
        check_floats("a calibration's counts", arrays["validation"], 2)
        facts, share = arrays["validation"].tolist()
        is_sound = facts > 0 and 0 < share < 1 and np.isfinite(curve).all()
        require(is_sound, "a calibration is out of range")
        return cls(curve, facts, share)


def _merged(mass: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Joins bins until each is large enough to judge, or noise would make the top too sure.

    That is when it holds enough true triples, or would at the rate of the bin before.
    """
    merged, enough = np.zeros(len(true), int), min(_FEWEST_TRUE, true.sum() / 4)
    size = held = rate = 0.0
    for i in range(1, len(true)):
        size, held, merged[i] = size + mass[i - 1], held + true[i - 1], merged[i - 1]
        if max(held, rate * size) >= enough:
            size, held, rate, merged[i] = 0, 0, (held + 0.5) / size, merged[i] + 1
    return merged


def _binned(
    held: Population, stated: np.ndarray, share: float | None, bins: int = 10
) -> dict[str, Any]:
    """Expected calibration error, with the true triples weighted to make up any `share`."""
    own = held.share_true(held.weight)
    share = own if share is None or not 0 < own < 1 else share
    weight = held.weight / held.weight.sum()
    if share != own:
        weight *= np.where(held.is_true, share / own, (1 - share) / (1 - own))
    place = np.minimum((stated * bins).astype(int), bins - 1)
    mass, said, true = (np.bincount(place, weight * x, bins) for x in (1, stated, held.is_true))
    points = [
        {"stated": said[i] / mass[i], "observed": true[i] / mass[i], "mass": mass[i]}
        for i in np.flatnonzero(mass)
    ]
    return {"share": share, "error": float(np.abs(said - true).sum()), "bins": points}
