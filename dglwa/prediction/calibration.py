"""From a score to a probability, at any stated share of true triples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dglwa.arrays import Arrays, check_floats
from dglwa.graph.triples import FlatGraph, Triples
from dglwa.prediction.ensemble import Ensemble
from dglwa.sampling.negative_graph import corrupt, split_seed

_BINS = 40
_MOST_PAIRS = 4_000_000  # a sample serves as well

# By side, a row for each query: the true answer's score, then those of its false answers.
ScoredAnswers = dict[str, np.ndarray]


@dataclass(frozen=True)
class Calibrator:
    """A curve for the answers to tail queries, and one for the answers to head queries."""

    tail: np.ndarray
    head: np.ndarray

    @classmethod
    def fit(cls, scored: ScoredAnswers) -> "Calibrator":
        return cls(**{side: fit_curve(x[:, 0], x[:, 1:].ravel()) for side, x in scored.items()})

    def probability(self, scores: np.ndarray, asks_head: Any, share: float) -> np.ndarray:
        head, tail = (probability(curve, scores, share) for curve in (self.head, self.tail))
        return np.where(asks_head, head, tail)

    def reliability(self, scored: ScoredAnswers, share: float) -> dict[str, Any]:
        parts = [probability(getattr(self, side), x, share) for side, x in scored.items()]
        stated = np.concatenate(parts)
        return reliability(stated[:, 0], stated[:, 1:].ravel(), share)

    def state(self) -> Arrays:
        return {"tail": self.tail, "head": self.head}

    @classmethod
    def from_state(cls, arrays: Arrays) -> "Calibrator":
        for curve in (arrays["tail"], arrays["head"]):
            check_floats("a calibration curve", curve, 2, max(1, curve.shape[-1]))
        return cls(arrays["tail"], arrays["head"])


def score_with_false_answers(
    ensemble: Ensemble, flat: FlatGraph, triples: Triples, split: str, k: int, seed: int
) -> tuple[ScoredAnswers, ScoredAnswers]:
    """By the model alone, and with its bonus. Both are empty if no query has a false answer."""
    triples = triples.sample(_MOST_PAIRS // (2 * k), seed)
    rows, false = corrupt(flat.schema, triples, flat.everything(), k, split_seed(seed, split))
    if not len(rows):
        return {}, {}
    anchor, directed, answer = (column[rows] for column in triples.queries(flat.schema))
    scores, added = ensemble.score_rows(anchor, directed, np.column_stack([answer, false]))
    is_tail = rows < len(triples)
    # A side with no false answers at all borrows the other's.
    sides = {
        "tail": is_tail if is_tail.any() else ~is_tail,
        "head": is_tail if is_tail.all() else ~is_tail,
    }
    alone, together = (
        {side: x[own] for side, own in sides.items()} for x in (scores, scores + added)
    )
    return alone, together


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
