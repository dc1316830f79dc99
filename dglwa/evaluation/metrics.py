"""Metrics of ranks and of predicted weights."""

import numpy as np

from dglwa.errors import InputError

HITS = (1, 3, 5, 10)


def relative(g: np.ndarray) -> np.ndarray:
    """g / c, with c the mean. Equal values give exactly 1."""
    if g.max() <= 0:
        raise InputError("Every g(w) is 0. Use a static evaluation.activation.")
    g = g.astype(float) / g.max()
    return g / g.mean()


def rank_metrics(ranks: np.ndarray, weights: np.ndarray, g: np.ndarray) -> dict[str, float | None]:
    """The plain, weight-aware and weighted metrics of some ranks, given w and g(w) for each."""
    if g.min() <= 0:
        raise InputError(
            "WaMR divides by g(w), which is 0 for some triple. Use a static evaluation.activation."
        )
    metrics: dict[str, float | None] = {}
    for prefix, x in (("", ranks), ("wa_", ranks / relative(g))):
        metrics |= {f"{prefix}mr": float(x.mean()), f"{prefix}mrr": float((1 / x).mean())}
        # A rank that lands on N exactly must not be lost to rounding.
        metrics |= {f"{prefix}hits@{n}": float((x <= n * (1 + 1e-12)).mean()) for n in HITS}
    weights = weights.astype(float)
    for name, values in (("wmr", ranks), ("wmrr", 1 / ranks)):
        metrics[name] = float((weights * values).sum() / weights.sum()) if weights.any() else None
    return metrics


def ndcg(query: np.ndarray, ranks: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Each query's nDCG, from the rank and gain of all its known answers; NaN if it has no gain."""
    order = np.lexsort((-gains, query))
    ideal = np.empty(len(query))
    ideal[order] = 1 + np.arange(len(query)) - np.searchsorted(query[order], query[order])
    reached, best = (np.bincount(query, gains / np.log2(1 + r)) for r in (ranks, ideal))
    return np.minimum(1, np.divide(reached, best, out=np.full(len(best), np.nan), where=best > 0))


def weight_metrics(predicted: np.ndarray, true: np.ndarray, strong: float) -> dict[str, float]:
    """The errors of predicted weights, and the F1 of picking out those above `strong`."""
    called, real = (x.astype(np.float32) > np.float32(strong) for x in (predicted, true))
    errors, marked = predicted.astype(float) - true, called.sum() + real.sum()
    return {
        "mse": float(np.square(errors).mean()),
        "mae": float(np.abs(errors).mean()),
        "strong_f1": float(2 * (called & real).sum() / marked) if marked else 0.0,
    }
