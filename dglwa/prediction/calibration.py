"""From a score to a probability, at any stated share of true triples."""

from typing import Any

import numpy as np

_BINS = 40


def fit_curve(true: np.ndarray, false: np.ndarray) -> np.ndarray:
    """(2, knots): scores, and the log of how much likelier each is for a true triple than a false.

    That ratio does not depend on the share of true triples, so one curve serves every share.
    """
    from sklearn.isotonic import isotonic_regression

    count = int(np.clip(len(true) // 20, 2, _BINS))
    # The rare high-scoring false triples decide the top of the curve, so bins narrow towards them.
    tail = 1 - np.geomspace(0.9, min(0.5, 10 / len(false)), count // 2)
    true, false = np.sort(true), np.sort(false)
    edges = np.append(
        true[np.arange(1, count) * len(true) // count], false[(tail * len(false)).astype(int)]
    )
    bounds = [
        np.concatenate([[0], np.searchsorted(x, np.unique(edges)), [len(x)]]) for x in (true, false)
    ]
    sizes = np.diff(bounds)
    sums = np.diff(
        [
            np.append(0, np.cumsum(x, dtype=float))[b]
            for x, b in zip((true, false), bounds, strict=True)
        ]
    )
    sizes, sums = sizes[:, sizes.any(0)], sums[:, sizes.any(0)]
    # Half an imagined triple on each side keeps an empty bin from meaning certainty.
    ratio = np.log((sizes[0] + 0.5) / len(true)) - np.log((sizes[1] + 0.5) / len(false))
    shares = sizes / [[len(true)], [len(false)]]
    centres = (sums / np.maximum(sizes, 1) * shares).sum(0) / shares.sum(0)
    return np.stack(
        [centres, isotonic_regression(ratio, sample_weight=1 / (1 / (sizes + 0.5)).sum(0))]
    )


def probability(curve: np.ndarray, scores: np.ndarray, share: float) -> np.ndarray:
    odds = np.exp(np.interp(scores, *curve)) * share / (1 - share)
    return odds / (1 + odds)


def reliability(
    true: np.ndarray, false: np.ndarray, share: float, bins: int = 10
) -> dict[str, Any]:
    """Expected calibration error, with the true triples weighted to make up `share`."""
    masses, stated = [], np.zeros(bins)
    for values, total in ((true, share), (false, 1 - share)):
        place = np.minimum((values * bins).astype(int), bins - 1)
        masses.append(np.bincount(place, minlength=bins) * total / len(values))
        stated += np.bincount(place, values, bins) * total / len(values)
    mass = masses[0] + masses[1]
    points = [
        {"stated": stated[i] / mass[i], "observed": masses[0][i] / mass[i], "mass": mass[i]}
        for i in np.flatnonzero(mass)
    ]
    return {"share": share, "error": float(np.abs(stated - masses[0]).sum()), "bins": points}
