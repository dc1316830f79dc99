"""A step by autograd, through the scorer's message function."""

import numpy as np
import torch
from torch import Tensor

from dglwa._kernels.search import mark_all_known
from dglwa._kernels.train.losses import MASKED
from dglwa.sampling.batch import Batch
from dglwa.training.gathering import Gathered, gradient, recording
from dglwa.training.layouts import lay_out
from dglwa.training.trainer import Trainer


class Autograd:
    """Works for any scorer, loss, encoder and device."""

    name = "autograd"

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer
        # Torch's threads spin between operations, and would fight ours for the cores.
        trainer.entities.threaded = trainer.relations.threaded = False

    def __call__(self, batch: Batch) -> float:
        with recording(self.trainer):
            losses = [self._step(part) for part in batch.split(self.trainer.options.batch_size)]
        return float(torch.stack(losses).sum())

    def _step(self, batch: Batch) -> Tensor:
        trainer = self.trainer
        layout = lay_out(trainer.scorer, batch, trainer.uses_kernels)
        entities = Gathered(trainer, layout.entities, layout.entity_uses, batch.examples)
        r = trainer.relations.fetch(layout.relations).requires_grad_()
        loss = self._loss(batch, *layout.scores(entities.vectors, r))
        (loss / len(batch)).backward()
        trainer.update(entities.grads(), (layout.relations, gradient(r), layout.relation_uses))
        return loss.detach()

    def _loss(self, batch: Batch, pos: Tensor, neg: Tensor) -> Tensor:
        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(pos.device)

        offsets = None
        if len(batch.shared):
            each = np.tile(batch.offsets, (len(batch), 1))
            mark_all_known(each, batch.shared, batch.known, MASKED)
            offsets = tensor(each)
        weighting, weight = self.trainer.weighting, tensor(batch.weight)
        return weighting.losses(pos, neg, weight, batch.coefficients, offsets).sum()
