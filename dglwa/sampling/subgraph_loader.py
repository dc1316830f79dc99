"""Batches of training queries, each with its subgraph."""

from collections.abc import Callable, Iterator
from typing import Any

import dgl
import numpy as np
import torch
from torch import Tensor

from dglwa._kernels.paths.subgraphs import Subgraphs
from dglwa._kernels.threads import ahead
from dglwa.errors import InputError
from dglwa.graph.subgraph_batches import as_batch
from dglwa.sampling.subgraphs import SubgraphSampler


class SubgraphLoader:
    """Each pass gives shuffled training queries as `(subgraphs, weight)`, with their facts hidden.

    Every training edge makes two queries, one for each end. `subgraphs` is a batched DGL graph from
    `SubgraphSampler`, and `weight` has the scaled weight of each query's fact.

    Parameters
    ----------
    graph : dgl.DGLGraph or SubgraphSampler
        A graph gets a sampler with the default settings.
    queries : int
        How many a pass gives. By default each one once, which is `epoch_size`.
    batch_size : int
        The queries in a batch.
    seed : int
        Fixes the order of every pass.
    weight : array
        One for each training edge, to give in place of its own.

    Examples
    --------
    >>> for subgraphs, weight in dglwa.sampling.SubgraphLoader(g, queries=32):
    ...     assert subgraphs.batch_size == len(weight) == 16
    """

    def __init__(
        self,
        graph: dgl.DGLGraph | SubgraphSampler,
        queries: int | None = None,
        batch_size: int = 16,
        seed: int = 0,
        weight: np.ndarray | None = None,
    ) -> None:
        for name, count in (("queries", queries), ("batch_size", batch_size)):
            if count is not None and count < 1:
                raise InputError(f"{name} must be 1 or more, not {count}.")
        self.sampler = graph if isinstance(graph, SubgraphSampler) else SubgraphSampler(graph)
        self.epoch_size = 2 * len(self.sampler.train)
        self.queries, self.batch_size = queries or self.epoch_size, batch_size
        self.weight = self.sampler.train.weight if weight is None else weight
        self._random = np.random.default_rng(seed)

    def __len__(self) -> int:
        return -(-self.queries // self.batch_size)

    def __iter__(self) -> Iterator[tuple[dgl.DGLGraph, Tensor]]:
        return ((as_batch(cut), torch.from_numpy(weight)) for cut, weight in self.cuts())

    def cuts(
        self, batches: range | None = None, pack: Callable[[Subgraphs], Any] | None = None
    ) -> Iterator[tuple[Any, np.ndarray]]:
        """A pass, or some of its batches, as the arrays that the network's kernels take.

        The threads that cut them also `pack` them, for a GPU, which needs them all to keep up.
        """
        train, batches = self.sampler.train, range(len(self)) if batches is None else batches
        anchor, directed, answer = train.queries(self.sampler.schema)
        epochs = -(-self.queries // self.epoch_size)
        order = np.concatenate([self._random.permutation(self.epoch_size) for _ in range(epochs)])
        order = order[: self.queries]

        def batch(number: int) -> tuple[Any, np.ndarray]:
            rows = order[number % len(self) * self.batch_size :][: self.batch_size]
            cut = self.sampler.cut(anchor[rows], directed[rows], answer[rows])
            return pack(cut) if pack else cut, self.weight[rows % len(train)]

        return ahead(batch, batches, most=16 if pack else 4)
