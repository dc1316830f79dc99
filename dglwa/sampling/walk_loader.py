"""Batches of pairs from weighted walks and their negatives, as DGL graphs."""

import dgl

from dglwa.data.load import load_flat
from dglwa.sampling.loader import EdgeLoader
from dglwa.sampling.samplers import NegativeSampler
from dglwa.sampling.walk_dealer import WalkDealer
from dglwa.sampling.walks import WalkSampler


class WalkLoader(EdgeLoader):
    """Each pass takes one new walk from each node, and gives skip-gram's `(positive, negative)`.

    `positive` joins each node of a walk to each that is at most `window` steps from it, and
    `negative` replaces that context. Both are homogeneous graphs, as `EdgeLoader` gives. Every
    pair has weight 1, since the graph's weights have already steered the walks.

    Parameters
    ----------
    graph, sampler, batch_size, seed
        See `EdgeLoader`. Only the sampler's `k` counts.
    length, weighted
        See `WalkSampler`.
    window : int
        The most steps between a node and its context.

    Examples
    --------
    >>> model = dglwa.nn.LinkModel(g, dglwa.nn.SkipGram(2 * len(g.etypes), 16))
    >>> loss = dglwa.nn.Unweighted(dglwa.nn.SoftplusLoss())
    >>> for positive, negative in dglwa.sampling.WalkLoader(g, length=4):
    ...     loss(model(positive), model(negative), positive.edata["weight"]).backward()
    """

    def __init__(
        self,
        graph: dgl.DGLGraph,
        sampler: NegativeSampler | None = None,
        batch_size: int = 1024,
        seed: int = 0,
        length: int = 10,
        window: int = 2,
        weighted: bool = True,
    ) -> None:
        super().__init__(graph, sampler, batch_size, seed)
        flat = load_flat(graph)
        walks, sampler = WalkSampler(flat, length, weighted), self.dealer.sampler
        self.dealer = WalkDealer(walks, window, flat, sampler, batch_size, seed, reciprocal=True)
