"""Trains the path network, under any loss and weighting scheme."""

from collections.abc import Callable

import dgl
import torch
from torch import Tensor

from dglwa._kernels.threads import one_torch_thread
from dglwa._kernels.train.losses import MASKED
from dglwa.errors import InputError
from dglwa.nn.losses.softmax import SoftmaxLoss
from dglwa.nn.paths.network import PathNetwork, by_query
from dglwa.nn.weighting.base import Weighting
from dglwa.nn.weighting.sample import SampleWeight
from dglwa.progress import progress
from dglwa.sampling.subgraph_loader import SubgraphLoader


def path_loss(
    network: PathNetwork, subgraphs: dgl.DGLGraph, weight: Tensor, weighting: Weighting
) -> Tensor:
    """The mean loss of one batch from a `SubgraphLoader`.

    The positive is the answer or, where that is outside the subgraph, `elsewhere`. All the other
    open choices are its negatives.

    Parameters
    ----------
    network : PathNetwork
        It scores the batch.
    subgraphs, weight
        As the loader gives them.
    weighting : Weighting
        Any scheme, around any loss.

    Examples
    --------
    >>> network = dglwa.nn.PathNetwork(len(g.etypes))
    >>> weighting = dglwa.nn.WaExt(dglwa.nn.SoftmaxLoss())
    >>> for subgraphs, weight in dglwa.sampling.SubgraphLoader(g, queries=32):
    ...     dglwa.training.path_loss(network, subgraphs, weight, weighting).backward()
    """
    logits, is_open = network.choices(subgraphs)
    is_answer = by_query(subgraphs, subgraphs.ndata["is_answer"])
    is_positive = torch.cat([is_answer, ~is_answer.any(1, keepdim=True)], 1)
    offsets = torch.zeros_like(logits).masked_fill(is_positive | ~is_open, float(MASKED))
    factors = weighting.coefficient_arrays(weight.cpu().numpy(), weighting.epoch)
    return weighting.losses(logits[is_positive], logits, weight.to(logits), factors, offsets).mean()


def train_paths(
    network: PathNetwork,
    loader: SubgraphLoader,
    weighting: Weighting | None = None,
    learning_rate: float = 5e-3,
    on_step: Callable[[int], None] | None = None,
) -> list[float]:
    """One pass over the loader with Adam, whose rate falls to 0. Returns each batch's loss.

    It draws no random numbers, so the network's start and the loader's seed fix the result.

    Parameters
    ----------
    network : PathNetwork
        It is trained in place.
    loader : SubgraphLoader
        Its `queries` say for how long.
    weighting : Weighting
        By default `SampleWeight(SoftmaxLoss())`. Its epoch follows the queries that have been seen.
    learning_rate : float
        At the first step.
    on_step : callable
        Called after each step, with the count of those taken.

    Examples
    --------
    >>> network = dglwa.nn.PathNetwork(len(g.etypes))
    >>> loader = dglwa.sampling.SubgraphLoader(g, queries=160)
    >>> losses = dglwa.training.train_paths(network, loader)
    """
    if not learning_rate > 0:
        raise InputError(f"learning_rate must be above 0, not {learning_rate}.")
    if network.num_rels != (relations := loader.sampler.schema.num_relations):
        raise InputError(
            f"The graph has {relations} relations, and the network {network.num_rels}."
        )
    weighting = weighting or SampleWeight(SoftmaxLoss())
    weighting.check(loader.weight)
    optimizer = torch.optim.Adam([*network.parameters(), *weighting.parameters()], fused=True)
    losses = []
    stage = progress("Training the path network", len(loader))
    with torch.enable_grad(), one_torch_thread(), stage as show:
        for step, (subgraphs, weight) in enumerate(loader):
            weighting.set_epoch(1 + step * loader.batch_size // loader.epoch_size)
            optimizer.param_groups[0]["lr"] = learning_rate * (1 - step / len(loader))
            loss = path_loss(network, subgraphs, weight, weighting)
            if not loss.isfinite():
                raise InputError(
                    "The path network's loss is not finite. Try a lower learning_rate."
                )
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.item())
            show(step + 1)
            if on_step:
                on_step(step + 1)
    return losses
