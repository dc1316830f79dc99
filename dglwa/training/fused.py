"""The ways to take a step by the kernels."""

import numpy as np
import torch
from torch import Tensor

from dglwa.kernels.jit import Plan
from dglwa.kernels.losses import Constants, EachWithAll, EachWithItsOwn, loss_scratch
from dglwa.kernels.pairs import train_batches
from dglwa.kernels.products import SharedProducts
from dglwa.nn.model import row_layouts
from dglwa.training.batch import Batch
from dglwa.training.gathering import Gathered, recording
from dglwa.training.learner import Learner


class _Fused:
    name = "fused kernels"

    def __init__(self, learner: Learner) -> None:
        options, self.learner = learner.options, learner
        self.constants = Constants(
            *map(np.float32, (options.margin, options.temperature, options.shift))
        )
        self.formulas = {
            "operator": learner.scorer.operator,
            "comparator": learner.scorer.comparator.kernel,
            "loss": learner.loss.kernel,
            "link": options.link,
            "pairing": EachWithAll if options.pairing == "all" else EachWithItsOwn,
        }


class FusedPairs(_Fused):
    """Takes all the steps of a block in one call."""

    def __init__(self, learner: Learner) -> None:
        super().__init__(learner)
        rules = {"entity": learner.entities.rule, "relation": learner.relations.rule}
        self.plan = Plan(shared=learner.options.shared, **rules, **self.formulas)

    def __call__(self, batch: Batch) -> float:
        learner, k = self.learner, len(batch.offsets)
        size = min(len(batch), learner.options.batch_size)
        loss = train_batches(
            self.plan,
            learner.entities.parameters(),
            learner.relations.parameters(),
            learner.entities.pending((2 + batch.own.shape[1]) * size + len(batch.shared))[0],
            learner.relations.pending(size)[0],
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
            learner.step,
        )
        learner.step += -(-len(batch) // size)
        return loss


class FusedProducts(_Fused):
    def __init__(self, learner: Learner) -> None:
        super().__init__(learner)
        options = learner.options
        most = int(np.diff(learner.schema.offsets).max())
        k = most if options.negatives == "all" else min(most, options.negatives)
        plan = Plan(**row_layouts(learner.scorer), **self.formulas)
        self.products = SharedProducts(plan, options.batch_size, k, options.nearby + 1)

    def __call__(self, batch: Batch) -> float:
        learner, (ids, uses, relation_uses) = self.learner, batch.touched()
        if learner.holds_every_vector:
            loss, slopes, relation_slopes = self._gradients(batch, learner.entities.values, ids)
            entities = ids, slopes, uses
        else:
            with recording(learner):
                gathered = Gathered(learner, ids, uses, batch.examples)
                vectors, rows = gathered.vectors.detach(), np.arange(len(ids), dtype=np.int32)
                loss, slopes, relation_slopes = self._gradients(batch, vectors, rows)
                gathered.vectors.backward(slopes)
            entities = gathered.slopes()
        learner.update(entities, (batch.examples.relation, relation_slopes, relation_uses))
        return loss

    def _gradients(
        self, batch: Batch, vectors: Tensor, rows: np.ndarray
    ) -> tuple[float, Tensor, Tensor]:
        """The entities of `batch.touched` stand in `rows` of `vectors`."""
        anchor, answer, shared, own = np.split(rows, np.cumsum(batch.sizes[:3]))
        loss, entity_slopes, relation_slopes = self.products.gradients(
            vectors.numpy(),
            self.learner.relations.values.numpy(),
            batch.examples._replace(anchor=anchor, answer=answer),
            own.reshape(batch.own.shape),
            shared,
            batch.shared,
            batch.offsets,
            batch.known,
            batch.coefficients,
            self.constants,
        )
        return loss, torch.from_numpy(entity_slopes), torch.from_numpy(relation_slopes)
