"""Refuses, before any work, settings that contradict each other or cannot fit in memory."""

from collections.abc import Iterator
from pathlib import Path

import psutil
import torch

from dglwa.errors import InputError
from dglwa.nn.comparators import Dot
from dglwa.nn.scorer import Scorer
from dglwa.objectives.loss import LOSSES
from dglwa.run.config import Config
from dglwa.run.defaults import sample_scorer
from dglwa.training.learner import resolve_device
from dglwa.training.optimizers import OPTIMIZERS
from dglwa.training.team import Team

_USED_BY = {
    "activation": ("sample", "waext", "rw"),
    "base": ("sample", "waext", "rw"),
    "slope": ("sample", "waext", "rw"),
    "negative_weight": ("waext", "rw"),
    "beta": ("focuse",),
    "beta_epochs": ("focuse",),
    "shift": ("focuse",),
}


def check_combination(config: Config, team: Team) -> None:
    for message in _contradictions(config, team):
        raise InputError(message)


def _contradictions(config: Config, team: Team) -> Iterator[str]:
    def changed(name: str) -> bool:
        return bool(getattr(config, name) != Config.model_fields[name].default)

    # Turning the weighting off is how any config gives its own baseline.
    for name, schemes in _USED_BY.items():
        if changed(name) and config.weighting not in (*schemes, "none"):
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
    if config.sigmoid and config.weighting == "focuse":
        yield "FocusE has its own softplus, so it cannot take a sigmoid."
    if changed("penalty_weight") and config.penalty == "none":
        yield "penalty_weight needs a penalty, such as penalty = n3."
    if not config.encoder and any(map(changed, ("fanout", "layers", "encoder_options"))):
        yield "fanout, layers and encoder_options need an encoder."
    if config.encoder and team.size > 1:
        yield "An encoder needs the whole entity table, so it cannot train on several ranks."
    if config.relation_constraint == "normal" or config.relation_penalty == "orthogonal":
        scorer = sample_scorer(config)
        if scorer.relation_feats() != 2 * scorer.in_feats:
            yield "relation_constraint = normal and relation_penalty = orthogonal are for TransH."


def memory_limit() -> float:
    """The least of the machine's, the container's and the process's."""
    limits = [
        psutil.virtual_memory().total,
        *(psutil.Process().rlimit(psutil.RLIMIT_AS)[:1] if psutil.LINUX else []),
    ]
    container = Path("/sys/fs/cgroup/memory.max")
    if container.exists() and (text := container.read_text().strip()).isdigit():
        limits.append(int(text))
    return float(min(limit for limit in limits if limit > 0))


def _step_bytes(config: Config, scorer: Scorer, entities: int, batch: int) -> float:
    k = entities if config.negatives == "all" else config.negatives
    k = min(k, entities) if config.shared else k
    floats = 6 * k + 4 * scorer.relation_feats()
    has_kernel = scorer.operator and scorer.relation_feats() <= scorer.widest_fused
    if not (config.fused and has_kernel and LOSSES[config.loss].kernel) or config.encoder:
        is_product = config.shared and isinstance(scorer.comparator, Dot) and not scorer.has_key
        floats += 0 if is_product else 6 * k * scorer.in_feats  # autograd keeps a vector a pair
        floats += batch * k * (config.pairing == "all")
    return 4 * batch * floats


def check_memory(config: Config, entities: int, relations: int, triples: int, team: Team) -> None:
    scorer = sample_scorer(config)
    scorer.dim, scorer.in_feats = config.dim, config.dim * (1 + scorer.is_complex)
    width, relation_width = scorer.in_feats, scorer.relation_feats()
    copies = 3 + OPTIMIZERS[config.optimizer].moments  # live, best, and packed for ranking
    tables = 4 * copies * (entities / team.size * width + 2 * relations * relation_width)
    work = _step_bytes(config, scorer, entities, min(config.batch_size, 2 * triples))
    device = resolve_device(config.device)
    if config.encoder and not config.fanout and device.type == "cuda":  # it keeps vectors for edges
        work += 4 * 2 * triples * width * config.layers * 6
    limit = torch.cuda.mem_get_info(device.index)[1] if device.type == "cuda" else memory_limit()
    if (needed := tables + work + 64 * triples * (device.type == "cpu")) > limit:
        remedy = (
            "Lower --dim, or spread the table over machines with torchrun."
            if tables > work
            else "Lower --batch-size or --negatives"
            + (", or set fanout." if config.encoder else ".")
        )
        raise InputError(
            f"Training {entities:,} entities at dimension {config.dim} needs about "
            f"{needed / 1e9:,.1f} GB, "
            f"and {device} has {limit / 1e9:,.1f} GB. {remedy}"
        )
