"""The vectors that a step scores, and the way from their gradients back to the entity table."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from dglwa._kernels.train.pairs import Examples
from dglwa.training.table import Gradients
from dglwa.training.trainer import Trainer


@contextmanager
def recording(trainer: Trainer) -> Iterator[None]:
    """Autograd is on within, and the caller's random state comes back afterwards."""
    gpus = [trainer.device.index] if trainer.device.type == "cuda" else []
    with torch.enable_grad(), torch.random.fork_rng(gpus):
        yield


class Gathered:
    """`vectors` has a row for each id, from whichever rank holds it, and through any encoder."""

    def __init__(
        self, trainer: Trainer, ids: np.ndarray, uses: np.ndarray, examples: Examples
    ) -> None:
        # Dropout and neighbours follow from the step, so a resumed run needs no random state.
        seed = (trainer.options.seed * 1_000_003 + trainer.step) * trainer.group.size
        generator, encode = torch.default_generator, None
        if trainer.device.type == "cuda":
            generator = torch.cuda.default_generators[trainer.device.index]
        generator.manual_seed(seed + trainer.group.rank)
        if trainer.encoding is not None:
            ids, encode = trainer.encoding.prepare(ids, uses, examples, seed)
            uses = np.zeros(len(ids), np.float32)
        self.ids, self.uses, self.rows = ids, uses, trainer.fetch(ids).requires_grad_()
        self.vectors = encode(self.rows) if encode else self.rows

    def grads(self) -> Gradients:
        """Of the table's rows, once the gradients of `vectors` have been sent back."""
        return self.ids, gradient(self.rows), self.uses


def gradient(leaf: Tensor) -> Tensor:
    return torch.zeros_like(leaf) if leaf.grad is None else leaf.grad
