"""Saves and restores training exactly."""

from dataclasses import fields
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dglwa.arrays import Arrays, inside, require, under
from dglwa.errors import InputError
from dglwa.storage.folder import RunFolder
from dglwa.storage.migrations import with_every_entity
from dglwa.training.loop import State
from dglwa.training.trainer import Trainer


def as_arrays(tensors: dict[str, Tensor]) -> Arrays:
    return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}


def save_checkpoint(folder: RunFolder, trainer: Trainer, state: State) -> None:
    live = trainer.parameters()
    if trainer.group.any(
        not all(
            np.isfinite(float(edge)) for x in live.values() if x.numel() for edge in x.aminmax()
        )
    )[0]:
        raise InputError(
            f"Training diverged by epoch {state.epoch}: its values are not finite. Lower the "
            "learning_rate."
        )
    header = {
        field.name: getattr(state, field.name) for field in fields(state) if field.name != "best"
    }
    header["loss"] = float(trainer.group.sum(np.array([state.loss]))[0])
    arrays = as_arrays(live | trainer.moments() | under("best", state.best))
    folder.write(
        "checkpoint",
        arrays,
        {"state": header, "step": trainer.step, "ranks": trainer.group.size},
        trainer.group,
    )


def load_checkpoint(folder: RunFolder, trainer: Trainer) -> State:
    arrays, header = folder.read("checkpoint", trainer.group)
    with folder.reading("checkpoint.safetensors"):
        return _restore(trainer, with_every_entity(arrays, len(trainer.entities.values)), header)


def _restore(trainer: Trainer, arrays: Arrays, header: dict[str, Any]) -> State:
    live = trainer.parameters() | trainer.moments()
    expected = live | (under("best", trainer.parameters()) if inside("best", arrays) else {})
    for name, tensor in expected.items():
        require(name in arrays and arrays[name].shape == tensor.shape, f"{name} does not fit")
    for name, tensor in live.items():
        tensor.copy_(torch.from_numpy(arrays.pop(name)))
    trainer.step = header["step"]
    best = {
        name: torch.from_numpy(array).to(trainer.device)
        for name, array in inside("best", arrays).items()
    }
    state = State(**header["state"], best=best)
    is_in_order = state.epoch == len(state.history) + 1 and min(state.block, trainer.step) >= 0
    require(is_in_order, "its place in training is out of range")
    state.loss /= trainer.group.size
    if (
        header["ranks"] != trainer.group.size
    ):  # blocks are dealt differently, so the epoch starts over
        state.block, state.loss = 0, 0.0
    return state
