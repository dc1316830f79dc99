"""Triple classification, plain and weight-aware, from scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dglwa._kernels.search import group_rows
from dglwa.errors import InputError


def _relative(g: np.ndarray) -> np.ndarray:
    """g / c, with c the mean. Equal values give exactly 1."""
    if g.max() <= 0:
        raise InputError("Every g(w) is 0. Use a static evaluation.activation.")
    g = g.astype(float) / g.max()
    return g / g.mean()


@dataclass(frozen=True)
class Scored:
    """The scores of true triples, with g(w) for each, and the sorted scores of false ones."""

    true: np.ndarray
    g: np.ndarray
    false: np.ndarray

    def false_from(self, thresholds: np.ndarray) -> np.ndarray:
        return len(self.false) - np.searchsorted(self.false, thresholds)

    def threshold(self, weighted: bool) -> float:
        """The cut with the best F1 or WaF1, halfway to the next lower score."""
        order = np.argsort(-self.true)
        cuts = self.true[order]
        found = np.cumsum(_relative(self.g)[order] if weighted else np.ones(len(order)))
        cut = cuts[np.argmax(found / (found + self.false_from(cuts) + len(order)))]
        lower = np.append(cuts[cuts < cut][:1], self.false[: np.searchsorted(self.false, cut)][-1:])
        return (float(cut) + float(lower.max())) / 2 if len(lower) else float(cut)

    def areas(self) -> dict[str, float | None]:
        """AUROC, and AUPRC as average precision."""
        if not len(self.true) or not len(self.false):
            return {"auroc": None, "auprc": None}
        true = np.sort(self.true)
        below = np.searchsorted(self.false, true) + np.searchsorted(self.false, true, "right")
        found = len(true) - np.searchsorted(true, true)
        precision = found / (found + self.false_from(true))
        return {
            "auroc": float(below.mean() / 2 / len(self.false)),
            "auprc": float(precision.mean()),
        }

    def counts(self, cut: float, weighted_cut: float) -> np.ndarray:
        """True, false, true found, false accepted; then the last two for WaF1, and the sum of g."""
        accepted = [np.count_nonzero(self.false >= np.float64(c)) for c in (cut, weighted_cut)]
        found = [self.true >= np.float64(c) for c in (cut, weighted_cut)]
        return np.array(
            [
                len(self.true),
                len(self.false),
                found[0].sum(),
                accepted[0],
                self.g[found[1]].sum(),
                accepted[1],
                self.g.sum(),
            ]
        )


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def _metrics(counts: np.ndarray) -> dict[str, Any]:
    true, false, found, accepted, found_g, weighted_accepted, total_g = counts
    weighted_found = true * _ratio(found_g, total_g)  # a true triple counts g(w) / c
    return {
        "positives": int(true),
        "negatives": int(false),
        "accuracy": _ratio(found + false - accepted, true + false),
        "precision": _ratio(found, found + accepted),
        "recall": _ratio(found, true),
        "f1": _ratio(2 * found, found + accepted + true),
        "wa_f1": _ratio(2 * weighted_found, weighted_found + weighted_accepted + true),
    }


def by_relation(
    true: np.ndarray,
    g: np.ndarray,
    relation: np.ndarray,
    false: np.ndarray,
    false_relation: np.ndarray,
) -> dict[int, Scored]:
    trues, falses = (
        {int(r[rows[0]]): rows for rows in group_rows(r)} for r in (relation, false_relation)
    )
    g, none = g / g.max(), np.zeros(0, int)  # equal weights become exactly 1
    return {
        r: Scored(
            true[trues.get(r, none)], g[trues.get(r, none)], np.sort(false[falses.get(r, none)])
        )
        for r in sorted(trues | falses)
    }


def _pooled(parts: dict[int, Scored]) -> Scored:
    true, g, false = (
        np.concatenate([getattr(p, name) for p in parts.values()])
        for name in ("true", "g", "false")
    )
    return Scored(true, g, np.sort(false))


def classify(
    valid: dict[int, Scored], test: dict[int, Scored], names: list[str], per_relation: bool
) -> dict[str, Any]:
    """F1's and WaF1's thresholds each maximise that metric on validation."""

    def cuts(scored: Scored) -> tuple[float, float]:
        return scored.threshold(weighted=False), scored.threshold(weighted=True)

    common = cuts(_pooled(valid))
    own = {
        r: cuts(part)
        for r, part in valid.items()
        if per_relation and len(part.true) and len(part.false)
    }
    counts = {r: part.counts(*own.get(r, common)) for r, part in test.items()}
    relations = {
        names[r]: _metrics(counts[r]) | test[r].areas() | {"threshold": own.get(r, common)[0]}
        for r in test
    }
    overall = _metrics(np.sum(list(counts.values()), 0)) | _pooled(test).areas()
    return overall | {"threshold": common[0], "relations": relations}
