"""The layers of the path network: their DGL message passing, and the fused form of that."""

from typing import Any

import dgl
import dgl.function as fn
import numpy as np
import torch
from torch import Tensor, nn

from dglwa._kernels.jit import Plan
from dglwa._kernels.paths.layers import (
    EPSILON,
    Routes,
    Scratch,
    Weights,
    propagate,
    propagate_grads,
)
from dglwa._kernels.tiles import aligned_zeros

# Relation vectors are stored this many times too small, so that Adam moves them that much faster.
RELATION_GAIN = 4
_FIRST_SPREAD = 0.3  # much less, and the signal of a long path takes thousands of steps to rise


class PathLayers(nn.Module):
    """Each: h'(v) = h(v) + relu(norm(linear(h(v) + the sum over u -> v of h(u) * r * factor))).

    A relation has a vector of its own, and `bases` more that the query mixes in, since a full map
    from the query to every relation's vector would cost more than the messages do.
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

    def __len__(self) -> int:
        return len(self.linear)

    def _mixtures(self, query: Tensor) -> Tensor:
        """(queries, layers, vectors): how much of each of a relation's vectors a query takes."""
        of_bases = torch.tensordot(query, self.mixture, 1)
        return RELATION_GAIN * nn.functional.pad(of_bases, (1, 0), value=1.0)

    def forward(self, g: dgl.DGLGraph, state: Tensor, query: Tensor, factor: Tensor) -> Tensor:
        """`g` is a batch of subgraphs, with a row of `query` for each."""
        tables = torch.einsum("qlk,lrkw->lqrw", self._mixtures(query), self.relation)
        owner = torch.repeat_interleave(g.batch_num_edges().long())
        rows = owner * self.relation.shape[1] + g.edata[dgl.ETYPE]
        for i, table in enumerate(tables.flatten(1, 2)):
            with g.local_scope():
                g.ndata["state"] = state
                g.edata["relation"] = table.index_select(0, rows) * factor[:, None]
                g.update_all(fn.u_mul_e("state", "relation", "message"), fn.sum("message", "sum"))
                summed = state + g.ndata["sum"] if g.num_edges() else state
            mixed = torch.addmm(self.offset[i], summed, self.linear[i])
            normed = torch.layer_norm(mixed, mixed.shape[1:], self.gain[i], self.bias[i], EPSILON)
            state = state + normed.relu()
        return state

    def fused(self, g: dgl.DGLGraph, state: Tensor, query: Tensor, factor: Tensor) -> Tensor:
        """The same by kernels, which trust the relations to be in range."""
        sizes = g.batch_num_nodes(), g.batch_num_edges()
        firsts = (np.append(0, size.numpy().cumsum()) for size in sizes)
        routes = Routes._make([*firsts, *_arrays(*g.edges(), g.edata[dgl.ETYPE], factor)])
        parameters = self.relation, self.linear, self.offset, self.gain, self.bias
        return _FusedLayers.apply(routes, state, self._mixtures(query), *parameters)


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


class _FusedLayers(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, routes: Routes, *tensors: Tensor) -> Tensor:
        inputs, *parameters = _arrays(*tensors)
        weights, out = Weights(*parameters), np.empty_like(inputs)
        ctx.plan, ctx.routes = Plan(width=inputs.shape[1]), routes
        propagate(ctx.plan, routes, weights, inputs, Scratch.of(routes, weights), out)
        ctx.save_for_backward(*tensors)
        return torch.from_numpy(out)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        inputs, *parameters = _arrays(*ctx.saved_tensors)
        weights = Weights(*parameters)
        grads = Weights(*(aligned_zeros(*x.shape) for x in parameters))
        scratch = Scratch.of(ctx.routes, weights)
        of_inputs, transposed = _arrays(grad.clone(), torch.from_numpy(weights.linear).mT)
        given = ctx.plan, ctx.routes, weights, transposed, inputs, scratch
        propagate_grads(*given, aligned_zeros(*scratch.table[0].shape), of_inputs, grads)
        return None, *map(torch.from_numpy, (of_inputs, *grads))
