"""Refuses, before any work, a run that cannot fit in memory."""

import os
from collections.abc import Iterator
from pathlib import Path

import psutil
import torch

from dglwa.config.defaults import sample_scorer
from dglwa.config.settings import Config
from dglwa.errors import InputError
from dglwa.nn.scorers.base import Scorer
from dglwa.nn.scorers.comparators import Dot
from dglwa.progress import log
from dglwa.training.autograd import Autograd
from dglwa.training.group import Group
from dglwa.training.optimizers import OPTIMIZERS
from dglwa.training.parts import resolve_device
from dglwa.training.steps import stepper_kind

_GROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _group_limits() -> Iterator[int]:
    """Those of this process's control group and of each above it, in cgroup v2 and v1."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        group = Path(name.lstrip("/"))
        file = "memory.limit_in_bytes" if controllers else "memory.max"
        for folder in (group, *group.parents):  # a container sees only its own, as the top one
            limit = _GROUPS / controllers / folder / file
            if os.access(limit, os.R_OK) and (text := limit.read_text().strip()).isdigit():
                yield int(text)


def memory_limit() -> float:
    """The least of the machine's, the control groups' and the process's."""
    limits = [
        psutil.virtual_memory().total,
        *(psutil.Process().rlimit(psutil.RLIMIT_AS)[:1] if psutil.LINUX else []),
        *_group_limits(),
    ]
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


def _free_on_gpu(device: torch.device) -> float:
    """With what torch holds for reuse, as it does after an earlier run in this process."""
    spare = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device.index)[0] + spare


def check_memory(
    config: Config, entities: int, relations: int, triples: int, group: Group
) -> Config:
    """The settings to train with: `auto` becomes `cpu` if the run fits only there."""
    device = resolve_device(config.device)
    if not config.has_embedding:
        return config
    sizes = (entities, relations, triples, group)
    refusal = _refusal(config, device, *sizes)
    if refusal is None:
        return config
    may_move = config.device == "auto" and group.size == 1  # ranks must all choose alike
    if may_move and _refusal(config, torch.device("cpu"), *sizes) is None:
        log.warning("The GPU has too little free memory, so this run takes the CPU.")
        return config.model_copy(update={"device": "cpu"})
    raise InputError(refusal)


def _refusal(
    config: Config, device: torch.device, entities: int, relations: int, triples: int, group: Group
) -> str | None:
    scorer = sample_scorer(config)
    scorer.dim, scorer.in_feats = config.dim, config.dim * scorer.in_feats // scorer.dim
    width, relation_width = scorer.in_feats, scorer.relation_feats()
    copies = 3 + OPTIMIZERS[config.optimizer].moments  # live, best, and packed for ranking
    tables = 4 * copies * (entities / group.size * width + 2 * relations * relation_width)
    kind = stepper_kind(config, scorer, holds_every_vector=not config.encoder and group.size == 1)
    fused = device.type == "cpu" and kind is not Autograd
    work = _step_bytes(config, scorer, entities, min(config.batch_size, 2 * triples), fused)
    if config.encoder and not config.fanout and device.type == "cuda":  # it keeps vectors for edges
        work += 4 * 2 * triples * width * config.layers * 6
    if device.type == "cuda" and config.shared and config.filtered:  # the known answers' keys
        work += 8 * 2 * triples
    # Beside a GPU the host still builds the tables, and holds all but one copy for a checkpoint.
    on_host = tables + work if device.type == "cpu" else tables * (copies - 1) / copies
    places = [("cpu", on_host + 64 * triples, memory_limit(), "")]
    if device.type == "cuda":
        together = (tables + work) * group.ranks_on_gpu
        places.insert(0, (str(device), together, _free_on_gpu(device), " free"))
    for place, needed, limit, free in places:
        if needed > limit:
            remedy = (
                "Lower --dim, or spread the table over machines with torchrun."
                if tables > work or place != str(device)
                else "Lower --batch-size or --negatives"
                + (", or set fanout." if config.encoder else ".")
            )
            return (
                f"Training {entities:,} entities at dimension {config.dim} needs about "
                f"{needed / 1e9:,.1f} GB, and {place} has {limit / 1e9:,.1f} GB{free}. {remedy}"
            )
    return None
