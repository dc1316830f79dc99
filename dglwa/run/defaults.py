"""Fills in the settings that the user left out, to suit the scorer, the loss and the graph."""

import math
from typing import Any

import numpy as np
import torch

from dglwa.data.scaling import Scaling
from dglwa.graph.triples import FlatGraph
from dglwa.nn.comparators import L2, Dot, SquaredL2
from dglwa.nn.scorer import SCORERS, Scorer
from dglwa.objectives.loss import LOSSES
from dglwa.run.config import Config

_SMALL = 30_000
_TRIPLES_SEEN = 1_800_000  # by a default run with shared negatives, within the limits on epochs


def with_defaults(asked: Config, graph: FlatGraph) -> Config:
    """Each choice sees those before it, and never overrides the user's."""
    values = asked.model_dump(exclude_unset=True)

    def default(**choices: Any) -> None:
        values.update(choices | values)

    scorer, size = sample_scorer(asked), len(graph.train)
    is_dot = isinstance(scorer.comparator, Dot)
    weights = Scaling.fit(graph.train.weight, asked.data.scaling)(graph.train.weight)
    if "loss" in values:
        default(**LOSSES[asked.loss].defaults)
    default(**scorer.defaults)
    if values.get("weighting") == "rw":
        default(weights="rules", activation="linear")
    default(
        weighting="sample" if weights.min() < weights.max() or asked.weights != "given" else "none"
    )
    default(
        loss="margin"
        if values["weighting"] in ("waext", "rw") or asked.pairing == "all"
        else "softmax"
    )

    many = values["loss"] in ("softmax", "adversarial")
    can_share = asked.sampler == "uniform" and asked.pairing == "own"
    default(shared=asked.negatives == "all" or (many and is_dot and can_share))
    default(negatives=512 if values["shared"] else 32 if many else 1, reciprocal=many)
    if values["shared"]:
        # On a small graph, filtering leaves the held-out answers as the only hard negatives.
        default(filtered=size > _SMALL, popular=0.5 * (values["loss"] == "softmax"))
    if many and is_dot and not asked.encoder:
        default(optimizer="adagrad", init_scale=1e-3, penalty="n3")
        if values["optimizer"] == "adagrad":
            default(learning_rate=0.07)
        # A weighted loss is larger by the mean of g, and the penalty keeps in step.
        scale = float(asked.g(weights).mean()) if values["weighting"] == "sample" else 1
        strength = scale * np.clip(0.03 * (10_000 / size) ** 0.55, 0.006, 0.03)
        default(penalty_weight=float(f"{strength:.2g}") * (values["penalty"] != "none"))
    elif asked.encoder or many:
        default(init_scale=0.1 if asked.encoder else 0.01)
        if isinstance(scorer.comparator, L2 | SquaredL2) and not asked.encoder:
            default(optimizer="adagrad")
    elif not scorer.is_complex:
        default(constraint="unit")
    if values.get("penalty", "none") != "none":
        default(penalty_weight=0.01)
    if values.get("penalty") in ("n3", "l2", "norm"):
        default(relation_penalty=values["penalty"])
    if values.get("relation_penalty", "none") != "none":
        default(relation_penalty_weight=values.get("penalty_weight") or 0.01)

    examples = size * (2 if values["shared"] else 1)
    full_graph = asked.encoder and not asked.fanout
    default(
        batch_size=int(
            np.clip(examples // 32, 256, 8192)
            if full_graph
            else np.clip(examples // 8, 32, 2048 if values["shared"] and size > _SMALL else 1024)
        )
    )
    default(optimizer="adam")
    rates = {
        "adagrad": 0.1,
        "adam": 0.01 if asked.encoder else 0.002 if many else 0.005,
        "sgd": 0.01 * values["batch_size"],
    }
    default(
        learning_rate=0.5
        if asked.encoder and values["optimizer"] == "sgd"
        else rates[values["optimizer"]]
    )

    # Validation should take about a seventh of the time.
    k = (
        graph.schema.num_entities
        if values["negatives"] == "all"
        else min(values["negatives"], graph.schema.num_entities)
    )
    epoch_cost = examples * (3 * k + 300 if values["shared"] and is_dot else 20 * k + 100)
    validation_cost = (
        2 * min(asked.evaluation.monitor, len(graph.valid)) * (graph.schema.num_entities + 500)
    )
    default(
        validate_every=int(
            np.clip(math.ceil(6 * validation_cost / epoch_cost), 1, 5 if many else 25)
        )
    )
    default(
        epochs=int(
            np.clip(_TRIPLES_SEEN / size, 5, 100)
            if many
            else np.clip(20 * _TRIPLES_SEEN / size, 20, 500)
        )
    )
    return Config.parse(values)


def sample_scorer(config: Config) -> Scorer:
    """A small instance, to learn what kind of scorer the settings name."""
    with torch.random.fork_rng([]):
        return SCORERS.build(config.model, 1, min(config.dim, 512), **config.model_options)
