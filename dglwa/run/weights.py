"""Which weights a run trains on, and what it tells the user about them."""

from dataclasses import replace
from typing import Any

import numpy as np

from dglwa._kernels.switch import kernels_enabled, use_kernels
from dglwa.graph.restatements import universal_loops
from dglwa.graph.triples import FlatGraph, Triples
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
        weight = start.rule_base.weights
    if config.weights == "product":
        weight = weight * start.scaling(start.flat.train)
    return replace(start, rule_weight=weight)


def training_graph(start: Start) -> FlatGraph:
    """The graph with the weights that the loss gets: scaled, rule-supported, or their product."""
    train = start.flat.train
    weight = start.scaling(train) if start.rule_weight is None else start.rule_weight
    train, is_idle = replace(train, weight=weight), _idle_loops(start.flat)
    return replace(start.flat, train=train[~is_idle] if is_idle.any() else train)


def _idle_loops(flat: FlatGraph) -> np.ndarray:
    """Loops that every entity has, and that no held-out triple asks for.

    Learning them costs a model much of what it could learn about their relation's other triples.
    """
    train, held_out = flat.train, Triples.join([flat.valid, flat.test])
    is_idle = universal_loops(flat.schema, train)
    if is_idle.any():
        is_idle &= ~np.isin(train.relation, held_out.relation[held_out.head == held_out.tail])
        is_idle &= np.isin(train.relation, train.relation[~is_idle])
    return is_idle


def describe_weights(start: Start) -> str:
    config, weight = start.config, start.flat.train.weight
    scaled = start.scaling.describe(start.flat.schema.relations)
    measure = config.rules.measure
    return {
        "given": scaled if weight.min() < weight.max() else "The graph's weights are all equal.",
        "rules": f"Training weights come from the graph's rules, by {measure}.",
        "product": f"{scaled} They are multiplied by rule-supported weights ({measure}).",
    }[config.weights]
