"""The layers of the path network, as DGL message passing."""

from typing import NamedTuple

import dgl
import dgl.function as fn
import numpy as np
import torch
from torch import Tensor, nn

from dglwa._kernels.paths.layers import EPSILON
from dglwa.devices import beside, sum_rows, take_rows, upload

# Relation vectors are stored this many times too small, so that Adam moves them that much faster.
RELATION_GAIN = 4
_GATE_GAIN = 4  # likewise for the slopes of the gates
_FIRST_SPREAD = 0.3  # much less, and the signal of a long path takes thousands of steps to rise


class Links(NamedTuple):
    """The edges of a batch of subgraphs, on the network's device."""

    source: Tensor
    target: Tensor
    owner: Tensor  # the query whose subgraph holds the edge
    directed: Tensor
    weight: Tensor
    norm: Tensor
    graph: dgl.DGLGraph | None = None  # the same edges, for DGL to pass the messages along

    @classmethod
    def of(cls, g: dgl.DGLGraph, like: Tensor) -> "Links":
        owner = torch.repeat_interleave(g.batch_num_edges().long())
        ids = (x.long().numpy() for x in (*g.edges(), owner, g.edata[dgl.ETYPE]))
        floats = (beside(g.edata[name], like.device).to(like) for name in ("weight", "norm"))
        is_held = g.device == like.device and g.num_edges()  # PyPI's DGL holds nothing on a GPU
        return cls._make([*upload(like.device, *ids), *floats, g if is_held else None])


class PathLayers(nn.Module):
    """Each: h'(v) = h(v) + relu(norm(linear(h(v) + the sum over u -> v of h(u) * r * gate * n))).

    A relation has a vector of its own, and `bases` more that the query mixes in, since a full map
    from the query to every relation's vector would cost more than the messages do. The gate is a
    line in the edge's weight. It starts flat, so weights count only as far as they help.
    """

    def __init__(self, layers: int, num_directed: int, width: int, bases: int) -> None:
        super().__init__()
        spread = _FIRST_SPREAD * torch.tensor([1] + [bases**-0.5] * bases)[:, None]
        self.relation = nn.Parameter(spread * torch.randn(layers, num_directed, 1 + bases, width))
        self.mixture, self.linear, self.offset = (
            nn.Parameter(torch.empty(shape).uniform_(-(width**-0.5), width**-0.5))
            for shape in ((width, layers, bases), (layers, width, width), (layers, width))
        )
        self.gain = nn.Parameter(torch.ones(layers, width))
        self.bias = nn.Parameter(torch.zeros(layers, width))
        self.gate = nn.Parameter(torch.tensor([[1.0], [0.0]]).repeat(layers, 1, width))
        self.usual: Tensor  # the mean weight, and the unit in which the gates take it
        self.register_buffer("usual", torch.tensor([1.0, 1.0]))

    def __len__(self) -> int:
        return len(self.linear)

    def standardise(self, weight: np.ndarray) -> None:
        """So that the gates learn as quickly from weights that differ little."""
        deviation = max(weight.std(dtype=float), 1e-3)
        self.usual.copy_(torch.tensor([weight.mean(dtype=float), deviation / _GATE_GAIN]))

    def gates(self) -> Tensor:
        """(layers, 2, width): the gate at a weight of 0, and its slope."""
        slope = self.gate[:, 1] / self.usual[1]
        return torch.stack([self.gate[:, 0] - slope * self.usual[0], slope], 1)

    def forward(self, links: Links, state: Tensor, query: Tensor) -> Tensor:
        """`query` has a row for each subgraph."""
        of_bases = torch.tensordot(query, self.mixture, 1)
        shares = RELATION_GAIN * nn.functional.pad(of_bases, (1, 0), value=1.0)
        tables = torch.einsum("qlk,lrkw->lqrw", shares, self.relation).flatten(1, 2)
        rows = links.owner * self.relation.shape[1] + links.directed
        weight, norm = links.weight[:, None], links.norm[:, None]
        for i, (table, (level, slope)) in enumerate(zip(tables, self.gates(), strict=True)):
            relation = take_rows(table, rows) * torch.addcmul(level, weight, slope) * norm
            summed = state + _messages(links, state, relation)
            mixed = torch.addmm(self.offset[i], summed, self.linear[i])
            normed = torch.layer_norm(mixed, mixed.shape[1:], self.gain[i], self.bias[i], EPSILON)
            state = state + normed.relu()
        return state


def _messages(links: Links, state: Tensor, relation: Tensor) -> Tensor:
    """The sum of those that reach each node."""
    if (g := links.graph) is None:
        return sum_rows(take_rows(state, links.source) * relation, links.target, len(state))
    with g.local_scope():
        g.ndata["state"], g.edata["relation"] = state, relation
        g.update_all(fn.u_mul_e("state", "relation", "message"), fn.sum("message", "sum"))
        return g.ndata["sum"]
