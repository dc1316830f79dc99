"""The vectors that a step scores, and the way from their gradients back to the entity table."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from dglwa.kernels.pairs import Examples
from dglwa.training.learner import Learner
from dglwa.training.table import Slopes


@contextmanager
def recording(learner: Learner) -> Iterator[None]:
    """Autograd is on within, and the caller's random state comes back afterwards."""
    gpus = [learner.device.index] if learner.device.type == "cuda" else []
    with torch.enable_grad(), torch.random.fork_rng(gpus):
        yield


class Gathered:
    """`vectors` has a row for each id, from whichever rank holds it, and through any encoder."""

    def __init__(
        self, learner: Learner, ids: np.ndarray, uses: np.ndarray, examples: Examples
    ) -> None:
        # Dropout and neighbours follow from the step, so a resumed run needs no random state.
        seed = (learner.options.seed * 1_000_003 + learner.step) * learner.team.size
        generator, encode = torch.default_generator, None
        if learner.device.type == "cuda":
            generator = torch.cuda.default_generators[learner.device.index]
        generator.manual_seed(seed + learner.team.rank)
        if learner.encoding is not None:
            ids, encode = learner.encoding.prepare(ids, uses, examples, seed)
            uses = np.zeros(len(ids), np.float32)
        self.ids, self.uses, self.rows = ids, uses, learner.fetch(ids).requires_grad_()
        self.vectors = encode(self.rows) if encode else self.rows

    def slopes(self) -> Slopes:
        """Of the table's rows, once the gradients of `vectors` have been sent back."""
        return self.ids, gradient(self.rows), self.uses


def gradient(leaf: Tensor) -> Tensor:
    return torch.zeros_like(leaf) if leaf.grad is None else leaf.grad
