"""Judges from validation how much to hide with a training fact, so that it resembles a new one."""

import numpy as np

from dglwa._kernels.paths.view import EDGE, PAIR, RESTATEMENTS
from dglwa._kernels.search import locate
from dglwa.graph.restatements import Restatements, ordered_ends
from dglwa.graph.triples import Triples

HIDINGS = {"edge": EDGE, "restatements": RESTATEMENTS, "pair": PAIR}
_FEWEST_EXPECTED = 5  # below this, finding none says nothing about the split


def choose_hiding(restatements: Restatements, train: Triples, valid: Triples) -> str:
    """A kind of edge is hidden if validation facts have it under half as often as training facts.

    With too little to judge by, it is `restatements`, which is how `SplitEdges` holds facts out.
    """
    splits, count = (train, valid), restatements.schema.num_entities
    facts = [restatements.keys(part) for part in splits]
    pairs = [_unordered_pairs(part, count) for part in splits]
    same_fact, same_pair = _company(*facts), _company(*pairs)

    found, expected = _found_and_expected(train, valid, *(n > 0 for n in same_fact))
    if expected >= _FEWEST_EXPECTED and found >= expected / 2:
        return "edge"
    has_other_fact = (pair > fact for pair, fact in zip(same_pair, same_fact, strict=True))
    found, expected = _found_and_expected(train, valid, *has_other_fact)
    return "pair" if expected >= _FEWEST_EXPECTED and found < expected / 2 else "restatements"


def _unordered_pairs(triples: Triples, count: int) -> np.ndarray:
    low, high = ordered_ends(triples)
    return low.astype(np.int64) * count + high


def _company(train: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each key of the two splits: how many other training triples have it."""
    ordered = np.sort(train)
    repeated, others = np.unique(ordered[1:][ordered[1:] == ordered[:-1]], return_counts=True)
    of_train = np.append(others, 0).astype(np.int32)[locate(repeated, train)]
    return of_train, np.searchsorted(ordered, valid, "right") - np.searchsorted(ordered, valid)


def _found_and_expected(
    train: Triples, valid: Triples, in_train: np.ndarray, in_valid: np.ndarray
) -> tuple[int, float]:
    """How many validation triples are flagged, and how many would be at their relation's rate."""
    count = 1 + max(train.relation.max(), valid.relation.max(initial=0))
    sizes = np.bincount(train.relation, minlength=count)
    rates = np.bincount(train.relation, in_train, count) / sizes.clip(min=1)
    return int(in_valid.sum()), float(rates[valid.relation].sum())
