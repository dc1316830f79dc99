"""One layer of the path network: its DGL message passing, and the fused form of that."""

from typing import Any

import dgl
import dgl.function as fn
import numpy as np
import torch
from torch import Tensor, nn

from dglwa._kernels.jit import Plan
from dglwa._kernels.paths.layer import (
    EPSILON,
    Routes,
    message_grads,
    sum_messages,
    update_grads,
    update_states,
)

# Relation vectors are stored this many times too small, so that Adam moves them that much faster.
RELATION_GAIN = 4
_FIRST_SPREAD = 0.1


class PathLayer(nn.Module):
    """h'(v) = h(v) + relu(norm(linear(h(v) + the sum over u -> v of h(u) * relation * factor)))."""

    def __init__(self, num_directed: int, width: int, bases: int) -> None:
        super().__init__()
        self.relation = nn.Parameter(_FIRST_SPREAD * torch.randn(num_directed, width))
        # A full map from the query to every relation's vector would cost more than the messages.
        self.mixture = nn.Linear(width, bases, bias=False)
        spread = _FIRST_SPREAD / bases**0.5
        self.bases = nn.Parameter(spread * torch.randn(bases, num_directed * width))
        self.linear, self.norm = nn.Linear(width, width), nn.LayerNorm(width, EPSILON)

    def relation_table(self, query: Tensor) -> Tensor:
        """A row for each query and directed relation, a query at a time."""
        table = torch.addmm(self.relation.view(1, -1), self.mixture(query), self.bases)
        return RELATION_GAIN * table.view(-1, self.relation.shape[1])

    def forward(
        self, g: dgl.DGLGraph, state: Tensor, query: Tensor, rows: Tensor, factor: Tensor
    ) -> Tensor:
        """`rows` has each edge's row of the relation table."""
        with g.local_scope():
            g.ndata["state"] = state
            g.edata["relation"] = self.relation_table(query).index_select(0, rows) * factor[:, None]
            g.update_all(fn.u_mul_e("state", "relation", "message"), fn.sum("message", "sum"))
            summed = g.ndata["sum"] if g.num_edges() else 0
        return state + self.norm(self.linear(state + summed)).relu()

    def fused(self, routes: Routes, state: Tensor, query: Tensor) -> Tensor:
        """The same by kernels, which trust the routes to be in range."""
        parameters = self.linear.weight, self.linear.bias, self.norm.weight, self.norm.bias
        return _FusedLayer.apply(routes, state, self.relation_table(query), *parameters)


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


class _FusedLayer(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        routes: Routes,
        state: Tensor,
        table: Tensor,
        matrix: Tensor,
        offset: Tensor,
        gain: Tensor,
        bias: Tensor,
    ) -> Tensor:
        plan = Plan(width=state.shape[1])
        summed = state.clone(memory_format=torch.contiguous_format)
        sum_messages(plan, routes, *_arrays(state, table, summed))
        mixed = torch.addmm(offset, summed, matrix.T)
        scale, out = state.new_empty(len(state)), state.new_empty(state.shape)
        update_states(plan, *_arrays(mixed, gain, bias, state, scale, out))
        ctx.plan, ctx.routes = plan, routes
        ctx.save_for_backward(state, table, matrix, gain, bias, summed, mixed, scale)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        state, table, matrix, gain, bias, summed, standardised, scale = ctx.saved_tensors
        of_mixed, of_gain, of_bias = (x.new_empty(x.shape) for x in (state, gain, bias))
        inputs = _arrays(standardised, gain, bias, scale, grad)
        update_grads(ctx.plan, *inputs, *_arrays(of_mixed, of_gain, of_bias))
        of_summed = of_mixed @ matrix
        of_state, of_table = of_summed + grad, table.new_zeros(table.shape)
        message_grads(ctx.plan, ctx.routes, *_arrays(state, table, of_summed, of_state, of_table))
        return None, of_state, of_table, of_mixed.T @ summed, of_mixed.sum(0), of_gain, of_bias
