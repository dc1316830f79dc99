"""A network that scores a query's candidates by the weighted paths from its anchor."""

from typing import NamedTuple

import dgl
import torch
from torch import Tensor, nn

from dglwa._kernels.paths.subgraphs import INPUTS
from dglwa._kernels.row import MAX_WIDTH
from dglwa._kernels.switch import kernels_enabled
from dglwa.devices import beside, sum_rows, take_rows
from dglwa.errors import InputError
from dglwa.graph.subgraph_batches import from_batch
from dglwa.nn.paths.fused import fused_logits
from dglwa.nn.paths.layers import Links, PathLayers


class PathScores(NamedTuple):
    nodes: Tensor  # a logit for each node of the batch
    elsewhere: Tensor  # for each query, the logit of its answer lying outside its subgraph


class PathNetwork(nn.Module):
    """Bellman-Ford message passing from each query's anchor, as in NBFNet, on its subgraph alone.

    It has no vector for any entity, so it serves any graph with the same relations. The anchor
    starts at the vector of the query's relation q, and every node adds a linear map of its inputs.
    With w an edge's weight, n its norm, and a and b learned vectors, each layer computes::

        s(v) = h(v) + the sum over edges (u, r, v) of h(u) * relation(r, q) * (a + b * w) * n
        h(v) = h(v) + relu(layer_norm(linear(s(v))))

    `network(batch)` takes a batch from `SubgraphSampler` or `SubgraphLoader`, and returns `nodes`,
    a logit for each node, and `elsewhere`, one for each query's answer being none of them.

    Parameters
    ----------
    num_rels : int
        The graph's relations. Each gets vectors for both its directions.
    width : int
        Of a node's state.
    layers : int
        The most edges in a path.
    bases : int
        relation(r, q) is a vector of r's own, plus a mixture by q of this many more.

    Examples
    --------
    >>> network = dglwa.nn.PathNetwork(len(g.etypes))
    >>> batch, weight = next(iter(dglwa.sampling.SubgraphLoader(g)))
    >>> nodes, elsewhere = network(batch)
    >>> assert len(nodes) == batch.num_nodes() and len(elsewhere) == batch.batch_size
    """

    def __init__(self, num_rels: int, width: int = 32, layers: int = 6, bases: int = 8) -> None:
        super().__init__()
        if min(num_rels, width, layers, bases) < 1:
            raise InputError("num_rels, width, layers and bases must each be 1 or more.")
        self.num_rels, self.width, self.bases = num_rels, width, bases
        self.query = nn.Parameter(torch.randn(2 * num_rels, width))
        self.inputs = nn.Linear(INPUTS, width)
        with torch.no_grad():  # or every node's own inputs would drown the anchor's signal
            for parameter in self.inputs.parameters():
                parameter.mul_(0.3)
        self.layers = PathLayers(layers, 2 * num_rels, width, bases)
        self.hidden = nn.Linear(width, width)
        self.hidden_of_query = nn.Linear(width, width, bias=False)
        self.out = nn.Linear(width, 1)
        self.elsewhere = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, batch: dgl.DGLGraph) -> PathScores:
        sizes = batch.batch_num_nodes().long()
        owner, anchors = torch.repeat_interleave(sizes), sizes.cumsum(0) - sizes
        asked = batch.ndata["query"][anchors]
        self._check(asked, batch.edata[dgl.ETYPE])
        if self.can_fuse and not torch.is_grad_enabled():
            return PathScores(*map(torch.from_numpy, fused_logits(self, from_batch(batch))))
        nodes = map(self.beside, (asked, anchors, owner, batch.ndata["feat"]))
        return self.propagate(Links.of(batch, self.query), *nodes)

    def propagate(
        self, links: Links, asked: Tensor, anchors: Tensor, owner: Tensor, inputs: Tensor
    ) -> PathScores:
        """`forward`, from each query's relation and anchor, and each node's query and inputs."""
        query = take_rows(self.query, asked)
        state = self.inputs(inputs.to(query.dtype))
        state = self.layers(links, state + sum_rows(query, anchors, len(state)), query)

        hidden = self.hidden(state) + take_rows(self.hidden_of_query(query), owner)
        at_anchor = torch.cat([take_rows(state, anchors), query], 1)
        return PathScores(self.out(hidden.relu())[:, 0], self.elsewhere(at_anchor)[:, 0])

    def beside(self, values: Tensor) -> Tensor:
        """On the network's device, without waiting for it."""
        return beside(values, self.query.device)

    def _check(self, *relations: Tensor) -> None:
        for low, high in (ids.aminmax() for ids in relations if len(ids)):
            if low < 0 or high >= 2 * self.num_rels:
                raise InputError(
                    f"The network has {2 * self.num_rels} directed relations, and the batch has "
                    f"number {int(low if low < 0 else high)}."
                )

    @property
    def allows_shortcuts(self) -> bool:
        """Whether kernels or a recording may stand for `forward`, which a subclass may change."""
        is_own = type(self) is PathNetwork and type(self.layers) is PathLayers
        return kernels_enabled() and is_own and self.query.dtype == torch.float32

    @property
    def can_fuse(self) -> bool:
        return self.allows_shortcuts and self.query.is_cpu and self.width <= MAX_WIDTH

    def choices(self, batch: dgl.DGLGraph) -> tuple[Tensor, Tensor]:
        """The logits with a row for each query, and which of them are open to it.

        Column i is node i of the query's subgraph, and the last column is `elsewhere`.
        """
        nodes, elsewhere = self(batch)
        logits = torch.cat([by_query(batch, nodes), elsewhere[:, None]], 1)
        is_open = self.beside(by_query(batch, batch.ndata["is_candidate"]))
        return logits, nn.functional.pad(is_open, (0, 1), value=True)


def by_query(batch: dgl.DGLGraph, values: Tensor) -> Tensor:
    """A value for each node, as a row for each subgraph, padded with zeros."""
    sizes = batch.batch_num_nodes()
    is_used = torch.arange(int(sizes.max()), device=sizes.device) < sizes[:, None]
    places = beside(is_used.flatten().nonzero()[:, 0], values.device)
    return values.new_zeros(is_used.numel()).index_copy(0, places, values).view(is_used.shape)
