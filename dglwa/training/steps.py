"""Three ways to take the same steps: two fused, and autograd through the message function."""

from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from dglwa.kernels import comparators
from dglwa.kernels.jit import Plan
from dglwa.kernels.losses import MASKED, Constants, EachWithAll, EachWithItsOwn, loss_scratch
from dglwa.kernels.pairs import train_batches
from dglwa.kernels.products import SharedProducts
from dglwa.kernels.search import mark_all_known
from dglwa.nn.model import has_kernel, oriented_scores, row_layouts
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
        ids, uses, relation_uses = _touched(batch, shared=True)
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


def _touched(batch: Batch, shared: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Anchors, answers and negatives; their uses for the penalty; and the relations' uses.

    A triple's own negatives are penalised as one more triple. Shared negatives are not.
    """
    n, k = len(batch), batch.negatives.shape[1]
    ids = np.concatenate([batch.examples.anchor, batch.examples.answer, batch.negatives.ravel()])
    shares = np.array([1, 1, 0] if shared else [2, 1, 1 / k], np.float32) / np.float32(n)
    uses = np.repeat(shares, [n, n, batch.negatives.size])
    return ids, uses, uses[:n]


class Autograd:
    """Works for any scorer, loss, encoder and device."""

    name = "autograd"

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        # Torch's threads spin between operations, and would fight ours for the cores.
        learner.entities.threaded = learner.relations.threaded = False

    def __call__(self, batch: Batch) -> float:
        with torch.enable_grad(), torch.random.fork_rng([]):
            losses = [self._step(part) for part in batch.split(self.learner.options.batch_size)]
        return float(torch.stack(losses).sum())

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.learner.device)

    def _step(self, batch: Batch) -> Tensor:
        learner, shared = self.learner, self.learner.options.shared
        ids, uses, relation_uses = _touched(batch, shared)
        encode: Any = None
        # Dropout and neighbours follow from the step, so a resumed run needs no random state.
        seed = (
            learner.options.seed * 1_000_003 + learner.step
        ) * learner.team.size + learner.team.rank
        (torch.default_generator if learner.device.type == "cpu" else torch.cuda).manual_seed(seed)
        if learner.encoding is not None:
            ids, uses, encode = learner.encoding.prepare(ids, uses, batch.examples, seed)
        rows = learner.fetch(ids).requires_grad_()
        r = learner.relations.fetch(batch.examples.relation).requires_grad_()
        pos, neg = self._scores(batch, encode(rows) if encode else rows, r)

        offsets = None
        if shared:
            each = np.tile(batch.offsets, (len(batch), 1))
            mark_all_known(each, batch.negatives[0], batch.known, MASKED)
            offsets = self._tensor(each)
        factors = [self._tensor(column) for column in batch.coefficients]
        loss = learner.loss.weighted(pos, neg, offsets, self._tensor(batch.weight), factors).sum()
        (loss / len(batch)).backward()
        learner.update(
            (ids, _slopes(rows), uses), (batch.examples.relation, _slopes(r), relation_uses)
        )
        return loss.detach()

    def _scores(self, batch: Batch, rows: Tensor, r: Tensor) -> tuple[Tensor, Tensor]:
        scorer, n, flipped = self.learner.scorer, len(batch), batch.examples.flipped
        anchor, answer, negatives = rows.split([n, n, len(rows) - 2 * n])
        if scorer.has_inverse and flipped.any():
            r, flipped = (
                torch.where(self._tensor(flipped)[:, None], scorer.inverse(r), r),
                np.zeros(n, bool),
            )
        if self.learner.options.shared and not scorer.has_key and not flipped.any():
            query = scorer.query(anchor, r)
            return scorer.comparator(query, answer), scorer.comparator.matrix(query, negatives)
        negatives = negatives.view(*batch.negatives.shape, -1).expand(n, -1, -1)
        candidates = torch.cat([answer[:, None], negatives], 1)
        scores = oriented_scores(scorer, anchor[:, None], r[:, None], flipped, candidates)
        return scores[:, 0], scores[:, 1:]


def _slopes(rows: Tensor) -> Tensor:
    return torch.zeros_like(rows) if rows.grad is None else rows.grad
