"""Runs a kernel on every core. Results never depend on how many there are."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numba

T = TypeVar("T")


def thread_count() -> int:
    """`NUMBA_NUM_THREADS`, or else the cores that this process may use."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


@cache
def pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), "dglwa")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.cache_clear)


def spread(work: Callable[..., T], *args: Any) -> list[T]:
    """Call `work(*args, part, parts)` once on each thread, this one included."""
    parts = thread_count()
    others = [pool().submit(work, *args, part, parts) for part in range(1, parts)]
    try:
        first = work(*args, 0, parts)
    finally:
        rest = [other.result() for other in others]
    return [first, *rest]
