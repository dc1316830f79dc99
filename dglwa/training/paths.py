"""Trains the path network, under any loss and weighting scheme."""

from collections.abc import Callable, Iterator
from typing import Any

import dgl
import numpy as np
import torch
from torch import Tensor

from dglwa._kernels.jit import Plan
from dglwa._kernels.paths.subgraphs import Subgraphs
from dglwa._kernels.threads import one_torch_thread
from dglwa._kernels.train.losses import MASKED, Coefficients, Constants, EachWithItsOwn
from dglwa.adam import Adam
from dglwa.errors import InputError
from dglwa.graph.subgraph_batches import as_batch
from dglwa.nn.losses.softmax import SoftmaxLoss
from dglwa.nn.paths.fused import fused_backward
from dglwa.nn.paths.network import PathNetwork, by_query
from dglwa.nn.paths.padded import Padded
from dglwa.nn.weighting.base import Weighting
from dglwa.nn.weighting.sample import SampleWeight
from dglwa.progress import progress
from dglwa.sampling.subgraph_loader import SubgraphLoader
from dglwa.training.group import SINGLE_PROCESS, Group
from dglwa.training.replay import Replay

STEPS_BETWEEN_CHECKS = 64  # since reading a loss waits for a GPU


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
    is_positive = network.beside(torch.cat([is_answer, ~is_answer.any(1, keepdim=True)], 1))
    factors = weighting.coefficient_arrays(weight.cpu().numpy(), weighting.epoch)
    weight = network.beside(weight).to(logits.dtype)
    return _mean_loss(weighting, factors, weight, logits, is_open, is_positive)


def _mean_loss(
    weighting: Weighting, factors: Coefficients, weight: Tensor, *choices: Tensor
) -> Tensor:
    logits, is_open, is_positive = choices
    offsets = torch.zeros_like(logits).masked_fill(is_positive | ~is_open, float(MASKED))
    return weighting.losses((logits * is_positive).sum(1), logits, weight, factors, offsets).mean()


class PathTrainer:
    """One pass over a loader. With several ranks, each takes one of its batches at every step."""

    def __init__(
        self,
        network: PathNetwork,
        loader: SubgraphLoader,
        weighting: Weighting,
        learning_rate: float,
        group: Group = SINGLE_PROCESS,
    ) -> None:
        if not learning_rate > 0:
            raise InputError(f"learning_rate must be above 0, not {learning_rate}.")
        if network.num_rels != (relations := loader.sampler.schema.num_relations):
            raise InputError(
                f"The graph has {relations} relations, and the network {network.num_rels}."
            )
        weighting.check(loader.weight)
        network.layers.standardise(loader.sampler.train.weight)
        self.network, self.loader, self.group = network, loader, group
        self.weighting, self.rate = weighting.to(network.query.device), learning_rate
        self.trained = [*network.parameters(), *weighting.parameters()]
        self.optimizer = Adam(self.trained)
        self.steps, self.losses = -(-len(loader) // group.size), list[float]()
        self._objective, self._replay = self._fused_objective(), Replay(network.query.device)
        self._is_replayed = bool(self._objective) and not network.query.is_cpu

    def _fused_objective(self) -> Plan | None:
        loss, squash = self.weighting.loss, self.weighting.fused_squash
        formulas = {"loss": loss.kernel, "squash": squash(loss.options.sigmoid)}
        network = self.network
        is_plain = network.can_fuse if network.query.is_cpu else network.allows_shortcuts
        if is_plain and all(formulas.values()) and loss.options.pairing == "own":
            return Plan(pairing=EachWithItsOwn, **formulas)
        return None

    def _backward(self, cut: Any, weight: np.ndarray) -> Tensor:
        weighting, options = self.weighting, self.weighting.loss.options
        if self._objective is None:
            loss = path_loss(self.network, as_batch(cut), torch.from_numpy(weight), weighting)
            loss.backward()
            return loss.detach()
        factors = weighting.coefficient_arrays(weight, weighting.epoch)
        if self._is_replayed:
            loss, *grads = self._replay(self._on_device, [np.stack([weight, *factors]), *cut])
            for values, grad in zip(self.trained, grads, strict=True):
                values.grad = grad
            return loss.clone()
        fixed = Constants(*map(np.float32, (options.margin, options.temperature, weighting.shift)))
        return torch.tensor(fused_backward(self.network, cut, self._objective, factors, fixed))

    def _on_device(self, of_queries: Tensor, *padded: Tensor) -> list[Tensor | None]:
        """The loss, and its gradient for each parameter."""
        weight, *factors = of_queries
        choices = Padded(*padded).choices(self.network)
        loss = _mean_loss(self.weighting, Coefficients._make(factors), weight, *choices)
        loss.backward()
        return [loss.detach(), *(values.grad for values in self.trained)]

    def step(self, number: int, cut: Subgraphs | Padded, weight: np.ndarray) -> Tensor:
        seen = number * self.group.size * self.loader.batch_size
        self.weighting.set_epoch(1 + seen // self.loader.epoch_size)
        with torch.enable_grad():
            loss = self._backward(cut, weight)
        if self.group.size > 1:
            grads = [x.grad for x in self.trained if x.grad is not None]
            mean = self.group.mean(torch.cat([grad.flatten() for grad in grads]))
            for grad, part in zip(grads, mean.split([x.numel() for x in grads]), strict=True):
                grad.copy_(part.view_as(grad))
        self.optimizer.step(self.rate * (1 - number / self.steps))
        return loss

    def run(self) -> Iterator[int]:
        """Goes on from where it stands. Every few steps, it yields the count of those taken."""
        done, (rank, size), unread = len(self.losses), (self.group.rank, self.group.size), []
        numbers = range(done * size + rank, self.steps * size, size)
        batches = self.loader.cuts(numbers, Padded.of if self._is_replayed else None)
        with one_torch_thread(), progress("Training the path network", self.steps, done) as show:
            for number, batch in enumerate(batches, done):
                unread.append(self.step(number, *batch))
                if (number + 1) % STEPS_BETWEEN_CHECKS and number + 1 < self.steps:
                    continue
                self.losses += self.group.mean(torch.stack(unread)).tolist()
                if not np.isfinite(self.losses[-len(unread) :]).all():
                    raise InputError(
                        "The path network's loss is not finite. Try a lower learning_rate."
                    )
                unread.clear()
                show(number + 1)
                yield number + 1

    def tensors(self) -> dict[str, Tensor]:
        """Live views of the parameters and Adam's state, so copying into them restores those."""
        return {
            f"{i}.{name}": x.detach()
            for i, state in enumerate(self.optimizer.states)
            for name, x in state.items()
        }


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
        Called every few steps, with the count of those taken.

    Examples
    --------
    >>> network = dglwa.nn.PathNetwork(len(g.etypes))
    >>> loader = dglwa.sampling.SubgraphLoader(g, queries=160)
    >>> losses = dglwa.training.train_paths(network, loader)
    """
    trainer = PathTrainer(network, loader, weighting or SampleWeight(SoftmaxLoss()), learning_rate)
    for done in trainer.run():
        if on_step:
            on_step(done)
    return trainer.losses
