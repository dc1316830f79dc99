"""Refuses, before any work, settings that contradict each other."""

from collections.abc import Iterator
from functools import partial

from dglwa.config.defaults import sample_scorer
from dglwa.config.settings import Config
from dglwa.errors import InputError
from dglwa.nn.losses.base import LOSSES
from dglwa.nn.losses.tolerant import NoiseTolerantLoss
from dglwa.nn.losses.ukge import LogisticLoss
from dglwa.nn.scorers.base import SCORERS
from dglwa.nn.scorers.skipgram import SkipGram
from dglwa.nn.weighting.base import SCHEME_SETTINGS, WEIGHTINGS
from dglwa.prediction.options import ALL_SOURCES, QUICK_SOURCES
from dglwa.prediction.pipeline import SOURCES
from dglwa.training.group import Group


def check_combination(config: Config, group: Group) -> None:
    for message in _contradictions(config, group):
        raise InputError(message)


def _is_changed(config: Config, name: str) -> bool:
    return bool(getattr(config, name) != Config.model_fields[name].default)


def _contradictions(config: Config, group: Group) -> Iterator[str]:
    changed = partial(_is_changed, config)
    yield from _of_loss_terms(config)
    yield from _of_walks(config)
    # Turning the weighting off is how any config gives its own baseline.
    used = [*WEIGHTINGS[config.weighting].parameter_defaults()] + ["shift"] * (
        config.loss == "softplus"
    )
    for name in SCHEME_SETTINGS:
        if changed(name) and name not in used and config.weighting != "none":
            yield f"{name} has no effect with weighting = {config.weighting}."
    if (
        config.weights != "given"
        and config.weighting == "none"
        and not LOSSES[config.loss].fits_weights
        and not (config.walk_length and config.weighted_walks)
    ):
        yield f"weights = {config.weights} would be ignored with weighting = none."
    if changed("base") and config.activation == "linear":
        yield "base has no effect on a linear activation. Set activation = static or dynamic."
    if config.pairing == "all" and (config.loss != "margin" or config.shared):
        yield "pairing = all needs the margin loss, and negatives that are not shared."
    if config.negatives == "all" and not config.shared:
        yield "negatives = all needs shared = true."
    if config.shared and config.sampler == "bernoulli":
        yield "Shared negatives corrupt both sides, so sampler = bernoulli needs shared = false."
    if changed("popular") and not (config.shared and config.loss == "softmax"):
        yield "popular needs the softmax loss over shared negatives."
    for name in config.sources:
        SOURCES[name]  # an unknown name must not wait for the end of training
    if not config.has_embedding and (config.encoder or config.warm_start):
        yield "model = paths has no entity vectors, so it takes no encoder or warm start."
    if config.sources not in (ALL_SOURCES, QUICK_SOURCES) and not (config.blend or config.rerank):
        yield "sources has no effect with blend = false."
    if config.text and not ((config.blend or config.rerank) and "text" in config.sources):
        yield "text needs blend = true, with text among the sources."
    if changed("penalty_weight") and config.penalty == "none":
        yield "penalty_weight needs a penalty, such as penalty = n3."
    if not config.encoder and any(
        map(changed, ("fanout", "layers", "encoder_options", "encoder_rate"))
    ):
        yield "fanout, layers, encoder_options and encoder_rate need an encoder."
    if config.encoder and group.size > 1:
        yield "An encoder needs the whole entity table, so it cannot train on several ranks."
    is_for_transh = (
        config.relation_constraint == "normal" or config.relation_penalty == "orthogonal"
    )
    if is_for_transh and config.has_embedding:
        scorer = sample_scorer(config)
        if scorer.relation_feats() != 2 * scorer.in_feats:
            yield "relation_constraint = normal and relation_penalty = orthogonal are for TransH."


def _of_loss_terms(config: Config) -> Iterator[str]:
    loss = LOSSES[config.loss]
    is_tolerant = issubclass(loss, NoiseTolerantLoss)
    if _is_changed(config, "slack_penalty") and not is_tolerant:
        yield "slack_penalty needs loss = tolerant."
    if not config.has_embedding and (config.rule_loss != "none" or is_tolerant):
        yield "model = paths takes no rule_loss, and no tolerant loss."
    if config.rule_loss == "none":
        if _is_changed(config, "rule_weight") or _is_changed(config, "rule_groundings"):
            yield "rule_weight and rule_groundings need a rule_loss: lukasiewicz or product."
    elif not issubclass(loss, LogisticLoss):
        yield "rule_loss needs a loss that estimates weights: logistic, rectified or tolerant."
    elif config.weights != "given":
        yield f"rule_loss needs weights within 0 to 1, which weights = {config.weights} are not."


def _of_walks(config: Config) -> Iterator[str]:
    if not config.walk_length:
        if _is_changed(config, "window") or _is_changed(config, "weighted_walks"):
            yield "window and weighted_walks need a walk_length above 0."
    elif not (config.has_embedding and issubclass(SCORERS[config.model], SkipGram)):
        yield "walk_length needs model = skipgram, since a pair from a walk has no relation."
    elif config.weighting != "none" or LOSSES[config.loss].fits_weights:
        yield (
            "A pair from a walk has no weight, so walks need weighting = none, and a loss that "
            "does not estimate weights."
        )
    elif config.sampler == "bernoulli":
        yield "Walks always corrupt the context, so sampler = bernoulli has no effect."
