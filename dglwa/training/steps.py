"""The fused ways to take a step, and the choice between them and autograd."""

from typing import Protocol

import numpy as np
import torch

from dglwa.kernels import comparators
from dglwa.kernels.jit import Plan
from dglwa.kernels.losses import Constants, EachWithAll, EachWithItsOwn, loss_scratch
from dglwa.kernels.pairs import train_batches
from dglwa.kernels.products import SharedProducts
from dglwa.nn.model import has_kernel, row_layouts
from dglwa.training.autograd import Autograd
from dglwa.training.learner import Learner
from dglwa.training.sampler import Batch


class Stepper(Protocol):
    name: str

    def __call__(self, batch: Batch) -> float:
        """Train on a batch, or on several in a row, and return their summed loss."""


def choose_stepper(learner: Learner) -> Stepper:
    options, scorer = learner.options, learner.scorer
    if options.fused and has_kernel(scorer) and learner.loss.kernel and learner.encoding is None:
        if options.shared and scorer.comparator.kernel is comparators.Dot and not scorer.has_key:
            return FusedProducts(learner)
        if learner.team.size == 1:
            return FusedPairs(learner)
    return Autograd(learner)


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
        learner, k = self.learner, batch.negatives.shape[1]
        size = min(len(batch), learner.options.batch_size)
        loss = train_batches(
            self.plan,
            learner.entities.parameters(),
            learner.relations.parameters(),
            learner.entities.pending(2 * size + k * min(size, len(batch.negatives)))[0],
            learner.relations.pending(size)[0],
            batch.examples,
            batch.negatives,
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
        self.products = SharedProducts(plan, options.batch_size, k)

    def __call__(self, batch: Batch) -> float:
        learner, examples, negatives, n = (
            self.learner,
            batch.examples,
            batch.negatives[0],
            len(batch),
        )
        ids, uses, relation_uses = batch.touched(shared=True)
        entities, rows = learner.entities.values, ids
        if learner.team.size > 1:
            entities, rows = learner.fetch(ids), np.arange(len(ids), dtype=np.int32)
        loss, entity_slopes, relation_slopes = self.products.gradients(
            entities.numpy(),
            learner.relations.values.numpy(),
            examples._replace(anchor=rows[:n], answer=rows[n : 2 * n]),
            rows[2 * n :],
            negatives,
            batch.offsets,
            batch.known,
            batch.coefficients,
            self.constants,
        )
        learner.update(
            (ids, torch.from_numpy(entity_slopes), uses),
            (examples.relation, torch.from_numpy(relation_slopes), relation_uses),
        )
        return loss
