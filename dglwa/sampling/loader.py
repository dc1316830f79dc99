"""Batches of training edges and their negatives, as DGL graphs."""

from collections.abc import Iterator

import dgl
import numpy as np

from dglwa.data.load import load_flat, unwrapped
from dglwa.errors import InputError
from dglwa.graph.edge_graphs import ASKS_HEAD, GraphForm
from dglwa.graph.edges import relation_feature
from dglwa.graph.triples import Triples
from dglwa.sampling.dealer import Dealer
from dglwa.sampling.samplers import NegativeSampler, Uniform


class EdgeLoader:
    """Each pass is one shuffled epoch of a graph's training edges, as `(positive, negative)`.

    Both are DGL graphs on all the nodes of `graph`. Edge i of `positive` has its negatives next to
    each other in `negative`. `edata["weight"]` is the weight of the positive edge, and
    `edata["asks_head"]` says which end was corrupted. `positive.edata["triple"]` numbers the
    training triples, the same in every epoch. These are the batches that `fit` trains on.

    Parameters
    ----------
    graph : dgl.DGLGraph
        Without masks, all its edges are used. An edge of weight 0 serves only as a negative.
    sampler : NegativeSampler
        By default `Uniform(k=1)`.
    batch_size : int
        The positive edges in a batch.
    seed : int
        Fixes the order and the negatives of every epoch.
    keep_types : bool
        Give graphs with the types and node features of `graph`. By default they are homogeneous,
        as from `dgl.to_homogeneous`, with relations in `edata[dgl.ETYPE]`. That is far quicker
        where there are many relations.

    Examples
    --------
    >>> for positive, negative in dglwa.sampling.EdgeLoader(g, dglwa.sampling.Bernoulli(k=8)):
    ...     assert negative.num_edges() == 8 * positive.num_edges()
    """

    def __init__(
        self,
        graph: dgl.DGLGraph,
        sampler: NegativeSampler | None = None,
        batch_size: int = 1024,
        seed: int = 0,
        keep_types: bool = False,
    ) -> None:
        if batch_size < 1:
            raise InputError(f"batch_size must be 1 or more, not {batch_size}.")
        if not isinstance(sampler, NegativeSampler | None):
            raise InputError("EdgeLoader takes a sampler from dglwa.sampling, such as Uniform(k).")
        if not isinstance(graph := unwrapped(graph), dgl.DGLGraph):
            raise InputError("EdgeLoader takes a DGL graph, such as dglwa.read_graph gives.")
        flat = load_flat(graph)
        # With a row for each direction, an example's relation is its directed relation.
        self.dealer = Dealer(flat, sampler or Uniform(), batch_size, seed, reciprocal=True)
        self.form = GraphForm(flat.schema, graph if keep_types else None)
        self.relation_feature = None if keep_types else relation_feature(graph)
        self.epoch = 0  # the passes that have begun

    def __len__(self) -> int:
        return -(-self.dealer.size // self.dealer.batch_size)

    def __iter__(self) -> Iterator[tuple[dgl.DGLGraph, dgl.DGLGraph]]:
        self.epoch += 1
        epoch, dealer = self.epoch, self.dealer
        for block in range(dealer.blocks):
            for batch in dealer.block(epoch, block)[0].split(dealer.batch_size):
                anchor, directed, _, answer = batch.examples
                queries = anchor, directed, batch.weight
                repeated = (column.repeat(dealer.own) for column in queries)
                positive = self._graph(answer, *queries, triple=batch.triple.astype(np.int64))
                yield positive, self._graph(batch.own.ravel(), *repeated)

    def _graph(self, answer: np.ndarray, *queries: np.ndarray, **more: np.ndarray) -> dgl.DGLGraph:
        (anchor, directed, weight), schema = queries, self.form.schema
        features = {"weight": weight, ASKS_HEAD: directed >= schema.num_relations} | more
        triples = Triples.answering(schema, anchor, directed, answer)
        if self.relation_feature:  # the name that the user's own model reads
            features[self.relation_feature] = schema.relation_numbers[triples.relation]
        return self.form.build(triples, **features)[0]
