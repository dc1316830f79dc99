"""Deals skip-gram's examples: the pairs of nodes that stand near each other on a walk."""

from typing import Any

import numpy as np

from dglwa.errors import InputError
from dglwa.graph.triples import FlatGraph
from dglwa.sampling.dealer import Columns, Dealer
from dglwa.sampling.samplers import NegativeSampler
from dglwa.sampling.walks import WalkSampler


class WalkDealer(Dealer):
    """An epoch has one new walk from each node. The other arguments are those of `Dealer`.

    A pair's relation is that of the step into its context, so its negatives have the right type.
    """

    deals_ahead = False  # DGL's random stream depends on the thread as well as on the seed

    def __init__(
        self,
        walks: WalkSampler,
        window: int,
        graph: FlatGraph,
        sampler: NegativeSampler,
        *arguments: Any,
        **options: Any,
    ) -> None:
        if window < 1:
            raise InputError(f"window must be 1 or more, not {window}.")
        if sampler.filtered or sampler.nearby:
            raise InputError(
                "Pairs from walks are not triples, so their negatives cannot be filtered or nearby."
            )
        super().__init__(graph, sampler, *arguments, **options)
        self.walks, self.starts = walks, walks.starts.numpy()[self.own_part(len(walks.starts))]
        places = np.arange(walks.length + 1)
        gaps = np.abs(places[:, None] - places)
        self.centre, self.context = np.nonzero((gaps > 0) & (gaps <= window))
        self.size = len(self.starts) * len(self.centre)
        whole_batches = self.batch_size * len(self.centre)
        self.block_size = max(1, self.block_size // whole_batches) * whole_batches

    def examples(self, epoch: int, block: int, seed: Any) -> Columns:
        count = self.block_size // len(self.centre)
        order = self.order(epoch, len(self.starts))[block * count : (block + 1) * count]
        nodes, relations, _ = (x.numpy() for x in self.walks(self.starts[order], int(seed)))
        is_back = self.context < self.centre
        step = relations[:, np.where(is_back, self.context, self.context - 1)]
        directed = np.where(is_back, self.schema.inverse(step), step)
        shuffled = np.random.default_rng(seed).permutation(directed.size)
        anchor, directed, answer = (
            column.astype(np.int32).ravel()[shuffled]
            for column in (nodes[:, self.centre], directed, nodes[:, self.context])
        )
        weight, no_triple = np.ones(len(anchor), np.float32), np.full(len(anchor), -1, np.int32)
        return anchor, directed, answer, weight, no_triple
