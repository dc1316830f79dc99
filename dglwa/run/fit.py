"""Trains a run from start to finish."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from dglwa.config.settings import Config
from dglwa.data.load import unwrapped
from dglwa.errors import InputError
from dglwa.progress import counted, log
from dglwa.run import prepare
from dglwa.run.finish import conclude
from dglwa.run.prepare import Setup
from dglwa.run.restore import warm_start
from dglwa.run.run import Run, load
from dglwa.sampling.dealer import Sampler
from dglwa.settings import merge, read_yaml
from dglwa.storage.checkpoint import load_checkpoint, save_checkpoint
from dglwa.storage.folder import RunFolder
from dglwa.storage.state import evaluated, link_task
from dglwa.training.group import Group, joined_group
from dglwa.training.loop import State, train
from dglwa.training.sharded_ranking import measure
from dglwa.training.trainer import Trainer


def fit(
    source: Any,
    out: str | Path | None = None,
    *,
    config: str | Path | Mapping[str, Any] | Config | None = None,
    resume: bool = False,
    **settings: Any,
) -> Run:
    """Train on a graph, stop early on validation, and evaluate.

    Parameters
    ----------
    source
        A DGL graph with any node types, or anything that `read_graph` takes. It is split unless
        it has a `train_mask` or comes as splits. When resuming it may be None.
    out
        A folder for the run and its checkpoints. By default nothing is written.
    config
        A YAML file of settings, a dict of them, or a run's `config`.
    resume
        Continue the run in `out`, up to `epochs` in all.
    settings
        They override `config`. `model`, `loss` and `encoder` take a class as well as a name, and
        `encoder` also a module that is called as `encoder(blocks, feat)`.

    Under `torchrun` every rank gets the whole run back. For a model too large for that, use the
    command.

    Examples
    --------
    >>> run = dglwa.fit("demo", model="complex")
    >>> run.predict(head="json", relation="imports")
    """
    run, _ = execute(source, out, config, resume, settings)
    return run or load(out or "", "cpu")


def execute(
    source: Any, out: str | Path | None, config: Any, resume: bool, settings: dict[str, Any]
) -> tuple[Run | None, dict[str, Any]]:
    """The run, unless another rank or only the disk holds it whole; and its metrics."""
    source = unwrapped(source)
    from_file = read_yaml(config) if isinstance(config, str | Path) else config or {}
    if isinstance(config, Config):
        from_file = config.model_dump(exclude_unset=True)
    settings = merge(prepare.implied_by(source), from_file, settings)
    module = settings["encoder"] if isinstance(settings.get("encoder"), nn.Module) else None
    for key in {"model", "loss", "encoder"} & settings.keys():
        if isinstance(settings[key], type):
            settings[key] = settings[key].__name__.lower()
    if module is not None:
        settings["encoder"] = type(module).__name__.lower()
    folder = None if out is None else RunFolder(out)

    with ExitStack() as stack:
        group = stack.enter_context(joined_group(str(settings.get("device", "auto"))))
        if folder is None and (resume or group.size > 1):
            raise InputError("Resuming, and training on several ranks, need a folder: give --out.")
        if folder and group.rank == 0:
            stack.enter_context(folder.claimed(resume))
        resuming = group.any(bool(folder and resume and folder.has("checkpoint")))[0]
        if folder and resume and not resuming and folder.has("graph"):
            # It was stopped before its first checkpoint, and starts over as it was set up.
            settings = merge(folder.read_config().model_dump(), settings)
        setup = (
            prepare.resume(folder, source, settings, group)
            if folder and resuming
            else prepare.prepare(source, settings, group)
        )
        notices = prepare.weight_notices(setup)
        for notice in notices:
            log.info(notice)
        trainer, facts = train_setup(setup, group, folder, resuming, module)
        run = conclude(setup, trainer, facts | {"notices": notices}, folder)
        if run:
            run.encoder = module
        group.barrier()
        return run, facts["metrics"]


def train_setup(
    setup: Setup,
    group: Group,
    folder: RunFolder | None = None,
    resuming: bool = False,
    encoder: nn.Module | None = None,
    on_validation: Callable[[dict[str, Any]], None] = lambda row: None,
) -> tuple[Trainer, dict[str, Any]]:
    """A trainer with its best parameters, and the facts of its training."""
    config, graph = setup.config, setup.training_graph()
    sampler, trainer = (
        Sampler(graph.schema, graph.train, config, group, graph.non_links.get("train")),
        Trainer(graph, config, group, encoder),
    )
    if setup.earlier:
        warm_start(trainer, setup.earlier)
    state = load_checkpoint(folder, trainer) if folder and resuming else State()
    if resuming:
        if config.epochs < state.epoch - (state.block == 0):
            raise InputError(
                f"This run is already past epoch {config.epochs}. `epochs` counts from its start."
            )
        log.info("Resuming after %s.", counted(state.epoch - 1, "epoch"))
    if folder and group.rank == 0 and resuming:
        folder.write_settings(setup)
    elif folder and group.rank == 0:
        folder.write_start(setup)

    validate, steps = None, trainer.step
    if len(valid := evaluated(setup.flat, config, "valid")):
        watched = valid.sample(config.evaluation.monitor, config.seed)
        validate = partial(
            measure, link_task(setup.flat, setup.scaling, watched, config.evaluation)
        )
    save = partial(save_checkpoint, folder, trainer, state) if folder else lambda: None
    best_epoch = train(trainer, sampler, state, validate, save, on_validation)
    log.info("Kept epoch %d of %d, after %.0f s.", best_epoch, state.epoch - 1, state.seconds)
    facts = {
        "history": state.history,
        "best_epoch": best_epoch,
        "seconds": state.seconds,
        "metrics": {},
    }
    if group.size > 1:
        facts["bytes_per_step"] = group.bytes_sent / max(1, trainer.step - steps)
        held = f"{len(trainer.entities.values):,} of {graph.schema.num_entities:,}"
        log.info(
            "Rank %d holds %s entities, and sent %s bytes a step.",
            group.rank,
            held,
            f"{facts['bytes_per_step']:,.0f}",
        )
    for table in (trainer.entities, trainer.relations):
        table.moments.clear()
    return trainer, facts
