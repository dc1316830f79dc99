"""Metrics of ranks and of predicted weights."""

from typing import Any

import numpy as np

from dglwa.errors import InputError

HITS = (1, 3, 5, 10)


Metrics = dict[str, float | None]


def check_positive(g: np.ndarray) -> None:
    if g.min() <= 0:
        raise InputError(
            "WaMR divides by g(w), which is 0 for some triple. Use a static evaluation.activation."
        )


def rank_metrics(ranks: np.ndarray, weights: np.ndarray, g: np.ndarray) -> Metrics:
    """The plain, weight-aware and weighted metrics of some ranks, given w and g(w) for each."""
    return rank_metrics_by(np.zeros(len(ranks), int), ranks, weights, g)[0]


def rank_metrics_by(
    group: np.ndarray, ranks: np.ndarray, weights: np.ndarray, g: np.ndarray
) -> list[Metrics]:
    """The same for each group. They are numbered from 0, with none empty."""
    check_positive(g)
    sizes, largest = np.bincount(group), np.zeros(group.max() + 1)
    np.maximum.at(largest, group, g.astype(float))

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(group, values) / sizes

    g = g / largest[group]  # equal values become exactly 1
    columns: dict[str, np.ndarray] = {}
    for prefix, x in (("", ranks), ("wa_", ranks / (g / mean(g)[group]))):
        columns |= {f"{prefix}mr": mean(x), f"{prefix}mrr": mean(1 / x)}
        # A rank that lands on N exactly must not be lost to rounding.
        columns |= {f"{prefix}hits@{n}": mean(x <= n * (1 + 1e-12)) for n in HITS}
    weights = weights.astype(float)
    mass = mean(weights)
    for name, values in (("wmr", ranks), ("wmrr", 1 / ranks)):
        found = mean(weights * values) / np.where(mass > 0, mass, 1)
        columns[name] = np.where(mass > 0, found, np.array(None))
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def ndcg(query: np.ndarray, ranks: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Each query's nDCG, from the rank and gain of all its known answers; NaN if it has no gain."""
    order = np.lexsort((-gains, query))
    ideal = np.empty(len(query))
    ideal[order] = 1 + np.arange(len(query)) - np.searchsorted(query[order], query[order])
    reached, best = (np.bincount(query, gains / np.log2(1 + r)) for r in (ranks, ideal))
    return np.minimum(1, np.divide(reached, best, out=np.full(len(best), np.nan), where=best > 0))


def interval_metrics(
    predicted: np.ndarray, low: np.ndarray, high: np.ndarray, true: np.ndarray
) -> dict[str, Any]:
    """How often intervals hold the true weight, overall and in each fifth of the predictions."""
    holds = (low.astype(np.float32) <= true) & (true <= high.astype(np.float32))
    band = np.searchsorted(np.quantile(predicted, [0.2, 0.4, 0.6, 0.8]), predicted)
    bands = [float(holds[band == number].mean()) for number in np.unique(band)]
    return {
        "coverage": float(holds.mean()),
        "width": float((high - low).mean()),
        "coverage_by_band": bands,
    }


def weight_metrics(predicted: np.ndarray, true: np.ndarray, strong: float) -> dict[str, float]:
    """The errors of predicted weights, and the F1 of picking out those above `strong`."""
    called, real = (x.astype(np.float32) > np.float32(strong) for x in (predicted, true))
    errors, marked = predicted.astype(float) - true, called.sum() + real.sum()
    return {
        "mse": float(np.square(errors).mean()),
        "mae": float(np.abs(errors).mean()),
        "strong_f1": float(2 * (called & real).sum() / marked) if marked else 0.0,
    }
