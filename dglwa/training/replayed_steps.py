"""A step on a GPU, by autograd, recorded once and then replayed."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from dglwa._kernels.train.losses import Coefficients
from dglwa.registry import is_built_in
from dglwa.sampling.batch import Batch
from dglwa.training.gathering import gradient
from dglwa.training.layouts import Queries, lay_out
from dglwa.training.masking import KnownMask
from dglwa.training.replay import Replay
from dglwa.training.trainer import Trainer


class ReplayedSteps:
    """The host only chooses each step's ids and rates. All the rest is in the recording."""

    name = "CUDA graphs"

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.mask = trainer, KnownMask(trainer.device)
        self.replay = Replay(trainer.device)
        self.tables = [trainer.entities, trainer.relations]
        self.tables += [table for _, table in trainer.dense.values()]
        self.total = torch.zeros((), device=trainer.device)

    @staticmethod
    def suits(trainer: Trainer) -> bool:
        """A user's own part may decide things on the host, which a recording would miss."""
        weighting = trainer.weighting
        is_own = is_built_in(type(trainer.scorer)) and is_built_in(type(weighting.loss))
        is_plain = is_own and weighting.fused_squash(False) is not None and trainer.uses_kernels
        return trainer.device.type != "cpu" and trainer.holds_every_vector and is_plain

    def __call__(self, batch: Batch) -> Tensor:
        self.total.zero_()
        with torch.enable_grad():
            for part in batch.split(self.trainer.options.batch_size):
                self._step(part)
        return self.total.clone()

    def _step(self, batch: Batch) -> None:
        trainer = self.trainer
        trainer.step += 1
        layout = lay_out(trainer.scorer, batch, shortcuts=True)
        schedule = [trainer.step, *(table.rate_at(trainer.step) for table in self.tables)]
        arrays = [
            *(ids.astype(np.int64) for ids in (layout.entities, layout.relations)),
            layout.entity_uses,
            layout.relation_uses,
            np.array(schedule, np.float32),
            np.stack([batch.weight, *batch.coefficients]),
            *layout.arrays,
            *(self.mask.arrays(batch) if len(batch.shared) else ()),
        ]
        keys = len(batch.known.ids) if len(batch.shared) else 0
        facts = type(layout).__name__, layout.has_flips, keys
        self.replay(partial(self._on_device, layout), arrays, facts)

    def _on_device(self, layout: Queries, *arrays: Tensor) -> tuple[()]:
        trainer, ids, uses = self.trainer, arrays[:2], arrays[2:4]
        (step, *rates), (weight, *factors) = arrays[4:6]
        of_layout, of_mask = arrays[6 : 6 + len(layout.arrays)], arrays[6 + len(layout.arrays) :]
        rows = [
            table.values.index_select(0, own).requires_grad_()
            for table, own in zip(self.tables, ids, strict=False)
        ]
        pos, neg = layout.scores(*rows, *of_layout)
        offsets = self.mask.on_device(*of_mask) if of_mask else None
        losses = trainer.weighting.losses(pos, neg, weight, Coefficients._make(factors), offsets)
        losses.mean().backward()
        self.total += losses.detach().sum()

        for table, own, leaf, used, rate in zip(self.tables, ids, rows, uses, rates, strict=False):
            table.update_on_device(own, gradient(leaf), used, step, rate)
        for (parameter, table), rate in zip(trainer.dense.values(), rates[2:], strict=True):
            if parameter.grad is not None:
                table.update_all(parameter.grad.reshape(1, -1), rate)
                parameter.grad = None
        return ()
