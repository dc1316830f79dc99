"""The report's plain words for the sources of evidence and the metrics."""

_SOURCES = {
    "embedding": "Learned profiles",
    "model": "Learned profiles",
    "popularity": "Guessing the commonest answers",
    "rules": "Rules",
    "paths": "Chains of known facts",
    "resource_allocation": "Shared neighbours",
    "l3": "Walks of three links",
    "similar_anchors": "The answers of similar entities",
    "similar_answers": "Likeness to the known answers",
    "ease": "Answers that go together",
    "words": "Shared words",
    "text": "The meaning of names and texts",
    "node_features": "The entities' numeric columns",
}

METRICS = {
    "MRR": "The mean of 1 / the right answer's place in the list. It is 1 if that is always first, "
    "and 0.1 if it is always tenth. Other answers that are known to be right take no place.",
    "Hits@1, Hits@10": "How often the right answer is first, or among the first 10.",
    "WaMRR, WaHits@10, WMRR": "Forms of those that take each fact's weight into account.",
    "Clean MRR": "The MRR of the test facts that training held neither directly nor reversed.",
    "Precision over the whole graph": "How many of the run's best new facts were among the hidden "
    "ones. The rest may be true as well, and only missing from your data.",
    "Probabilities": "The mean probability that the run stated, beside the share that was true.",
    "Classification": "How well it tells hidden facts from made-up ones. 1 is perfect, and a coin "
    "has an AUROC of 0.5.",
    "Scaled weights": "The error of predicted weights on a scale of 0 to 1, as a mean square "
    "(MSE) and as a mean (MAE). 0 is perfect.",
}


def source(name: str) -> str:
    """A source of the user's own keeps its name."""
    if plain := _SOURCES.get(name.removeprefix("weighted_")):
        return plain + ", by weight" * name.startswith("weighted_")
    return name.replace("_", " ")


def percent(share: float) -> str:
    """It never rounds a doubt up to certainty, or a chance down to none."""
    if 0.99 < share < 1:
        return "over 99%"
    if 0 < share < 0.001:
        return "under 0.1%"
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"


def amount(weight: float) -> str:
    return f"{weight:,.0f}" if 100 <= weight < 1e9 else f"{weight:.3g}"
