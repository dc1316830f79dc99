"""The training loop: steps, validation, early stopping and checkpoints."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from dglwa._kernels.switch import use_kernels
from dglwa._kernels.threads import ahead
from dglwa.errors import InputError
from dglwa.files import FileHeld
from dglwa.progress import counted, log, progress
from dglwa.sampling.batch import Batch
from dglwa.training.callbacks import Callback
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
    state: State,
    validate: Validate | None = None,
    save: Callable[[], None] = lambda: None,
    callbacks: Sequence[Callback] = (),
) -> int:
    """Train on from `state`. Leaves the trainer at its best epoch, and returns which."""
    with use_kernels(trainer.uses_kernels):
        for callback in callbacks:
            callback.on_train_begin(trainer)
        with _deferred_signals() as signals:
            _take_steps(trainer, state, validate, save, callbacks, signals)
            _try_to_save(trainer, save)
            if trainer.group.any(bool(signals))[0]:
                raise KeyboardInterrupt
        best_epoch = _keep_best(trainer, state, validate)
        trainer.modules.eval()
        for callback in callbacks:
            callback.on_train_end(trainer)
        return best_epoch


def _take_steps(
    trainer: Trainer,
    state: State,
    validate: Validate | None,
    save: Callable[[], None],
    callbacks: Sequence[Callback],
    signals: list[int],
) -> None:
    """Until the epochs or the patience run out, or a callback or a signal says to stop."""
    options = trainer.options
    stepper = choose_stepper(trainer)
    blocks = trainer.dealer.blocks
    if not trainer.moves_only_entities:
        epochs = counted(options.epochs, "epoch")
        log.info("Training for up to %s, by %s on %s.", epochs, stepper.name, trainer.device)
    if 0 < options.patience <= state.misses:
        return
    saved = clock = time.monotonic()
    note = ""
    with progress("Training", options.epochs, state.epoch - 1) as show:
        for batches in _blocks(trainer, state):
            trainer.set_epoch(state.epoch)
            state.loss += float(sum(map(stepper, trainer.group.in_step(batches))))
            state.block += 1
            wishes: list[bool | None] = [bool(signals)]
            if state.block == blocks:
                record = _finish_epoch(trainer, state)
                if validate and record["epoch"] % options.validate_every == 0:
                    _judge(trainer, state, record, validate(trainer))
                    note = f"validation WaMRR {record['wa_mrr']:.4f}"
                wishes += [c.on_epoch_end(trainer, dict(record)) for c in callbacks]
            now = time.monotonic()
            state.seconds, clock = state.seconds + now - clock, now
            show(
                state.epoch - 1 + state.block / blocks,
                f"epoch {min(state.epoch, options.epochs)}  {note}",
            )
            stop, is_due = trainer.group.any(any(wishes), now - saved >= options.checkpoint_seconds)
            if stop or 0 < options.patience <= state.misses:
                return
            if is_due:
                _try_to_save(trainer, save)
                # A large table must not spend its time being saved.
                pause = 10 * (time.monotonic() - now) if options.checkpoint_seconds else 0
                saved = time.monotonic() + pause


def _try_to_save(trainer: Trainer, save: Callable[[], None]) -> None:
    try:
        save()
    except FileHeld as error:
        if trainer.group.size > 1:  # the other ranks are waiting for this one to write
            raise
        log.warning("This checkpoint is skipped. %s", error)


def _blocks(trainer: Trainer, state: State) -> Iterator[list[Batch]]:
    """Each block is dealt on another thread, if one is allowed, while the one before it trains."""
    blocks = trainer.dealer.blocks
    places = range((state.epoch - 1) * blocks + state.block, trainer.options.epochs * blocks)

    def deal(place: int) -> list[Batch]:
        return trainer.batches(place // blocks + 1, place % blocks)

    return ahead(deal, places, most=1) if trainer.dealer.deals_ahead else map(deal, places)


def _finish_epoch(trainer: Trainer, state: State) -> dict[str, Any]:
    loss, relations = trainer.group.sum(
        np.array([state.loss, trainer.relations.values.cpu().numpy().sum()])
    )
    row = {"epoch": state.epoch, "loss": float(loss / trainer.dealer.size / trainer.group.size)}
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
