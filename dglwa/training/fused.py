"""The ways to take a step by the kernels."""

import numpy as np
import torch
from torch import Tensor

from dglwa._kernels.jit import Plan
from dglwa._kernels.train.bfloat16 import IS_NATIVE
from dglwa._kernels.train.losses import Constants, EachWithAll, EachWithItsOwn, loss_scratch
from dglwa._kernels.train.pairs import train_batches
from dglwa._kernels.train.products import SharedProducts
from dglwa.nn.scorers.fusion import row_layouts
from dglwa.sampling.batch import Batch
from dglwa.training.gathering import Gathered, recording
from dglwa.training.trainer import Trainer


class _Fused:
    name = "fused kernels"

    def __init__(self, trainer: Trainer) -> None:
        options, self.trainer = trainer.options, trainer
        weighting = trainer.weighting
        self.constants = Constants(
            *map(np.float32, (options.margin, options.temperature, weighting.shift))
        )
        self.formulas = {
            "operator": trainer.scorer.operator,
            "comparator": trainer.scorer.comparator.kernel,
            "loss": weighting.loss.kernel,
            "squash": weighting.fused_squash(options.sigmoid),
            "pairing": EachWithAll if options.pairing == "all" else EachWithItsOwn,
        }


class FusedPairs(_Fused):
    """Takes all the steps of a block in one call."""

    def __init__(self, trainer: Trainer) -> None:
        super().__init__(trainer)
        rules = {"entity": trainer.entities.rule, "relation": trainer.relations.rule}
        self.plan = Plan(shared=trainer.options.shared, **rules, **self.formulas)

    def __call__(self, batch: Batch) -> float:
        trainer, k = self.trainer, len(batch.offsets)
        size = min(len(batch), trainer.options.batch_size)
        loss = train_batches(
            self.plan,
            trainer.entities.parameters(),
            trainer.relations.parameters(),
            trainer.entities.pending((2 + batch.own.shape[1]) * size + len(batch.shared))[0],
            trainer.relations.pending(size)[0],
            batch.examples,
            batch.shared,
            batch.own,
            batch.offsets,
            batch.known,
            batch.coefficients,
            self.constants,
            np.empty(size, np.float32),
            np.empty((size, k), np.float32),
            loss_scratch(1, size, k),
            trainer.step,
        )
        trainer.step += -(-len(batch) // size)
        return loss


class FusedProducts(_Fused):
    def __init__(self, trainer: Trainer) -> None:
        super().__init__(trainer)
        options = trainer.options
        most = int(np.diff(trainer.schema.offsets).max())
        k = most if options.negatives == "all" else min(most, options.negatives)
        formulas, paired = (
            row_layouts(trainer.scorer) | self.formulas,
            options.bfloat16 and IS_NATIVE,
        )
        self.products = SharedProducts(formulas, paired, options.batch_size, k, trainer.dealer.own)

    def __call__(self, batch: Batch) -> float:
        trainer, (ids, uses, relation_uses) = self.trainer, batch.touched()
        if trainer.holds_every_vector:
            loss, grads, relation_grads = self._gradients(batch, trainer.entities.values, ids)
            entities = ids, grads, uses
        else:
            with recording(trainer):
                gathered = Gathered(trainer, ids, uses, batch.examples)
                vectors = gathered.vectors.detach()
                rows = np.arange(len(ids), dtype=np.int32)
                loss, grads, relation_grads = self._gradients(batch, vectors, rows)
                gathered.vectors.backward(grads)
            entities = gathered.grads()
        trainer.update(entities, (batch.examples.relation, relation_grads, relation_uses))
        return loss

    def _gradients(
        self, batch: Batch, vectors: Tensor, rows: np.ndarray
    ) -> tuple[float, Tensor, Tensor]:
        """The entities of `batch.touched` stand in `rows` of `vectors`."""
        anchor, answer, shared, own = np.split(rows, np.cumsum(batch.sizes[:3]))
        loss, entity_grads, relation_grads = self.products.gradients(
            vectors.numpy(),
            self.trainer.relations.values.numpy(),
            batch.examples._replace(anchor=anchor, answer=answer),
            own.reshape(batch.own.shape),
            shared,
            batch.shared,
            batch.offsets,
            batch.known,
            batch.coefficients,
            self.constants,
        )
        return loss, torch.from_numpy(entity_grads), torch.from_numpy(relation_grads)
