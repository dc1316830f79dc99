"""The processes that train together. Entity i lives on rank i % size, as its row i // size."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import cycle, islice
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from dglwa.training.table import Gradients, Table

T = TypeVar("T")

# The others wait while rank 0 finishes a run. A dead rank is noticed by its closed connections.
_PATIENCE = timedelta(hours=6)


class Group:
    """One process on its own, for which every exchange is nothing."""

    rank, size, bytes_sent = 0, 1, 0

    def fetch(self, table: Table, ids: np.ndarray) -> Tensor:
        return table.fetch(ids)

    def send_home(self, grads: Gradients) -> Gradients:
        """The gradients, from every rank, of the entities that live here."""
        return grads

    def pool(self, grads: Gradients) -> Gradients:
        """The gradients, from every rank, of a table that each holds whole."""
        return grads

    def mean(self, values: Tensor) -> Tensor:
        return values

    def sum(self, values: np.ndarray) -> np.ndarray:
        return values

    def in_step(self, batches: list[T]) -> Iterator[T]:
        """Ranks must take equally many steps. With several node types one may have cut its block
        into fewer batches, and then repeats some.
        """
        return islice(
            cycle(batches), int(self.sum(np.eye(self.size)[self.rank] * len(batches)).max())
        )

    def barrier(self) -> None:
        """Wait until every rank has come here."""
        self.any(False)

    def any(self, *wishes: bool) -> list[bool]:
        """Whether any rank has each wish. It returns only once every rank has called."""
        return [bool(count) for count in self.sum(np.array(wishes, float))]


SINGLE_PROCESS = Group()


class DistributedGroup(Group):
    """On `torch.distributed`. A step's loss is the mean over all ranks' batches."""

    def __init__(self) -> None:
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self.wire = torch.device("cuda" if dist.get_backend() == "nccl" else "cpu")

    def _exchange(self, sent: Any, counts: list[int], expected: list[int]) -> Tensor:
        """Send each rank its stretch of rows."""
        sent = torch.as_tensor(sent).to(self.wire).contiguous()
        received = sent.new_empty(sum(expected), *sent.shape[1:])
        dist.all_to_all_single(received, sent, expected, counts)
        self.bytes_sent += sent.nbytes * (len(sent) - counts[self.rank]) // max(1, len(sent))
        return received

    def _route(self, ids: np.ndarray) -> tuple[np.ndarray, list[int], list[int], np.ndarray]:
        """Each id's place among those sent; the counts out and in; the rows asked of us."""
        keys, place = np.unique(
            (ids % self.size).astype(np.int64) << 32 | ids // self.size, return_inverse=True
        )
        counts = np.bincount(keys >> 32, minlength=self.size).tolist()
        ones = [1] * self.size
        expected = self._exchange(counts, ones, ones).tolist()
        return (
            place,
            counts,
            expected,
            self._exchange(keys.astype(np.int32), counts, expected).cpu().numpy(),
        )

    def fetch(self, table: Table, ids: np.ndarray) -> Tensor:
        place, counts, expected, rows = self._route(ids)
        return self._exchange(table.fetch(rows), expected, counts).to(table.values.device)[place]

    def _summed(self, place: np.ndarray, count: int, grads: Gradients) -> Tensor:
        """A row for each distinct id, with its uses in the last column."""
        rows = torch.cat([grads[1], torch.from_numpy(grads[2]).to(grads[1].device)[:, None]], 1)
        summed = rows.new_zeros(count, rows.shape[1])
        return summed.index_add_(
            0, torch.from_numpy(place).to(rows.device), rows, alpha=1 / self.size
        )

    def _unpacked(self, ids: np.ndarray, rows: Tensor, device: torch.device) -> Gradients:
        return ids, rows[:, :-1].to(device), rows[:, -1].contiguous().cpu().numpy()

    def send_home(self, grads: Gradients) -> Gradients:
        place, counts, expected, rows = self._route(grads[0])
        received = self._exchange(self._summed(place, sum(counts), grads), counts, expected)
        return self._unpacked(rows, received, grads[1].device)

    def pool(self, grads: Gradients) -> Gradients:
        ids, place = np.unique(grads[0], return_inverse=True)
        counts, ones = [len(ids)] * self.size, [1] * self.size
        expected = self._exchange(counts, ones, ones).tolist()
        received = self._exchange(
            self._summed(place, len(ids), grads).repeat(self.size, 1), counts, expected
        )
        return self._unpacked(
            self._exchange(np.tile(ids, self.size), counts, expected).cpu().numpy(),
            received,
            grads[1].device,
        )

    def mean(self, values: Tensor) -> Tensor:
        summed = values.to(self.wire, copy=True)
        dist.all_reduce(summed)
        self.bytes_sent += summed.nbytes
        return summed.to(values.device) / self.size

    def sum(self, values: np.ndarray) -> np.ndarray:
        summed = torch.tensor(values, device=self.wire)
        dist.all_reduce(summed)
        return summed.cpu().numpy()


@contextmanager
def joined_group(device: str) -> Iterator[Group]:
    """The ranks that `torchrun` started, if it did."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield SINGLE_PROCESS
        return
    on_gpus = device != "cpu" and torch.cuda.is_available()
    if on_gpus:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    if not dist.is_initialized():
        dist.init_process_group("nccl" if on_gpus else "gloo", timeout=_PATIENCE)
        # Kept until exit, since a second group would read the first one's stale addresses.
        atexit.register(_leave)
    yield DistributedGroup()


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
