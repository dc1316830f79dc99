"""Lets DGL load beside a current torch."""

import os
import sys
from importlib.metadata import PackageNotFoundError, version
from types import ModuleType

from packaging.version import Version

_NEWEST_TORCH: dict[tuple[int, ...], tuple[int, ...]] = {
    (2, 0): (2, 1, 2),
    (2, 1): (2, 2, 1),
    (2, 2): (2, 3, 0),
}


def _graphbolt_is_broken() -> bool:
    """DGL 2.0 to 2.2 import GraphBolt, whose binaries exist only for the torch of their day."""
    try:
        newest = _NEWEST_TORCH[Version(version("dgl")).release[:2]]
    except (KeyError, PackageNotFoundError):
        return False
    return Version(version("torch")).release > newest


def prepare() -> None:
    """Make `import dgl` work, without importing it yet."""
    # With no back end named, DGL's first import prints to standard output.
    os.environ.setdefault("DGLBACKEND", "pytorch")
    if _graphbolt_is_broken():
        sys.modules.setdefault("dgl.graphbolt", ModuleType("dgl.graphbolt"))
