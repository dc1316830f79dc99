"""A step by autograd, through the scorer's message function."""

import numpy as np
import torch
from torch import Tensor

from dglwa.kernels.losses import MASKED
from dglwa.kernels.search import mark_all_known
from dglwa.training.batch import Batch
from dglwa.training.gathering import Gathered, gradient, recording
from dglwa.training.layouts import lay_out
from dglwa.training.learner import Learner


class Autograd:
    """Works for any scorer, loss, encoder and device."""

    name = "autograd"

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        # Torch's threads spin between operations, and would fight ours for the cores.
        learner.entities.threaded = learner.relations.threaded = False

    def __call__(self, batch: Batch) -> float:
        with recording(self.learner):
            losses = [self._step(part) for part in batch.split(self.learner.options.batch_size)]
        return float(torch.stack(losses).sum())

    def _step(self, batch: Batch) -> Tensor:
        learner, layout = self.learner, lay_out(self.learner.scorer, batch)
        entities = Gathered(learner, layout.entities, layout.entity_uses, batch.examples)
        r = learner.relations.fetch(layout.relations).requires_grad_()
        loss = self._loss(batch, *layout.scores(entities.vectors, r))
        (loss / len(batch)).backward()
        learner.update(entities.slopes(), (layout.relations, gradient(r), layout.relation_uses))
        return loss.detach()

    def _loss(self, batch: Batch, pos: Tensor, neg: Tensor) -> Tensor:
        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(pos.device)

        offsets = None
        if len(batch.shared):
            each = np.tile(batch.offsets, (len(batch), 1))
            mark_all_known(each, batch.shared, batch.known, MASKED)
            offsets = tensor(each)
        factors = [tensor(column) for column in batch.coefficients]
        return self.learner.loss.weighted(pos, neg, offsets, tensor(batch.weight), factors).sum()
