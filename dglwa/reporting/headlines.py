"""The metrics that tables show, with their names."""

from typing import Any

RANK_COLUMNS = {
    "mrr": "MRR",
    "hits@1": "Hits@1",
    "hits@10": "Hits@10",
    "wa_mrr": "WaMRR",
    "wa_hits@10": "WaHits@10",
    "wmrr": "WMRR",
}
CLEAN_COLUMN = "Clean MRR"
_FEWEST_TO_JUDGE = 30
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
    "weight": (
        "Scaled weights",
        {
            "mse": "MSE",
            "mae": "MAE",
            "strong_f1": "strong-fact F1",
            "coverage": "coverage of the 90% intervals",
            "width": "their width",
        },
    ),
    "relation": ("Relations", {"mrr": "MRR", "hits@1": "Hits@1", "hits@3": "Hits@3"}),
    "ndcg": ("nDCG", {"linear": "linear", "exponential": "exponential"}),
}

_SEEN = {"best100": "the best 100", "best1000": "the best 1,000", "first_answers": "first answers"}


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 1000 else f"{value:.1f}" if value > 1 else f"{value:.4f}"


def _cells(found: dict[str, Any]) -> list[str]:
    return [number(found["both"][key]) for key in RANK_COLUMNS]


def ranking_rows(metrics: dict[str, Any]) -> dict[str, list[str]]:
    """For one split: what `predict` serves, then each source alone, with `RANK_COLUMNS` and the MRR
    of the clean triples. All are filtered, on both sides.
    """
    if "both" not in metrics:
        return {}
    alone = metrics.get("baselines") or {"model": metrics}
    rows = {"predictions": metrics.get("blend", metrics)}
    rows |= {name.replace("_", " ") + " alone": found for name, found in alone.items()}
    return {
        name: [*_cells(found), number(found["clean"].get("both", {}).get("mrr"))]
        for name, found in rows.items()
    }


def verdict(metrics: dict[str, Any]) -> str:
    """One sentence on how far to trust the run, from the held-out facts that do not leak."""
    served, baseline = metrics.get("blend"), metrics.get("baselines", {}).get("popularity")
    if not served or not baseline:
        return ""
    if served["clean"]["triples"] >= _FEWEST_TO_JUDGE:
        served, baseline = served["clean"], baseline["clean"]
    count, (own, plain) = served["triples"], (x["both"] for x in (served, baseline))
    if count < _FEWEST_TO_JUDGE:
        return f"Do not rely on these figures: {count} held-out facts are too few to judge by."
    # The deviation of a reciprocal rank is under the root of its mean.
    is_better = own["mrr"] - plain["mrr"] > 2 * (own["mrr"] / count / 2) ** 0.5
    found = f"a missing fact is among the first 10 answers {own['hits@10']:.0%} of the time"
    guess = f"{plain['hits@10']:.0%} for guessing the commonest answers"
    if not is_better:
        return f"Do not trust this run beyond a guess: {found}, against {guess}."
    if own["hits@1"] < 0.5:
        return f"Treat this run's answers as leads to check: {found}, against {guess}."
    return f"This run is a strong guide to what is missing: {found}, against {guess}."


def weights_verdict(metrics: dict[str, Any]) -> str:
    """One sentence on what the weights were worth, from the figures of validation."""
    if not (worth := metrics.get("worth_of_weights")):
        return ""
    found = "the weight-aware score on validation is {with:.3f}, and {without:.3f} without them"
    found = found.format(**worth)
    if (lead := worth["with"] - worth["without"]) <= 2 * worth["error"]:
        return f"The weights make no clear difference to the answers: {found}."
    return f"The weights improve the answers by about {lead / worth['without']:.1%}: {found}."


def other_metrics(metrics: dict[str, Any]) -> dict[str, str]:
    sections = [(title, metrics.get(task, {}), names) for task, (title, names) in _OTHERS.items()]
    sections.append(
        (
            "Scaled weights by UKGE",
            metrics.get("weight", {}).get("objective", {}),
            _OTHERS["weight"][1],
        )
    )
    for name, found in metrics.get("relation", {}).get("baselines", {}).items():
        sections.append((f"Relations by {name} alone", found, _OTHERS["relation"][1]))
    lines = {
        title: ", ".join(
            f"{name} {number(found[key])}" for key, name in names.items() if key in found
        )
        for title, found, names in sections
    }
    served, stated = metrics.get("blend", {}), metrics.get("calibration", {})
    precision = ", ".join(
        f"{served[key]:.1%} of the best {int(key.partition('@')[2]):,}"
        for key in served
        if key.startswith("precision@")
    )
    probabilities = "; ".join(
        f"{100 * stated[key]['stated']:.3g}% of {title} were expected to be true and "
        f"{100 * stated[key]['observed']:.3g}% were"
        for key, title in _SEEN.items()
        if key in stated
    )
    rough = "" if served.get("precision_is_exact") else ", roughly, from a sample of its queries"
    if "precision_is_exact" in served and not precision:
        rough, precision = "", "not measured, since the graph has too many queries to sample"
    lines = {
        f"Precision over the whole graph{rough}": precision,
        "Probabilities": probabilities,
    } | lines
    return {title: line for title, line in lines.items() if line}
