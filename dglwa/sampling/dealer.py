"""Deals each epoch into blocks of batches, with their negatives.

A block depends only on the seed, the epoch and its place, so a resumed run needs no random state.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from dglwa._kernels.search import group_rows
from dglwa._kernels.tiles import round_up
from dglwa._kernels.train.sampling import fill_examples, fill_shuffled, put_nearby
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.triples import FlatGraph
from dglwa.sampling.batch import Batch, as_examples
from dglwa.sampling.samplers import Corrupter, NegativeSampler, Shared

_PAIRS_IN_BLOCK = 1 << 20
_BATCHES_IN_BLOCK = 512

Columns = tuple[
    np.ndarray, ...
]  # anchor, directed relation, answer, weight, and the triple's place


class Dealer:
    """Deals `graph.train`, whose weights each batch carries as they are.

    If the graph has non-links, each example has one more negative, which is a known non-link where
    its query has any. With `reciprocal`, a head query has a relation row of its own. `share` is a
    rank and the number of ranks, each of which deals from its own part of the triples.
    """

    deals_ahead = True  # whether another thread may deal a block

    def __init__(
        self,
        graph: FlatGraph,
        sampler: NegativeSampler,
        batch_size: int,
        seed: int = 0,
        reciprocal: bool = False,
        share: tuple[int, int] = (0, 1),
    ) -> None:
        schema, triples = graph.schema, graph.train
        self.schema, self.sampler, self.batch_size = schema, sampler, batch_size
        self.seed, (self.rank, self.ranks) = seed, share
        self.relation_rows = schema.num_relations * (2 if reciprocal else 1)
        self.corrupter = Corrupter(schema, triples, sampler)
        self.is_shared = isinstance(sampler, Shared)
        non_links = graph.non_links.get("train")
        self.non_links = Adjacency(schema, non_links) if non_links else None
        self.own = (0 if self.is_shared else sampler.k) + sampler.nearby + bool(non_links)
        self.degree = triples.degrees(schema)
        self.num_triples = len(triples)
        if self.ranks > 1:
            triples = triples[self.own_part(len(triples))]
        # One row of integers to a triple, so that a shuffled read costs one cache miss. The weight
        # travels in it as its bits, and `examples` reads them as a float again.
        weight_bits = triples.weight.astype(np.float32, copy=False).view(np.int32)
        self.table = np.stack([*triples.columns[:3], weight_bits], 1)
        self.size = len(triples) * (2 if self.is_shared else 1)
        batches = _PAIRS_IN_BLOCK // (batch_size * max(1, self.own))
        self.block_size = batch_size * int(np.clip(batches, 1, _BATCHES_IN_BLOCK))
        self._order_of: tuple[int, np.ndarray] = (0, np.empty(0, np.int32))

    @property
    def blocks(self) -> int:
        return -(-self.size // self.block_size)

    def own_part(self, count: int) -> np.ndarray:
        """Of that many items. Ranks must take equally many steps, so the last parts wrap round."""
        return np.arange(self.rank, round_up(count, self.ranks), self.ranks) % count

    def order(self, epoch: int, count: int) -> np.ndarray:
        """The epoch's shuffle of the items that it deals."""
        if self._order_of[0] != epoch:
            order = np.empty(count, np.int32)
            fill_shuffled(order, self._seeds(epoch, self.blocks)[0])
            self._order_of = (epoch, order)
        return self._order_of[1]

    def _seeds(self, epoch: int, block: int) -> np.ndarray:
        sequence = np.random.SeedSequence([self.seed, self.rank, epoch, block])
        return sequence.generate_state(3, np.uint64)

    def examples(self, epoch: int, block: int, seed: Any) -> Columns:
        """Those of one block, before they have negatives."""
        first, head_shares = block * self.block_size, self.corrupter.head_shares
        order = self.order(epoch, self.size)[first : first + self.block_size]
        columns = np.empty((4, len(order)), np.int32)
        fill_examples(columns, self.table, order, self.is_shared, head_shares, seed)
        triple = order >> self.is_shared
        if self.ranks > 1:
            triple = (self.rank + self.ranks * triple) % self.num_triples
        return *columns[:3], columns[3].view(np.float32), triple

    def block(self, epoch: int, block: int) -> list[Batch]:
        """Batches with shared negatives; or else one long batch, to be cut by `batch_size`."""
        corrupter, seeds = self.corrupter, self._seeds(epoch, block)
        anchor, directed, answer, weight, triple = self.examples(epoch, block, seeds[0])
        negatives, known = corrupter.draw(anchor, directed, answer, self.own, seeds[1])
        if (adjacency := corrupter.adjacency) and self.sampler.nearby:
            answers = known if corrupter.filtered else adjacency.known(anchor, directed)
            queries = anchor, directed, corrupter.low, corrupter.high, answers
            put_nearby(negatives, self.sampler.nearby, *queries, adjacency.starts, seeds[2])
        if self.non_links:
            false = self.non_links.known(anchor, directed)
            rows = np.flatnonzero(false.stop > false.start)
            drawn = np.random.default_rng(seeds[2]).integers(false.start[rows], false.stop[rows])
            negatives[rows, -1] = false.ids[drawn]
        whole = Batch(
            examples=as_examples(anchor, directed, answer, self.relation_rows),
            weight=weight,
            triple=triple,
            shared=np.zeros(0, np.int32),
            own=negatives,
            offsets=np.zeros(self.own, np.float32),
            known=known,
        )
        if isinstance(self.sampler, Shared):
            return self._share(self.sampler, whole, directed, np.random.default_rng(seeds[1]))
        return [whole]

    def _share(
        self, sampler: Shared, whole: Batch, directed: np.ndarray, rng: np.random.Generator
    ) -> list[Batch]:
        """A batch asks for one node type, so that its negatives can be of that type."""
        batches = []
        for rows in group_rows(self.schema.answer_types[directed]):
            ids = range(*self.schema.answer_range(directed[rows[0]]))
            answers = whole.examples.answer[rows]
            degrees = int(self.degree[ids.start : ids.stop].sum())
            for first in range(0, len(rows), self.batch_size):
                drawn, offsets = self._draw_shared(sampler, ids, answers, degrees, rng)
                batch = whole.take(rows[first : first + self.batch_size])
                batches.append(
                    replace(batch, shared=drawn, offsets=np.append(offsets, whole.offsets))
                )
        return [batches[i] for i in rng.permutation(len(batches))]

    def _draw_shared(
        self,
        sampler: Shared,
        ids: range,
        answers: np.ndarray,
        degrees: int,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sorted negatives from a range of ids, and the offsets of their scores.

        An entity drawn twice as often as under a uniform draw must count half in the softmax.
        """
        if sampler.k >= len(ids):
            return np.arange(ids.start, ids.stop, dtype=np.int32), np.zeros(len(ids), np.float32)
        drawn = rng.integers(ids.start, ids.stop, sampler.k, np.int32)
        by_degree = round(sampler.popular * sampler.k)
        drawn[:by_degree] = answers[rng.integers(len(answers), size=by_degree)]
        drawn.sort()
        advantage = 1 - sampler.popular + sampler.popular * len(ids) / degrees * self.degree[drawn]
        return drawn, -np.log(advantage).astype(np.float32)
