"""A step by autograd, through the scorer's message function."""

import numpy as np
import torch
from torch import Tensor

from dglwa.kernels.losses import MASKED
from dglwa.kernels.search import mark_all_known
from dglwa.nn.model import oriented_scores
from dglwa.training.learner import Learner
from dglwa.training.sampler import Batch

_RUN = 8

Runs = tuple[np.ndarray, np.ndarray]


class Autograd:
    """Works for any scorer, loss, encoder and device."""

    name = "autograd"

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.gpus = [learner.device.index] if learner.device.type == "cuda" else []
        # Torch's threads spin between operations, and would fight ours for the cores.
        learner.entities.threaded = learner.relations.threaded = False

    def __call__(self, batch: Batch) -> float:
        with torch.enable_grad(), torch.random.fork_rng(self.gpus):
            losses = [self._step(part) for part in batch.split(self.learner.options.batch_size)]
        return float(torch.stack(losses).sum())

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.learner.device)

    def _step(self, batch: Batch) -> Tensor:
        learner, shared = self.learner, self.learner.options.shared
        ids, uses, relation_uses = batch.touched(shared)
        scorer, encode = learner.scorer, None
        # Swapping the ends of head queries is far cheaper on their ids than on their vectors.
        as_edges = (
            not (shared or scorer.has_inverse or scorer.is_wide) and batch.examples.flipped.any()
        )
        if as_edges:
            ids, uses = batch.edges()
        # Dropout and neighbours follow from the step, so a resumed run needs no random state.
        seed = (
            learner.options.seed * 1_000_003 + learner.step
        ) * learner.team.size + learner.team.rank
        (
            torch.cuda.default_generators[self.gpus[0]] if self.gpus else torch.default_generator
        ).manual_seed(seed)
        if learner.encoding is not None:
            ids, uses, encode = learner.encoding.prepare(ids, uses, batch.examples, seed)
        rows = learner.fetch(ids).requires_grad_()
        relations, runs = batch.examples.relation, None
        if scorer.is_wide:
            runs = _runs(relations)
            relations, relation_uses = (
                relations[runs[0][:, 0]],
                np.bincount(runs[1] // _RUN, relation_uses).astype(np.float32),
            )
        r = learner.relations.fetch(relations).requires_grad_()
        vectors = encode(rows) if encode else rows
        if as_edges:
            heads, tails = (end.unflatten(0, (len(batch), -1)) for end in vectors.chunk(2))
            scores = scorer.score(heads, r[:, None], tails)
            pos, neg = scores[:, 0], scores[:, 1:]
        else:
            pos, neg = self._scores(batch, vectors, r, runs)

        offsets = None
        if shared:
            each = np.tile(batch.offsets, (len(batch), 1))
            mark_all_known(each, batch.negatives[0], batch.known, MASKED)
            offsets = self._tensor(each)
        factors = [self._tensor(column) for column in batch.coefficients]
        loss = learner.loss.weighted(pos, neg, offsets, self._tensor(batch.weight), factors).sum()
        (loss / len(batch)).backward()
        learner.update((ids, _slopes(rows), uses), (relations, _slopes(r), relation_uses))
        return loss.detach()

    def _scores(
        self, batch: Batch, rows: Tensor, r: Tensor, runs: Runs | None
    ) -> tuple[Tensor, Tensor]:
        scorer, n, flipped = self.learner.scorer, len(batch), batch.examples.flipped
        anchor, answer, negatives = rows.split([n, n, len(rows) - 2 * n])
        if scorer.has_inverse and flipped.any() and not runs:
            r, flipped = (
                torch.where(self._tensor(flipped)[:, None], scorer.inverse(r), r),
                np.zeros(n, bool),
            )
        if self.learner.options.shared and not (scorer.has_key or flipped.any() or runs):
            query = scorer.query(anchor, r)
            return scorer.comparator(query, answer), scorer.comparator.matrix(query, negatives)
        negatives = negatives.view(*batch.negatives.shape, -1).expand(n, -1, -1)
        candidates = torch.cat([answer[:, None], negatives], 1)
        if runs:
            grid, place = map(self._tensor, runs)
            anchor, candidates = (
                x.index_select(0, grid.ravel()).unflatten(0, grid.shape)
                for x in (anchor, candidates)
            )
            scores = oriented_scores(
                scorer, anchor[:, :, None], r[:, None, None], flipped[runs[0]], candidates
            )
            scores = scores.flatten(0, 1).index_select(0, place)
        else:
            scores = oriented_scores(scorer, anchor[:, None], r[:, None], flipped, candidates)
        return scores[:, 0], scores[:, 1:]


def _runs(relation: np.ndarray) -> Runs:
    """Examples in rows that share one copy of their relation, and each example's place there.

    A short row is filled up with its first example.
    """
    order = np.argsort(relation, kind="stable")
    column = (np.arange(len(order)) - np.searchsorted(relation[order], relation[order])) % _RUN
    grid, place = order[column == 0].repeat(_RUN), np.empty_like(order)
    place[order] = (np.cumsum(column == 0) - 1) * _RUN + column
    grid[place] = np.arange(len(order))
    return grid.reshape(-1, _RUN), place


def _slopes(rows: Tensor) -> Tensor:
    return torch.zeros_like(rows) if rows.grad is None else rows.grad
