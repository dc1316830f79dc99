"""Saves and restores training exactly."""

from dataclasses import fields
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dglwa.arrays import Arrays, inside, require, under
from dglwa.errors import InputError
from dglwa.run.folder import RunFolder
from dglwa.run.migrations import with_every_entity
from dglwa.training.learner import Learner
from dglwa.training.loop import State


def as_arrays(tensors: dict[str, Tensor]) -> Arrays:
    return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}


def save_checkpoint(folder: RunFolder, learner: Learner, state: State) -> None:
    live = learner.parameters()
    if learner.team.any(
        not all(
            np.isfinite(float(edge)) for x in live.values() if x.numel() for edge in x.aminmax()
        )
    )[0]:
        raise InputError(
            f"Training diverged by epoch {state.epoch}: its values are not finite. Lower the "
            "learning_rate."
        )
    facts = {
        field.name: getattr(state, field.name) for field in fields(state) if field.name != "best"
    }
    facts["loss"] = float(learner.team.add(np.array([state.loss]))[0])
    arrays = as_arrays(live | learner.moments() | under("best", state.best))
    folder.write(
        "checkpoint",
        arrays,
        {"state": facts, "step": learner.step, "ranks": learner.team.size},
        learner.team,
    )


def load_checkpoint(folder: RunFolder, learner: Learner) -> State:
    arrays, facts = folder.read("checkpoint", learner.team)
    with folder.reading("checkpoint.safetensors"):
        return _restore(learner, with_every_entity(arrays, len(learner.entities.values)), facts)


def _restore(learner: Learner, arrays: Arrays, facts: dict[str, Any]) -> State:
    live = learner.parameters() | learner.moments()
    expected = live | (under("best", learner.parameters()) if inside("best", arrays) else {})
    for name, tensor in expected.items():
        require(name in arrays and arrays[name].shape == tensor.shape, f"{name} does not fit")
    for name, tensor in live.items():
        tensor.copy_(torch.from_numpy(arrays.pop(name)))
    learner.step = facts["step"]
    best = {
        name: torch.from_numpy(array).to(learner.device)
        for name, array in inside("best", arrays).items()
    }
    state = State(**facts["state"], best=best)
    is_in_order = state.epoch == len(state.history) + 1 and min(state.block, learner.step) >= 0
    require(is_in_order, "its place in training is out of range")
    state.loss /= learner.team.size
    if (
        facts["ranks"] != learner.team.size
    ):  # blocks are dealt differently, so the epoch starts over
        state.block, state.loss = 0, 0.0
    return state
