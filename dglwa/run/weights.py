"""Which weights a run trains on, and what it tells the user about them."""

from dataclasses import replace
from typing import Any

from dglwa._kernels.switch import kernels_enabled, use_kernels
from dglwa.storage.start import Start
from dglwa.transforms.rule_weights import RuleWeights


def implied_by(source: Any) -> dict[str, Any]:
    """A graph that went through `RuleWeights` has them derived again, from the training split."""
    if (transform := RuleWeights.applied_to(source)) is None:
        return {}
    return {
        "weights": "product" if transform.product else "rules",
        "rules": transform.options.model_dump(exclude_unset=True),
        "data": {"weight_column": "given_weight"},
    }


def with_rule_weights(start: Start) -> Start:
    """If the settings ask for rule-supported weights, alone or times the graph's own."""
    config = start.config
    if config.weights == "given":
        return start
    with use_kernels(config.fused and kernels_enabled()):
        weight = start.rule_base.weights()
    if config.weights == "product":
        weight = weight * start.scaling(start.flat.train)
    return replace(start, rule_weight=weight)


def describe_weights(start: Start) -> str:
    config, weight = start.config, start.flat.train.weight
    scaled, measure = start.scaling.describe(start.flat.schema.relations), config.rules.measure
    return {
        "given": scaled if weight.min() < weight.max() else "The graph's weights are all equal.",
        "rules": f"Training weights come from the graph's rules, by {measure}.",
        "product": f"{scaled} They are multiplied by rule-supported weights ({measure}).",
    }[config.weights]
