"""The processes that train together. Entity i lives on rank i % size, as its row i // size."""

import atexit
import os
import socket
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import cycle, islice
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from dglwa.devices import sum_rows, take_rows, upload
from dglwa.progress import log
from dglwa.training.parts import resolve_device
from dglwa.training.table import Gradients, Table

Arrived = tuple[np.ndarray, Tensor, np.ndarray | Tensor]  # `Gradients`, whose uses stay on any GPU

# The others wait while rank 0 finishes a run. A dead rank is noticed by its closed connections.
_PATIENCE = timedelta(hours=6)
_FURTHER: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()  # groups, by default group


class Group:
    """One process on its own, for which every exchange is nothing."""

    rank, size, bytes_sent = 0, 1, 0
    ranks_on_gpu = 1  # that share this one's, with itself

    def fetch(self, table: Table, ids: np.ndarray) -> Tensor:
        return table.fetch(ids)

    def send_home(self, grads: Gradients) -> Arrived:
        """The gradients, from every rank, of the entities that live here."""
        return grads

    def pool(self, grads: Gradients) -> Arrived:
        """The gradients, from every rank, of a table that each holds whole."""
        return grads

    def mean(self, values: Tensor) -> Tensor:
        return values

    def sum(self, values: np.ndarray) -> np.ndarray:
        return values

    def in_step[T](self, batches: list[T]) -> Iterator[T]:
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
    """On `torch.distributed`. A step's loss is the mean over all ranks' batches.

    Ids and counts go from host to host by Gloo, so that no rank waits for its GPU to learn them.
    Rows on GPUs go by NCCL if all the ranks can use it, and otherwise through their hosts.
    """

    def __init__(self, device: torch.device) -> None:
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        names = self.sum(np.eye(self.size)[self.rank] * _gpu_name(device))
        self.ranks_on_gpu = int((names == names[self.rank]).sum()) if device.type == "cuda" else 1
        # NCCL refuses two ranks on one GPU.
        is_able = device.type == "cuda" and self.ranks_on_gpu == 1 and dist.is_nccl_available()
        self.uses_nccl = not self.any(not is_able)[0]
        if device.type == "cuda" and not self.uses_nccl and self.rank == 0:
            log.warning(
                "Rows will pass through the hosts, which is slower. To avoid that, give each rank "
                "a GPU of its own, and use a torch with NCCL."
            )

    def _wire(self, values: Tensor) -> tuple[Tensor, Any]:
        """The values where they are sent from, and the process group that carries them."""
        if values.is_cpu or not self.uses_nccl:
            return values.cpu(), _process_group("gloo")
        return values, _process_group("nccl")

    def _exchange(self, rows: Any, counts: list[int], expected: list[int]) -> Tensor:
        """Send each rank its stretch of rows. Those that come are on the same device."""
        rows = torch.as_tensor(rows)
        sent, group = self._wire(rows.contiguous())
        received = sent.new_empty(sum(expected), *sent.shape[1:])
        dist.all_to_all_single(received, sent, expected, counts, group=group)
        self.bytes_sent += sent.nbytes * (len(sent) - counts[self.rank]) // max(1, len(sent))
        return received.to(rows.device)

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
            self._exchange(keys.astype(np.int32), counts, expected).numpy(),
        )

    def fetch(self, table: Table, ids: np.ndarray) -> Tensor:
        place, counts, expected, rows = self._route(ids)
        received = self._exchange(table.fetch(rows), expected, counts)
        return take_rows(received, upload(received.device, place)[0])

    def _summed(self, place: np.ndarray, count: int, grads: Gradients) -> Tensor:
        """A row for each distinct id, with its uses in the last column."""
        places, uses = upload(grads[1].device, place, grads[2])
        return sum_rows(torch.cat([grads[1], uses[:, None]], 1), places, count, 1 / self.size)

    def _unpacked(self, ids: np.ndarray, rows: Tensor) -> Arrived:
        uses = rows[:, -1].contiguous()
        return ids, rows[:, :-1], uses.numpy() if uses.is_cpu else uses

    def send_home(self, grads: Gradients) -> Arrived:
        place, counts, expected, rows = self._route(grads[0])
        received = self._exchange(self._summed(place, sum(counts), grads), counts, expected)
        return self._unpacked(rows, received)

    def pool(self, grads: Gradients) -> Arrived:
        ids, place = np.unique(grads[0], return_inverse=True)
        counts, ones = [len(ids)] * self.size, [1] * self.size
        expected = self._exchange(counts, ones, ones).tolist()
        received = self._exchange(
            self._summed(place, len(ids), grads).repeat(self.size, 1), counts, expected
        )
        arrived = self._exchange(np.tile(ids, self.size), counts, expected)
        return self._unpacked(arrived.numpy(), received)

    def mean(self, values: Tensor) -> Tensor:
        summed, group = self._wire(values.clone())
        dist.all_reduce(summed, group=group)
        self.bytes_sent += summed.nbytes
        return summed.to(values.device) / self.size

    def sum(self, values: np.ndarray) -> np.ndarray:
        summed = torch.tensor(values)
        dist.all_reduce(summed, group=_process_group("gloo"))
        return summed.numpy()


def _process_group(backend: str) -> Any:
    """All the ranks, on that back end. The caller may have joined them by another.

    Keep no reference to it: a group that outlives `destroy_process_group` can abort the exit.
    """
    if dist.get_backend() == backend:
        return None
    further = _FURTHER.setdefault(dist.group.WORLD, {})
    if backend not in further:
        further[backend] = dist.new_group(backend=backend, timeout=_PATIENCE)
    return further[backend]


def _gpu_name(device: torch.device) -> int:
    """Equal for ranks on one GPU, whatever number each has for it, and 0 for the CPU."""
    if device.type != "cuda":
        return 0
    # Before torch 2.5 a GPU has only its number among those that the process may see.
    number = os.environ.get("CUDA_VISIBLE_DEVICES"), device.index
    name = getattr(torch.cuda.get_device_properties(device), "uuid", number)
    return 1 + zlib.crc32(f"{socket.gethostname()} {name}".encode())


def _take_device(name: str) -> torch.device:
    """`cuda:N` is that GPU for every rank. Otherwise a machine's ranks take its GPUs in turn."""
    device = resolve_device(name)
    if device.type == "cuda":
        if ":" not in name:
            turn = int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count()
            device = torch.device("cuda", turn)
        torch.cuda.set_device(device)
    return device


@contextmanager
def joined_group(device: str) -> Iterator[Group]:
    """The ranks that `torchrun` started, if it did."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield SINGLE_PROCESS
        return
    own = _take_device(device)
    if not dist.is_initialized():
        dist.init_process_group("gloo", timeout=_PATIENCE)
        # Kept until exit, since a second group would read the first one's stale addresses.
        atexit.register(_leave)
    yield DistributedGroup(own)


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
