"""Joins the parts into a run: prepare, train, finish."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from dglwa.config.defaults import describe_savings
from dglwa.config.layers import gather_settings
from dglwa.config.settings import Config
from dglwa.data.load import unwrapped
from dglwa.errors import InputError
from dglwa.evaluation.link_evaluator import link_task
from dglwa.progress import counted, log
from dglwa.run.finish import finish, train_and_finish_paths
from dglwa.run.methods import describe_methods, groundings
from dglwa.run.prepare import prepare, prepare_to_resume
from dglwa.run.run import Run, load
from dglwa.run.transfer import warm_start
from dglwa.run.weights import describe_weights, implied_by, training_graph
from dglwa.settings import merge
from dglwa.storage.checkpoint import load_checkpoint, save_checkpoint
from dglwa.storage.folder import RunFolder
from dglwa.storage.start import Start
from dglwa.storage.state import Record, RunState
from dglwa.training.callbacks import Callback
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
    callbacks: Sequence[Callback] = (),
    **settings: Any,
) -> Run:
    """Train on a graph, stop early on validation, and evaluate.

    Under `torchrun` every rank gets the whole run back. For a model too large for that, use the
    command.

    Parameters
    ----------
    source
        A DGL graph with any node types, or anything that `read_graph` takes. It is split unless
        it has masks or comes as splits. When resuming it may be None.
    out
        A folder for the run and its checkpoints. By default nothing is written.
    config
        A YAML file of settings, a dict of them, or a run's `config`.
    resume
        Continue the run in `out`, up to `epochs` in all.
    callbacks
        `Callback` objects, which see each epoch and may stop training.
    settings
        They override `config`. `model`, `loss`, `weighting`, `encoder` and `sources` take classes
        as well as names, and `encoder` also a module that is called as `encoder(blocks, feat)`.

    Examples
    --------
    >>> run = dglwa.fit("demo", model="complex", dim=10, epochs=2)
    >>> answers = run.predict(head="json", relation="imports")
    """
    run, _ = fit_on_this_rank(source, out, config, resume, settings, callbacks)
    return run or load(out or "", "cpu")


def fit_on_this_rank(
    source: Any,
    out: str | Path | None,
    config: Any,
    resume: bool,
    keywords: dict[str, Any],
    callbacks: Sequence[Callback] = (),
) -> tuple[Run | None, dict[str, Any]]:
    """The run, unless another rank or only the disk holds it whole; and its metrics."""
    source = unwrapped(source)
    settings, encoder = gather_settings(implied_by(source), config, keywords)
    if not isinstance(callbacks, Sequence) or not all(isinstance(c, Callback) for c in callbacks):
        raise InputError("callbacks takes a list of dglwa.Callback objects.")
    folder = None if out is None else RunFolder(out)
    with ExitStack() as stack:
        group = stack.enter_context(joined_group(_device(settings, folder if resume else None)))
        if folder is None and (resume or group.size > 1):
            raise InputError("Resuming, and training on several ranks, need a folder: give --out.")
        if folder and group.rank == 0:
            stack.enter_context(folder.claimed(resume))

        if folder and group.any(resume and folder.has("checkpoint"))[0]:
            start = prepare_to_resume(folder, source, settings, group)
            trainer = begin(start, None, group, encoder)
            state = _resume(folder, start, trainer)
        else:
            is_begun = False
            if folder and resume and folder.has("graph"):  # stopped before its first checkpoint
                settings = merge(folder.read_config().model_dump(), settings)
                is_begun = settings["model"] == "paths"  # which keeps its own
            if folder and is_begun:
                start, earlier = prepare_to_resume(folder, source, settings, group), None
            else:
                start, earlier = prepare(source, settings, group)
            if not start.config.has_embedding:
                run = _fit_paths(start, folder, group, is_begun)
                group.barrier()
                return run, run.metrics if run else {}
            trainer, state = begin(start, earlier, group, encoder), State()
            if folder and group.rank == 0:
                folder.write_start(start)

        record = train_model(start, trainer, state, folder, callbacks)
        if finished := finish(start, trainer, record, folder, encoder):
            finished.encoder = encoder
        group.barrier()
        return finished, record.metrics


def _device(settings: dict[str, Any], resumed: RunFolder | None) -> str:
    """A resumed run keeps its device, unless the settings name another."""
    saved = resumed.read_config().device if resumed and resumed.has("graph") else "auto"
    return str(settings.get("device", saved))


def _fit_paths(start: Start, folder: RunFolder | None, group: Group, is_begun: bool) -> Run | None:
    group.barrier()  # every rank has read what is about to be replaced
    if folder and group.rank == 0:
        (folder.write_settings if is_begun else folder.write_start)(start)
    notices = [describe_weights(start), *describe_savings(start.config, start.flat)]
    for notice in notices:
        log.info(notice)
    return train_and_finish_paths(start, notices, _shared(folder, group), group)


def _shared(folder: RunFolder | None, group: Group) -> RunFolder | None:
    """Once the first rank has written its start, and the others know which run it holds."""
    group.barrier()
    if folder and group.rank > 0:
        folder.read_start()
    return folder


def begin(
    start: Start, earlier: RunState | None, group: Group, encoder: nn.Module | None = None
) -> Trainer:
    """A trainer with fresh parameters, or with those of the earlier run."""
    graph = training_graph(start)
    trainer = Trainer(graph, start.config, group, encoder, groundings(start, graph))
    if earlier:
        warm_start(trainer, earlier)
    return trainer


def _resume(folder: RunFolder, start: Start, trainer: Trainer) -> State:
    state, epochs = load_checkpoint(folder, trainer), start.config.epochs
    if epochs < state.epoch - (state.block == 0):
        raise InputError(
            f"This run is already past epoch {epochs}. `epochs` counts from its start."
        )
    log.info("Resuming after %s.", counted(state.epoch - 1, "epoch"))
    trainer.group.barrier()  # every rank has read the settings that are about to be replaced
    if trainer.group.rank == 0:
        folder.write_settings(start)
    return state


def train_model(
    start: Start,
    trainer: Trainer,
    state: State,
    folder: RunFolder | None = None,
    callbacks: Sequence[Callback] = (),
) -> Record:
    """Leaves the trainer with its best parameters."""
    config, group, first_step = start.config, trainer.group, trainer.step
    notices = _notices(start, trainer)
    for notice in notices:
        log.info(notice)
    validate = None
    # Entities that training never meets cannot say when to stop it.
    if len(valid := start.held_out.triples("valid")) and not start.flat.arriving:
        watched = valid.sample(config.evaluation.monitor, config.seed)
        validate = partial(measure, link_task(start.held_out, watched, config.evaluation))
    save = partial(save_checkpoint, folder, trainer, state) if folder else lambda: None

    best_epoch = train(trainer, state, validate, save, callbacks)
    log.info("Kept epoch %d of %d, after %.0f s.", best_epoch, state.epoch - 1, state.seconds)
    record = Record(state.history, best_epoch, state.seconds, notices)
    if group.size > 1:
        record.bytes_per_step = group.bytes_sent / max(1, trainer.step - first_step)
        held = f"{len(trainer.entities.values):,} of {trainer.schema.num_entities:,} entities"
        log.info(
            "Rank %d holds %s, and sent %s bytes a step.",
            group.rank,
            held,
            f"{record.bytes_per_step:,.0f}",
        )
    state.best.clear()
    trainer.release()
    return record


def _notices(start: Start, trainer: Trainer) -> list[str]:
    notices = [f"{describe_weights(start)} {trainer.weighting.describe()}"]
    notices += describe_methods(start, trainer)
    notices += describe_savings(start.config, start.flat)
    if not len(start.flat.valid):
        notices.append(
            "With no validation triples there is no early stopping, combiner or probabilities."
        )
    return notices
