"""The metrics that tables show, with their names."""

from typing import Any

RANK_COLUMNS = {
    "mrr": "MRR",
    "hits@1": "Hits@1",
    "hits@10": "Hits@10",
    "mr": "MR",
    "wa_mrr": "WaMRR",
    "wa_hits@10": "WaHits@10",
    "wa_mr": "WaMR",
    "wmrr": "WMRR",
}
_OTHERS = {
    "tc": (
        "Classification",
        {
            "f1": "F1",
            "wa_f1": "WaF1",
            "precision": "precision",
            "recall": "recall",
            "accuracy": "accuracy",
            "auroc": "AUROC",
            "auprc": "AUPRC",
        },
    ),
    "weight": ("Scaled weights", {"mse": "MSE", "mae": "MAE", "strong_f1": "strong-fact F1"}),
    "ndcg": ("nDCG", {"linear": "linear", "exponential": "exponential"}),
    "calibration": ("Calibration", {"error": "error", "share": "at a true share of"}),
}


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 1000 else f"{value:.1f}" if value > 1 else f"{value:.4f}"


def ranking_rows(metrics: dict[str, Any]) -> dict[str, list[str]]:
    """For one split: filtered figures on both sides, unless the row says otherwise."""
    blend = metrics.get("blend", {})
    rows = {
        "both": metrics.get("both"),
        "head": metrics.get("head"),
        "tail": metrics.get("tail"),
        "raw": metrics.get("raw", {}).get("both"),
        "clean": metrics.get("clean", {}).get("both"),
        "+rules": blend.get("both"),
        "+rules clean": blend.get("clean", {}).get("both"),
    }
    return {name: [number(row[key]) for key in RANK_COLUMNS] for name, row in rows.items() if row}


def other_metrics(metrics: dict[str, Any]) -> dict[str, str]:
    sections = [(title, metrics.get(task, {}), names) for task, (title, names) in _OTHERS.items()]
    sections.append(
        (
            "Scaled weights by UKGE",
            metrics.get("weight", {}).get("objective", {}),
            _OTHERS["weight"][1],
        )
    )
    lines = {
        title: ", ".join(
            f"{name} {number(found[key])}" for key, name in names.items() if key in found
        )
        for title, found, names in sections
    }
    return {title: line for title, line in lines.items() if line}
