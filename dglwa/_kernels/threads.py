"""Runs a kernel on every core. Results never depend on how many there are."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numba

S = TypeVar("S")
T = TypeVar("T")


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


def spread(work: Callable[..., T], *args: Any, most: int | None = None) -> list[T]:
    """Call `work(*args, part, parts)` once on each thread, this one included.

    `most` limits the parts, since waking a thread costs more than a small job does.
    """
    parts = min(thread_count(), most or thread_count())
    others = [pool().submit(work, *args, part, parts) for part in range(1, parts)]
    try:
        first = work(*args, 0, parts)
    finally:
        rest = [other.result() for other in others]
    return [first, *rest]


def share_out(
    work: Callable[[S, Any], T], jobs: Sequence[S], scratch: Callable[[], Any]
) -> Iterator[T]:
    """Yield `work(job, that thread's scratch)` for each job, in order, as threads come free."""
    own = threading.local()

    def run(job: S) -> T:
        if not hasattr(own, "scratch"):
            own.scratch = scratch()
        return work(job, own.scratch)

    return pool().map(run, jobs) if thread_count() > 1 else map(run, jobs)
