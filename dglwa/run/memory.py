"""Refuses, before any work, a run that cannot fit in memory."""

from pathlib import Path

import psutil
import torch

from dglwa.errors import InputError
from dglwa.nn.comparators import Dot
from dglwa.nn.scorer import Scorer
from dglwa.run.config import Config
from dglwa.run.defaults import sample_scorer
from dglwa.training.autograd import Autograd
from dglwa.training.learner import resolve_device
from dglwa.training.optimizers import OPTIMIZERS
from dglwa.training.steps import stepper_kind
from dglwa.training.team import Team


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


def _step_bytes(config: Config, scorer: Scorer, entities: int, batch: int, fused: bool) -> float:
    k = entities if config.negatives == "all" else config.negatives
    k = min(k, entities) if config.shared else k
    floats = 6 * k + 4 * scorer.relation_feats() + config.nearby * (6 + 6 * scorer.in_feats)
    if not fused:
        is_product = config.shared and isinstance(scorer.comparator, Dot)
        is_product &= not (scorer.has_key or scorer.has_message)
        floats += 0 if is_product else 6 * k * scorer.in_feats  # autograd keeps a vector a pair
        floats += batch * k * (config.pairing == "all")
    return 4 * batch * floats


def check_memory(config: Config, entities: int, relations: int, triples: int, team: Team) -> None:
    scorer = sample_scorer(config)
    scorer.dim, scorer.in_feats = config.dim, config.dim * (1 + scorer.is_complex)
    width, relation_width = scorer.in_feats, scorer.relation_feats()
    copies = 3 + OPTIMIZERS[config.optimizer].moments  # live, best, and packed for ranking
    tables = 4 * copies * (entities / team.size * width + 2 * relations * relation_width)
    device = resolve_device(config.device)
    kind = stepper_kind(config, scorer, holds_every_vector=not config.encoder and team.size == 1)
    fused = device.type == "cpu" and kind is not Autograd
    work = _step_bytes(config, scorer, entities, min(config.batch_size, 2 * triples), fused)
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
