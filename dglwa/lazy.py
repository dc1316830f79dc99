"""Work that waits for its first use: importing public names, and computing attributes."""

import functools
import importlib
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any


def exports(package: str, homes: dict[str, str]) -> tuple[list[str], Callable[[str], Any]]:
    """A package's `__all__` and `__getattr__`, given the module within it that holds each name.

    So a quick command loads no torch.
    """

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(f"{package}.{homes[name]}")
        return module if homes[name] == name else getattr(module, name)

    return sorted(homes), find


class cached_property[T](functools.cached_property[T]):
    """With a lock, or every thread that needs a graph's index would build its own."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        super().__init__(compute)
        self._lock = threading.RLock()

    if not TYPE_CHECKING:  # which would lose the overloads of the base

        def __get__(self, instance, owner=None):
            with self._lock:
                return super().__get__(instance, owner)
