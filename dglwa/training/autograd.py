"""A step by autograd, through the scorer's message function."""

import torch
from torch import Tensor

from dglwa.devices import upload
from dglwa.sampling.batch import Batch
from dglwa.training.gathering import Gathered, gradient, recording
from dglwa.training.layouts import lay_out
from dglwa.training.masking import KnownMask
from dglwa.training.trainer import Trainer


class Autograd:
    """Works for any scorer, loss, encoder and device."""

    name = "autograd"

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.mask = trainer, KnownMask(trainer.device)
        # Torch's threads spin between operations, and would fight ours for the cores.
        trainer.entities.threaded = trainer.relations.threaded = False

    def __call__(self, batch: Batch) -> float | Tensor:
        """On a GPU the loss stays there, since reading it would wait for the step to finish."""
        with recording(self.trainer):
            losses = [self._step(part) for part in batch.split(self.trainer.options.batch_size)]
        total = torch.stack(losses).sum()
        return float(total) if total.is_cpu else total

    def _step(self, batch: Batch) -> Tensor:
        trainer = self.trainer
        layout = lay_out(trainer.scorer, batch, trainer.uses_kernels)
        entities = Gathered(trainer, layout.entities, layout.entity_uses, batch.examples)
        r = trainer.relations.fetch(layout.relations).requires_grad_()
        scores = layout.scores(entities.vectors, r, *upload(r.device, *layout.arrays))
        loss = self._loss(batch, *scores)
        (loss / len(batch)).backward()
        trainer.update(entities.grads(), (layout.relations, gradient(r), layout.relation_uses))
        return loss.detach()

    def _loss(self, batch: Batch, pos: Tensor, neg: Tensor) -> Tensor:
        offsets = self.mask.offsets(batch) if len(batch.shared) else None
        weighting, (weight,) = self.trainer.weighting, upload(pos.device, batch.weight)
        return weighting.losses(pos, neg, weight, batch.coefficients, offsets).sum()
