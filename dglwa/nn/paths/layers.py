"""The layers of the path network, as DGL message passing."""

import dgl
import dgl.function as fn
import numpy as np
import torch
from torch import Tensor, nn

from dglwa._kernels.paths.layers import EPSILON
from dglwa.devices import sum_rows, take_rows, upload

# Relation vectors are stored this many times too small, so that Adam moves them that much faster.
RELATION_GAIN = 4
_GATE_GAIN = 4  # likewise for the slopes of the gates
_FIRST_SPREAD = 0.3  # much less, and the signal of a long path takes thousands of steps to rise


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

    def forward(self, g: dgl.DGLGraph, state: Tensor, query: Tensor) -> Tensor:
        """`g` is a batch of subgraphs, with a row of `query` for each."""
        of_bases = torch.tensordot(query, self.mixture, 1)
        shares = RELATION_GAIN * nn.functional.pad(of_bases, (1, 0), value=1.0)
        tables = torch.einsum("qlk,lrkw->lqrw", shares, self.relation).flatten(1, 2)
        owner = torch.repeat_interleave(g.batch_num_edges().long())
        columns = owner * self.relation.shape[1] + g.edata[dgl.ETYPE], *g.edges()
        rows, *ends = upload(state.device, *(x.long().numpy() for x in columns))
        weight, norm = (_as_column(g.edata[name], state) for name in ("weight", "norm"))
        for i, (table, (level, slope)) in enumerate(zip(tables, self.gates(), strict=True)):
            relation = take_rows(table, rows) * torch.addcmul(level, weight, slope) * norm
            summed = _with_messages(g, ends, state, relation)
            mixed = torch.addmm(self.offset[i], summed, self.linear[i])
            normed = torch.layer_norm(mixed, mixed.shape[1:], self.gain[i], self.bias[i], EPSILON)
            state = state + normed.relu()
        return state


def _as_column(values: Tensor, like: Tensor) -> Tensor:
    if values.device != like.device and not values.requires_grad:
        (values,) = upload(like.device, values.numpy())
    return values.to(like)[:, None]


def _with_messages(g: dgl.DGLGraph, ends: list[Tensor], state: Tensor, relation: Tensor) -> Tensor:
    if g.device != state.device or not g.num_edges():  # PyPI's DGL holds nothing on a GPU
        return state + sum_rows(take_rows(state, ends[0]) * relation, ends[1], len(state))
    with g.local_scope():
        g.ndata["state"], g.edata["relation"] = state, relation
        g.update_all(fn.u_mul_e("state", "relation", "message"), fn.sum("message", "sum"))
        return state + g.ndata["sum"]
