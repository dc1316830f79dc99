"""Runs a kernel on every core. Results never depend on how many there are."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import numba


@cache
def thread_count() -> int:
    """`NUMBA_NUM_THREADS`, or else `OMP_NUM_THREADS`, or else the cores that we may use."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if "NUMBA_NUM_THREADS" not in os.environ and asked.isdecimal() and int(asked):
        return int(asked)
    return int(numba.config.NUMBA_NUM_THREADS)


@cache
def pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), "dglwa")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.cache_clear)


def _is_worker() -> bool:
    """A thread of the pool must not wait for the pool."""
    return threading.current_thread().name.startswith("dglwa")


def spread[T](work: Callable[..., T], *args: Any, most: int | None = None) -> list[T]:
    """Call `work(*args, part, parts)` once on each thread, this one included.

    `most` limits the parts, since waking a thread costs more than a small job does.
    """
    parts = 1 if _is_worker() else min(thread_count(), most or thread_count())
    others = [pool().submit(work, *args, part, parts) for part in range(1, parts)]
    try:
        first = work(*args, 0, parts)
    finally:
        rest = [other.result() for other in others]
    return [first, *rest]


def ahead[S, T](work: Callable[[S], T], jobs: Iterable[S], most: int = 4) -> Iterator[T]:
    """Yield `work(job)` for each job, in order, while other threads do the next few.

    Rather than wait, this thread does one of them too, unless only one may run at a time.
    """
    if thread_count() == 1:
        yield from map(work, jobs)
        return
    with ThreadPoolExecutor(min(most, thread_count() - 1)) as others:
        coming: deque[Future[T]] = deque()
        for job in jobs:
            if 1 < most <= len(coming) and not coming[0].done():
                coming.append(Future())
                coming[-1].set_result(work(job))
            else:
                coming.append(others.submit(work, job))
            if len(coming) > most:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """For many small torch operations, whose idle helpers would spin on the cores that we need."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def share_out[S, T](
    work: Callable[[S, Any], T], jobs: Sequence[S], scratch: Callable[[], Any] = list
) -> Iterator[T]:
    """Yield `work(job, that thread's scratch)` for each job, in order, as threads come free."""
    own = threading.local()

    def run(job: S) -> T:
        if not hasattr(own, "scratch"):
            own.scratch = scratch()
        return work(job, own.scratch)

    is_shared = thread_count() > 1 and len(jobs) > 1 and not _is_worker()
    return pool().map(run, jobs) if is_shared else map(run, jobs)
