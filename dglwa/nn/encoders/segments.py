"""Sums and softmaxes over each node's incoming edges, wherever the features live.

DGL does them when the graph is on the features' device. A DGL built without CUDA cannot put it on
a GPU, and there torch-scatter does them if it is installed, or else torch.
"""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import dgl
import numpy as np
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from dglwa._kernels.jit import Plan
from dglwa._kernels.row import MAX_WIDTH
from dglwa._kernels.switch import kernels_enabled
from dglwa._kernels.train.messages import add_products, factor_grads
from dglwa.devices import beside, sum_rows, take_rows

# From a graph to its ends on a device, and from an edge feature to its values there.
_COPIES = WeakIdKeyDictionary()


def runs_in_dgl(g: dgl.DGLGraph, values: Tensor) -> bool:
    return bool(g.device == values.device)


@cache
def torch_scatter() -> Any:
    return import_module("torch_scatter") if find_spec("torch_scatter") else None


def keep_copies(g: dgl.DGLGraph, u: Tensor, v: Tensor, edata: dict[str, Tensor]) -> None:
    """Offer the edges of a graph that will not change, from a device, for as long as it lives."""
    _COPIES[g] = u, v
    for name, values in edata.items():
        _COPIES[g.edata[name]] = values


def ends(g: dgl.DGLGraph, device: torch.device) -> tuple[Tensor, Tensor]:
    u, v = _COPIES.get(g) or g.edges()
    return beside(u, device).long(), beside(v, device).long()


def edge_feature(g: dgl.DGLGraph, name: str, device: torch.device) -> Tensor:
    values = g.edata[name]
    return beside(_COPIES.get(values, values), device)


def _reduce(values: Tensor, nodes: Tensor, count: int, how: str) -> Tensor:
    if torch_scatter():
        return torch_scatter().scatter(values, nodes, 0, dim_size=count, reduce=how)
    if how == "sum":
        return sum_rows(values, nodes, count)
    index = nodes.view(-1, *[1] * (values.dim() - 1)).expand_as(values)
    start = values.new_zeros(count, *values.shape[1:])
    return start.scatter_reduce(0, index, values, "amax", include_self=False)


def weighted_sum(g: dgl.DGLGraph, feat: Tensor, factor: Tensor) -> Tensor:
    """For each destination, the sum over its edges of `feat[source] * factor[edge]`, broadcast."""
    if runs_in_dgl(g, feat):
        return dgl.ops.u_mul_e_sum(g, feat, factor)
    u, v = ends(g, feat.device)
    return _reduce(take_rows(feat, u) * factor, v, g.num_dst_nodes(), "sum")


def edge_softmax(g: dgl.DGLGraph, logits: Tensor) -> Tensor:
    if runs_in_dgl(g, logits):
        return dgl.ops.edge_softmax(g, logits)
    v = ends(g, logits.device)[1]
    raised = (logits - _reduce(logits.detach(), v, g.num_dst_nodes(), "max")[v]).exp()
    return raised / take_rows(_reduce(raised, v, g.num_dst_nodes(), "sum"), v)


def relational_sum(
    g: dgl.DGLGraph, feat: Tensor, relation: Tensor, etypes: Tensor, factor: Tensor
) -> Tensor:
    """`weighted_sum` of `relation[etypes] * factor`, fused on the CPU. It broadcasts too."""
    if (
        kernels_enabled()
        and runs_in_dgl(g, feat)
        and feat.is_cpu
        and feat.dtype == torch.float32
        and feat.shape[1] <= MAX_WIDTH
    ):
        return _RelationalSum.apply(
            feat,
            relation.expand(-1, feat.shape[1]),
            factor,
            *ends(g, feat.device),
            etypes,
            g.num_dst_nodes(),
        )
    return weighted_sum(g, feat, take_rows(relation, etypes) * factor[:, None])


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


class _RelationalSum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        feat: Tensor,
        relation: Tensor,
        factor: Tensor,
        u: Tensor,
        v: Tensor,
        etypes: Tensor,
        count: int,
    ) -> Tensor:
        if len(etypes) and not (
            0 <= etypes.min() <= etypes.max() < len(relation) and u.max() < len(feat)
        ):
            raise IndexError("An edge's relation or source has no row of features.")
        ctx.save_for_backward(feat, relation, factor, u, v, etypes)
        out = feat.new_zeros(count, feat.shape[1])
        add_products(Plan(width=feat.shape[1]), *_arrays(out, v, feat, u, relation, etypes, factor))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        feat, relation, factor, u, v, etypes = ctx.saved_tensors
        plan = Plan(width=feat.shape[1])
        grads = [x.new_zeros(x.shape) for x in (feat, relation, factor)]
        add_products(plan, *_arrays(grads[0], u, grad, v, relation, etypes, factor))
        add_products(plan, *_arrays(grads[1], etypes, grad, v, feat, u, factor))
        if ctx.needs_input_grad[2]:
            factor_grads(plan, *_arrays(grad, v, feat, u, relation, etypes, grads[2]))
        return *grads, None, None, None, None
