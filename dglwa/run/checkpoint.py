"""Saves and restores training exactly."""

from dataclasses import fields

import numpy as np
import torch
from torch import Tensor

from dglwa.errors import InputError
from dglwa.run.folder import Arrays, RunFolder, inside, under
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
    for name, tensor in (learner.parameters() | learner.moments()).items():
        if name not in arrays or arrays[name].shape != tensor.shape:
            raise InputError(
                f"The run {folder.path} is damaged: its checkpoint does not fit its settings, at "
                f"{name}."
            )
        tensor.copy_(torch.from_numpy(arrays.pop(name)))
    learner.step = facts["step"]
    best = {
        name: torch.from_numpy(array).to(learner.device)
        for name, array in inside("best", arrays).items()
    }
    state = State(**facts["state"], best=best)
    state.loss /= learner.team.size
    if (
        facts["ranks"] != learner.team.size
    ):  # blocks are dealt differently, so the epoch starts over
        state.block, state.loss = 0, 0.0
    return state
