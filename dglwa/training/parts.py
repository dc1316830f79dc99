"""Builds the parts that training joins, from its settings."""

import numpy as np
import torch
from torch import nn

from dglwa.errors import InputError
from dglwa.graph.schema import Schema
from dglwa.graph.triples import FlatGraph
from dglwa.nn.encoders.base import ENCODERS
from dglwa.nn.losses.base import LOSSES, Loss
from dglwa.nn.scorers.base import SCORERS, Scorer
from dglwa.nn.weighting.base import SCHEME_SETTINGS, WEIGHTINGS, Weighting
from dglwa.sampling.dealer import Dealer
from dglwa.sampling.samplers import Bernoulli, NegativeSampler, Shared, Uniform
from dglwa.sampling.walk_dealer import WalkDealer
from dglwa.sampling.walks import WalkSampler
from dglwa.training.options import TrainingOptions


def resolve_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (index or "0").isdigit()):
        raise InputError(f"Unknown device {name!r}. Choose auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"Torch finds no GPU for device {name!r}. Use --device cpu.")
    return (
        torch.device("cuda", torch.cuda.current_device()) if name == "cuda" else torch.device(name)
    )


def build_scorer(schema: Schema, options: TrainingOptions) -> Scorer:
    rows = schema.num_relations * (2 if options.reciprocal else 1)
    return SCORERS.build(options.model, rows, options.dim, **options.model_options)


def build_loss(options: TrainingOptions) -> Loss:
    return LOSSES[options.loss].from_options(options)


def build_weighting(loss: Loss, options: TrainingOptions, weight: np.ndarray) -> Weighting:
    """`weight` holds the training weights, on which the scheme is tried before any step."""
    offered = {name: getattr(options, name) for name in SCHEME_SETTINGS}
    offered["mean_weight"] = float(weight.mean(dtype=float))
    wanted = WEIGHTINGS[options.weighting].parameter_defaults()
    settings = {name: value for name, value in offered.items() if name in wanted}
    weighting = WEIGHTINGS.build(options.weighting, loss, **settings | options.weighting_options)
    weighting.check(weight)
    some = np.append(weight[:: 1 + len(weight) // 1000], [weight.min(), weight.max()])
    tried = weighting.coefficient_arrays(some, epoch=1)
    if not np.isfinite(tried).all() or tried.loss.min() < 0:
        raise InputError(
            f"The weighting {options.weighting} must give finite factors, and none below 0 for the "
            f"loss, for all weights from {weight.min():g} to {weight.max():g}."
        )
    return weighting


def build_sampler(options: TrainingOptions) -> NegativeSampler:
    if options.shared:
        return Shared(options.negatives, options.filtered, options.nearby, options.popular)
    kind = Bernoulli if options.sampler == "bernoulli" else Uniform
    return kind(int(options.negatives), options.filtered, options.nearby)


def build_dealer(graph: FlatGraph, options: TrainingOptions, share: tuple[int, int]) -> Dealer:
    dealing = build_sampler(options), options.batch_size, options.seed, options.reciprocal, share
    if not options.walk_length:
        return Dealer(graph, *dealing)
    walks = WalkSampler(graph, options.walk_length, options.weighted_walks)
    return WalkDealer(walks, options.window, graph, *dealing)


def build_modules(
    graph: FlatGraph, options: TrainingOptions, encoder: nn.Module | None = None
) -> nn.ModuleDict:
    """Those with parameters: `scorer` and `loss`; and any `encoder`, with `inputs` for features."""
    scorer = build_scorer(graph.schema, options)
    if options.init_scale:
        scorer.start_small(options.init_scale)
    modules = nn.ModuleDict({"scorer": scorer, "loss": build_loss(options)})
    if options.encoder:
        if encoder is None:
            sizes = (scorer.in_feats, 2 * graph.schema.num_relations, options.layers)
            encoder = ENCODERS.build(options.encoder, *sizes, **options.encoder_options)
        modules["encoder"] = encoder
        if graph.features is not None:
            modules["inputs"] = nn.Linear(graph.features.shape[1], scorer.in_feats)
    return modules
