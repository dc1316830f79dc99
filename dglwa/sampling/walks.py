"""Random walks that take an edge in proportion to its weight."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import dgl
import numpy as np
import torch
from torch import Tensor

from dglwa.data.load import load_flat
from dglwa.errors import InputError
from dglwa.graph.triples import FlatGraph

_LIGHTEST = 1e-12  # of the heaviest; scaling can take a fact to 0, which would end a walk there


class Walks(NamedTuple):
    nodes: Tensor  # (walks, length + 1), numbered as `dgl.to_homogeneous` does it
    relations: Tensor  # (walks, length), directed: r + R is a step against an edge of r
    weights: Tensor  # (walks, length)


class WalkSampler:
    """ProbWalk's walks: from u, a step takes edge e with probability w(e) / Σ w(u's edges).

    A step may follow a training edge of any relation, in either direction (Wu et al. 2021).
    `sampler(starts, seed)` gives a walk from each start, as `nodes`, `relations` and `weights`. By
    default the starts are `sampler.starts`, which are all the nodes that have a training edge.

    Parameters
    ----------
    graph : dgl.DGLGraph
        Without masks, all its edges are used. An edge of weight 0 is never taken.
    length : int
        The steps in a walk.
    weighted : bool
        If false, each of a node's edges is equally likely, as in DeepWalk.

    Examples
    --------
    >>> walks = dglwa.sampling.WalkSampler(g, length=5)(seed=1)
    >>> walks.nodes.shape[1], walks.weights.shape[1]
    (6, 5)
    """

    def __init__(
        self, graph: dgl.DGLGraph | FlatGraph, length: int = 10, weighted: bool = True
    ) -> None:
        if length < 1:
            raise InputError(f"A walk's length must be 1 or more, not {length}.")
        flat = graph if isinstance(graph, FlatGraph) else load_flat(graph)
        self.length, self.weighted = length, weighted
        u, directed, v = (torch.from_numpy(x).long() for x in flat.train.queries(flat.schema))
        weight = torch.from_numpy(np.tile(flat.train.weight, 2))
        self.graph = dgl.graph((u, v), num_nodes=flat.schema.num_entities)
        self.graph.edata.update({dgl.ETYPE: directed, "weight": weight})
        self.graph.edata["odds"] = (weight / (weight.max() or 1)).clamp(min=_LIGHTEST).float()
        self.starts = u.unique()

    def __call__(self, starts: Any = None, seed: int = 0) -> Walks:
        starts = self.starts if starts is None else torch.as_tensor(starts).long().flatten()
        for node in starts[~torch.isin(starts, self.starts)][:1].tolist():
            raise InputError(f"No walk can start at node {node}, as it has no training edge.")
        with _one_dgl_thread():
            dgl.seed(seed % 2**31)
            nodes, edges, _ = dgl.sampling.random_walk(
                self.graph,
                starts,
                length=self.length,
                prob="odds" if self.weighted else None,
                return_eids=True,
            )
        return Walks(nodes, self.graph.edata[dgl.ETYPE][edges], self.graph.edata["weight"][edges])


@contextmanager
def _one_dgl_thread() -> Iterator[None]:
    """Each of DGL's threads has a random stream of its own, so several would not repeat a seed."""
    before = dgl.utils.get_num_threads()
    dgl.utils.set_num_threads(1)
    try:
        yield
    finally:
        dgl.utils.set_num_threads(before)
