"""Refuses, before any work, settings that contradict each other."""

from collections.abc import Iterator

from dglwa.config.defaults import sample_scorer
from dglwa.config.settings import Config
from dglwa.errors import InputError
from dglwa.nn.losses.base import LOSSES
from dglwa.nn.weighting.base import SCHEME_SETTINGS, WEIGHTINGS
from dglwa.prediction.options import ALL_SOURCES, QUICK_SOURCES
from dglwa.prediction.pipeline import SOURCES
from dglwa.training.group import Group


def check_combination(config: Config, group: Group) -> None:
    for message in _contradictions(config, group):
        raise InputError(message)


def _contradictions(config: Config, group: Group) -> Iterator[str]:
    def changed(name: str) -> bool:
        return bool(getattr(config, name) != Config.model_fields[name].default)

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
