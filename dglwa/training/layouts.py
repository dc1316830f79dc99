"""The ways to lay a batch out for the message function, each the cheapest for some scorers.

A layout names the rows that it needs. From their vectors it gives the scores.
"""

import numpy as np
import torch
from torch import Tensor

from dglwa.nn.link_model import oriented_scores
from dglwa.nn.scorers.base import Scorer
from dglwa.sampling.batch import Batch

_RUN = 8

Scores = tuple[Tensor, Tensor]  # (examples,) of the answers, and (examples, k) of the negatives


def _parted(scores: Tensor) -> Scores:
    pos, neg = scores.split([1, scores.shape[1] - 1], 1)
    return pos.squeeze(1), neg


class Queries:
    """Each anchor faces its candidates."""

    rows_of = staticmethod(Batch.touched)

    def __init__(self, scorer: Scorer, batch: Batch) -> None:
        self.scorer, self.batch, self.flipped = scorer, batch, batch.examples.flipped
        self.entities, self.entity_uses, self.relation_uses = self.rows_of(batch)
        self.relations = batch.examples.relation

    def _parts(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        anchor, answer, shared, own = rows.split(self.batch.sizes)
        return anchor, answer, shared, own.unflatten(0, self.batch.own.shape)

    def _candidates(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        anchor, answer, shared, own = self._parts(rows)
        return anchor[:, None], torch.cat(
            [answer[:, None], shared.expand(len(own), -1, -1), own], 1
        )

    def scores(self, rows: Tensor, r: Tensor) -> Scores:
        anchor, candidates = self._candidates(rows)
        return _parted(oriented_scores(self.scorer, anchor, r[:, None], self.flipped, candidates))


class Facing(Queries):
    """A head query is a tail query by the inverse relation, so shared keys form one matrix."""

    def scores(self, rows: Tensor, r: Tensor) -> Scores:
        scorer, (anchor, answer, shared, own) = self.scorer, self._parts(rows)
        if self.flipped.any():
            r = torch.where(r.new_tensor(self.flipped[:, None]).bool(), scorer.inverse(r), r)
        query = scorer.query(anchor, r)
        neg = [scorer.comparator.matrix(query, shared)] if len(shared) else []
        neg += [scorer.comparator(query[:, None], own)] if own.numel() else []
        return scorer.comparator(query, answer), torch.cat(neg, 1) if neg[1:] else neg[0]


class Edges(Queries):
    """Each pair is an edge. Swapping ends is far cheaper on ids than on vectors."""

    rows_of = staticmethod(Batch.edges)

    def scores(self, rows: Tensor, r: Tensor) -> Scores:
        heads, tails = rows.unflatten(0, (2, len(r), -1))
        return _parted(self.scorer.score(heads, r[:, None], tails))


class Runs(Queries):
    """Examples stand in rows that share one copy of a wide relation.

    A short row is filled up with its first example.
    """

    def __init__(self, scorer: Scorer, batch: Batch) -> None:
        super().__init__(scorer, batch)
        order = np.argsort(self.relations, kind="stable")
        ordered = self.relations[order]
        column = (np.arange(len(order)) - np.searchsorted(ordered, ordered)) % _RUN
        self.grid, self.place = order[column == 0].repeat(_RUN), np.empty_like(order)
        self.place[order] = (np.cumsum(column == 0) - 1) * _RUN + column
        self.grid[self.place] = np.arange(len(order))
        self.relations = ordered[column == 0]
        self.relation_uses = np.bincount(self.place // _RUN, self.relation_uses).astype(np.float32)

    def scores(self, rows: Tensor, r: Tensor) -> Scores:
        grid, place = (torch.from_numpy(x).to(r.device) for x in (self.grid, self.place))
        anchor, candidates = (
            x.index_select(0, grid).unflatten(0, (-1, _RUN)) for x in self._candidates(rows)
        )
        flipped = self.flipped[self.grid].reshape(-1, _RUN)
        scores = oriented_scores(self.scorer, anchor, r[:, None, None], flipped, candidates)
        return _parted(scores.flatten(0, 1).index_select(0, place))


def lay_out(scorer: Scorer, batch: Batch) -> Queries:
    asks_heads = batch.examples.flipped.any()
    if scorer.is_wide:
        return Runs(scorer, batch)
    if not (scorer.has_key or scorer.has_message) and (scorer.has_inverse or not asks_heads):
        return Facing(scorer, batch)
    return Edges(scorer, batch) if asks_heads and not len(batch.shared) else Queries(scorer, batch)
