"""The path network as its kernels take it."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from dglwa._kernels.jit import Plan
from dglwa._kernels.paths.layers import Parameters, Scratch
from dglwa._kernels.paths.network import score_subgraphs, subgraph_gradients
from dglwa._kernels.paths.subgraphs import Subgraphs
from dglwa._kernels.tiles import aligned_zeros
from dglwa._kernels.train.losses import Coefficients, Constants, loss_scratch
from dglwa.nn.paths.layers import RELATION_GAIN

if TYPE_CHECKING:
    from dglwa.nn.paths.network import PathNetwork


@cache
def _plan(width: int) -> Plan:
    return Plan(width=width, relation_gain=RELATION_GAIN)


def _packed(network: PathNetwork) -> list[Tensor]:
    """In the order of `Parameters`. Autograd leads from them back to the network's own."""
    layers: Any = network.layers
    elsewhere, last = network.elsewhere[0], network.elsewhere[2]
    of_state, of_query = elsewhere.weight.chunk(2, 1)  # type: ignore[operator]
    heads: Any = [(network.hidden.weight, of_state), (network.hidden_of_query.weight, of_query)]
    offsets: Any = network.hidden.bias, elsewhere.bias
    outs: Any = network.out, last
    return [
        network.query,
        torch.cat([network.inputs.weight.T, network.inputs.bias[None]]),
        layers.mixture.permute(1, 2, 0),
        layers.relation,
        layers.gates(),
        torch.cat([layers.linear, torch.stack(heads[0]).mT]),
        torch.cat([layers.offset, torch.stack(offsets)]),
        layers.gain,
        layers.bias,
        torch.stack(heads[1]).mT,
        torch.cat([out.weight for out in outs]),
        torch.cat([out.bias for out in outs]),
    ]


def _arrays(tensors: list[Tensor]) -> Parameters:
    return Parameters._make(tensor.detach().contiguous().numpy() for tensor in tensors)


def fused_logits(network: PathNetwork, cut: Subgraphs) -> tuple[np.ndarray, np.ndarray]:
    """Of the nodes, and of elsewhere. The kernels trust the relations to be in range."""
    with torch.no_grad():
        parameters = _arrays(_packed(network))
    logits = np.empty(len(cut.inputs) + len(cut.query), np.float32)
    score_subgraphs(_plan(network.width), cut, parameters, Scratch.of(cut, parameters), logits)
    elsewhere = cut.first_node[1:] + np.arange(len(cut.query))
    return np.delete(logits, elsewhere), logits[elsewhere]


def fused_backward(
    network: PathNetwork,
    cut: Subgraphs,
    objective: Plan,
    coefficients: Coefficients,
    constants: Constants,
) -> float:
    """Leaves the gradients of the batch's mean loss on the network, and returns that loss."""
    tensors, columns = _packed(network), 1 + int(np.diff(cut.first_node).max())
    parameters = _arrays(tensors)
    grads = Parameters._make(aligned_zeros(*x.shape) for x in parameters)
    scores = aligned_zeros(1), aligned_zeros(1, columns), aligned_zeros(columns)
    loss = subgraph_gradients(
        _plan(network.width),
        objective,
        cut,
        parameters,
        np.ascontiguousarray(parameters.linear.swapaxes(1, 2)),
        coefficients,
        constants,
        Scratch.of(cut, parameters),
        (*scores, loss_scratch(1, 1, columns)),
        grads,
    )
    derived = {}
    for tensor, grad in zip(tensors, map(torch.from_numpy, grads), strict=True):
        if tensor.is_leaf:  # autograd would copy it
            tensor.grad = grad if tensor.requires_grad else None
        else:
            derived[tensor] = grad
    torch.autograd.backward(list(derived), list(derived.values()))
    return loss
