"""Refuses, before any work, settings that contradict each other or cannot fit in memory."""

from pathlib import Path

import psutil
import torch

from dglwa.errors import InputError
from dglwa.nn.comparators import Dot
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
    def changed(name: str) -> bool:
        return bool(getattr(config, name) != Config.model_fields[name].default)

    faults = {
        f"{name} has no effect with weighting = {config.weighting}.": (
            changed(name) and config.weighting not in schemes
        )
        for name, schemes in _USED_BY.items()
    }
    faults |= {
        f"weights = {config.weights} would be ignored with weighting = none.": (
            config.weights != "given"
            and config.weighting == "none"
            and not LOSSES[config.loss].fits_weights
        ),
        "base has no effect on a linear activation. Set activation = static or dynamic.": changed(
            "base"
        )
        and config.activation == "linear",
        "pairing = all needs the margin loss, and negatives that are not shared.": (
            config.pairing == "all" and (config.loss != "margin" or config.shared)
        ),
        "negatives = all needs shared = true.": config.negatives == "all" and not config.shared,
        "sampler = bernoulli needs shared = false.": config.shared
        and config.sampler == "bernoulli",
        "popular needs the softmax loss over shared negatives.": changed("popular")
        and not (config.shared and config.loss == "softmax"),
        "FocusE has its own softplus, so it cannot take a sigmoid.": config.sigmoid
        and config.weighting == "focuse",
        "penalty_weight needs a penalty, such as penalty = n3.": changed("penalty_weight")
        and config.penalty == "none",
        "fanout, layers and encoder_options need an encoder.": not config.encoder
        and any(map(changed, ("fanout", "layers", "encoder_options"))),
        "An encoder needs the whole entity table, so it cannot train on several ranks.": bool(
            config.encoder
        )
        and team.size > 1,
    }
    for message, found in faults.items():
        if found:
            raise InputError(message)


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


def check_memory(config: Config, entities: int, relations: int, triples: int, team: Team) -> None:
    scorer = sample_scorer(config)
    scorer.dim, scorer.in_feats = config.dim, config.dim * (1 + scorer.is_complex)
    width, relation_width = scorer.in_feats, scorer.relation_feats()
    if (
        config.relation_constraint == "normal" or config.relation_penalty == "orthogonal"
    ) and relation_width != 2 * width:
        raise InputError(
            "relation_constraint = normal and relation_penalty = orthogonal are for TransH."
        )
    copies = 3 + OPTIMIZERS[config.optimizer].moments  # live, best, and packed for ranking
    tables = 4 * copies * (entities / team.size * width + 2 * relations * relation_width)
    batch, k = (
        min(config.batch_size, 2 * triples),
        entities if config.negatives == "all" else config.negatives,
    )
    k = min(k, entities) if config.shared else k
    fused = config.fused and scorer.operator and LOSSES[config.loss].kernel and not config.encoder
    stores_pairs = not fused and (
        scorer.has_key or not config.shared or not isinstance(scorer.comparator, Dot)
    )
    work = (
        4
        * batch
        * (
            k * (6 * width if stores_pairs else 6)
            + 4 * relation_width
            + batch * k * (config.pairing == "all" and not fused)
        )
    )
    device = resolve_device(config.device)
    limit = torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else memory_limit()
    if (needed := tables + work + 64 * triples * (device.type == "cpu")) > limit:
        remedy = (
            "Lower --dim, or spread the table over machines with torchrun."
            if tables > work
            else "Lower --batch-size or --negatives."
        )
        raise InputError(
            f"Training {entities:,} entities at dimension {config.dim} needs about "
            f"{needed / 1e9:,.1f} GB, "
            f"and {device} has {limit / 1e9:,.1f} GB. {remedy}"
        )
