"""The training loop: steps, validation, early stopping and checkpoints."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from dglwa._kernels.threads import thread_count
from dglwa.errors import InputError
from dglwa.files import FileHeld
from dglwa.progress import counted, log, progress
from dglwa.sampling.batch import Batch
from dglwa.sampling.dealer import Sampler
from dglwa.training.steps import choose_stepper
from dglwa.training.trainer import Trainer

Validate = Callable[[Trainer], dict[str, Any]]  # gives metrics, of which `wa_mrr` decides


@dataclass
class State:
    """Where training stands. With the trainer, it is all that resuming needs."""

    epoch: int = 1  # under way, or next
    block: int = 0
    loss: float = 0.0  # summed over this epoch so far
    seconds: float = 0.0
    best_epoch: int = 0
    best_score: float = -1.0
    misses: int = 0  # validations since the best
    history: list[dict[str, Any]] = field(default_factory=list)
    best: dict[str, Tensor] = field(default_factory=dict)


def train(
    trainer: Trainer,
    sampler: Sampler,
    state: State,
    validate: Validate | None = None,
    save: Callable[[], None] = lambda: None,
    on_validation: Callable[[dict[str, Any]], None] = lambda row: None,
) -> int:
    """Train on from `state`. Leaves the trainer at its best epoch, and returns which."""
    options, stepper = trainer.options, choose_stepper(trainer)
    log.info(
        "Training for up to %s, by %s on %s.",
        counted(options.epochs, "epoch"),
        stepper.name,
        trainer.device,
    )
    saved = clock = time.monotonic()
    note = ""

    def tired() -> bool:
        return 0 < options.patience <= state.misses

    def checkpoint() -> None:
        try:
            save()
        except FileHeld as error:
            if trainer.group.size > 1:  # the other ranks are waiting for this one to write
                raise
            log.warning("This checkpoint is skipped. %s", error)

    with (
        _deferred_signals() as signals,
        progress("Training", options.epochs, state.epoch - 1) as show,
    ):
        for batches in _blocks(sampler, state, options.epochs) if not tired() else []:
            trainer.enter(state.epoch)
            state.loss += sum(map(stepper, trainer.group.in_step(batches)))
            state.block += 1
            if state.block == sampler.blocks:
                row = _finish_epoch(trainer, sampler, state)
                if validate and row["epoch"] % options.validate_every == 0:
                    _judge(trainer, state, row, validate(trainer))
                    note = f"validation WaMRR {row['wa_mrr']:.4f}"
                    on_validation(row)
            now = time.monotonic()
            state.seconds, clock = state.seconds + now - clock, now
            show(
                state.epoch - 1 + state.block / sampler.blocks,
                f"epoch {min(state.epoch, options.epochs)}  {note}",
            )
            stop, due = trainer.group.any(bool(signals), now - saved >= options.checkpoint_seconds)
            if stop or tired():
                break
            if due:
                checkpoint()
                # A large table must not spend its time being saved.
                pause = 10 * (time.monotonic() - now) if options.checkpoint_seconds else 0
                saved = time.monotonic() + pause
        checkpoint()
        if trainer.group.any(bool(signals))[0]:
            raise KeyboardInterrupt
    return _keep_best(trainer, state, validate)


def _blocks(sampler: Sampler, state: State, epochs: int) -> Iterator[list[Batch]]:
    """Each block is dealt on another thread, if one is allowed, while the one before it trains."""
    places = range((state.epoch - 1) * sampler.blocks + state.block, epochs * sampler.blocks)

    def deal(place: int) -> list[Batch]:
        return sampler.block(place // sampler.blocks + 1, place % sampler.blocks)

    if thread_count() == 1:
        yield from map(deal, places)
        return
    with ThreadPoolExecutor(1) as dealer:
        ready = None
        for place in places:
            coming = dealer.submit(deal, place)
            if ready:
                yield ready.result()
            ready = coming
        if ready:
            yield ready.result()


def _finish_epoch(trainer: Trainer, sampler: Sampler, state: State) -> dict[str, Any]:
    loss, relations = trainer.group.sum(
        np.array([state.loss, trainer.relations.values.cpu().numpy().sum()])
    )
    row = {"epoch": state.epoch, "loss": float(loss / sampler.size / trainer.group.size)}
    if not math.isfinite(loss + relations):
        raise InputError(
            f"Training diverged in epoch {state.epoch}: its values are not finite. Lower the "
            "learning_rate."
        )
    state.history.append(row)
    state.epoch, state.block, state.loss = state.epoch + 1, 0, 0.0
    return row


def _judge(trainer: Trainer, state: State, row: dict[str, Any], metrics: dict[str, Any]) -> None:
    row |= {name: metrics[name] for name in ("mrr", "wa_mrr")}
    state.misses += 1
    if row["wa_mrr"] > state.best_score:
        state.best_epoch, state.best_score, state.misses = row["epoch"], row["wa_mrr"], 0
        state.best.clear()  # first, so that two copies are never held
        state.best |= {name: value.clone() for name, value in trainer.parameters().items()}


def _keep_best(trainer: Trainer, state: State, validate: Validate | None) -> int:
    """A last epoch that the schedule skipped is judged here, outside the checkpoint.

    A run that is resumed for more epochs then equals one that never paused.
    """
    last = state.history[-1]
    if not validate or not state.best or state.best_epoch == last["epoch"]:
        return int(last["epoch"])
    if "wa_mrr" not in last and validate(trainer)["wa_mrr"] > state.best_score:
        return int(last["epoch"])
    for name, value in trainer.parameters().items():
        value.copy_(state.best[name])
    return state.best_epoch


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM wait for the end of a block, where a checkpoint can be made.

    A second one acts at once.
    """
    received: list[int] = []
    in_main = threading.current_thread() is threading.main_thread()

    def defer(number: int, frame: Any) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    before = {n: signal.signal(n, defer) for n in (signal.SIGINT, signal.SIGTERM) if in_main}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
