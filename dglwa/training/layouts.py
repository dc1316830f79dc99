"""The ways to lay a batch out for the message function, each the cheapest for some scorers.

A layout names the rows that it needs, and any other `arrays`. From the rows' vectors, and those
arrays as tensors, it gives the scores. `NegativeGraph` is the definition, and the others broadcast
the same message function without building the graph.
"""

import numpy as np
import torch
from torch import Tensor

from dglwa.devices import take_rows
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
        self.scorer, self.batch = scorer, batch
        self.has_flips = bool(batch.examples.flipped.any())
        self.arrays: tuple[np.ndarray, ...] = (batch.examples.flipped[:, None],)
        self.entities, self.entity_uses, self.relation_uses = self.rows_of(batch)
        self.relations = batch.examples.relation

    def _parts(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        anchor, answer, shared, own = rows.split(self.batch.sizes)
        return anchor, answer, shared, own.unflatten(0, self.batch.own.shape)

    def _queries(self, anchor: Tensor, r: Tensor, flipped: Tensor) -> Tensor:
        """A head query is a tail query by the inverse relation."""
        if self.has_flips:
            r = torch.where(flipped, self.scorer.inverse(r), r)
        return self.scorer.query(anchor, r)

    def _oriented(self, anchor: Tensor, r: Tensor, answers: Tensor, flipped: Tensor) -> Tensor:
        """The message function on (n, 1, d) and (n, k, d), its ends swapped in flipped rows."""
        if not self.has_flips:
            return self.scorer.score(anchor, r, answers)
        heads, tails = torch.where(flipped, answers, anchor), torch.where(flipped, anchor, answers)
        return self.scorer.score(heads, r, tails)

    def _candidates(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        anchor, answer, shared, own = self._parts(rows)
        return anchor[:, None], torch.cat(
            [answer[:, None], shared.expand(len(own), -1, -1), own], 1
        )

    def scores(self, rows: Tensor, r: Tensor, *arrays: Tensor) -> Scores:
        anchor, candidates = self._candidates(rows)
        return _parted(self._oriented(anchor, r[:, None], candidates, arrays[0][..., None]))


class NegativeGraph(Queries):
    """The batch as a DGL graph, with an edge for each triple and each of its negatives.

    Shared negatives that the queries can face as one matrix form a chunked graph of their own.
    """

    def scores(self, rows: Tensor, r: Tensor, *arrays: Tensor) -> Scores:
        scorer, places = self.scorer, torch.arange(len(rows), device=rows.device)[:, None]
        anchor, candidates = (ids[..., 0] for ids in self._candidates(places))
        shared = len(self.batch.shared) * (_can_face(scorer, self.batch) and rows.is_cpu)
        candidates = torch.cat([candidates[:, :1], candidates[:, 1 + shared :]], 1)
        (swap,) = arrays
        heads = torch.where(swap, candidates, anchor).flatten()
        tails = torch.where(swap, anchor, candidates).flatten()
        on_edges = r.repeat_interleave(candidates.shape[1], 0, output_size=candidates.numel())
        if rows.is_cpu:
            scores = scorer.score_edges(rows, rows, heads, tails, on_edges)
        else:  # DGL may lack CUDA, and with it would wait for the device to check the edges
            scores = scorer.score(rows[heads], on_edges, rows[tails])
        pos, neg = _parted(scores.view(candidates.shape))
        if shared:
            vectors, _, keys, _ = self._parts(rows)
            queries = self._queries(vectors, r, swap)
            neg = torch.cat([scorer.comparator.chunk_scores(queries, keys), neg], 1)
        return pos, neg


class Facing(Queries):
    """Each query is computed once, and shared keys form one matrix."""

    def scores(self, rows: Tensor, r: Tensor, *arrays: Tensor) -> Scores:
        scorer, (anchor, answer, shared, own) = self.scorer, self._parts(rows)
        query = self._queries(anchor, r, *arrays)
        neg = [scorer.comparator.matrix(query, shared)] if len(shared) else []
        neg += [scorer.comparator(query[:, None], own)] if own.numel() else []
        return scorer.comparator(query, answer), torch.cat(neg, 1) if neg[1:] else neg[0]


class Edges(Queries):
    """Each pair is an edge. Swapping ends is far cheaper on ids than on vectors."""

    rows_of = staticmethod(Batch.edges)

    def scores(self, rows: Tensor, r: Tensor, *arrays: Tensor) -> Scores:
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
        grid, place = order[column == 0].repeat(_RUN), np.empty_like(order)
        place[order] = (np.cumsum(column == 0) - 1) * _RUN + column
        grid[place] = np.arange(len(order))
        self.arrays = grid, place, batch.examples.flipped[grid].reshape(-1, _RUN, 1, 1)
        self.relations = ordered[column == 0]
        self.relation_uses = np.bincount(place // _RUN, self.relation_uses).astype(np.float32)

    def scores(self, rows: Tensor, r: Tensor, *arrays: Tensor) -> Scores:
        grid, place, flipped = arrays
        anchor, candidates = (
            take_rows(x, grid).unflatten(0, (-1, _RUN)) for x in self._candidates(rows)
        )
        scores = self._oriented(anchor, r[:, None, None], candidates, flipped)
        return _parted(take_rows(scores.flatten(0, 1), place))


def _can_face(scorer: Scorer, batch: Batch) -> bool:
    """Whether every example is a query vector against plain entity vectors."""
    has_plain_keys = not (scorer.has_key or scorer.has_message)
    return has_plain_keys and (scorer.has_inverse or not batch.examples.flipped.any())


def lay_out(scorer: Scorer, batch: Batch, shortcuts: bool) -> Queries:
    if scorer.has_message or not shortcuts:
        return NegativeGraph(scorer, batch)
    if scorer.is_wide:
        return Runs(scorer, batch)
    if _can_face(scorer, batch):
        return Facing(scorer, batch)
    swaps_ids = batch.examples.flipped.any() and not len(batch.shared)
    return Edges(scorer, batch) if swaps_ids else Queries(scorer, batch)
