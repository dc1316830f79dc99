"""Lets DGL load beside a current torch."""

import os
import sys
from importlib.metadata import PackageNotFoundError, version
from types import ModuleType

from packaging.version import Version


def _graphbolt_is_broken() -> bool:
    """DGL 2.1 and 2.2 import GraphBolt, whose binaries exist only for a torch older than ours."""
    try:
        return Version(version("dgl")).release[:2] <= (2, 2)
    except PackageNotFoundError:
        return False


def prepare() -> None:
    """Make `import dgl` work, without importing it yet."""
    # With no back end named, DGL's first import prints to standard output.
    os.environ.setdefault("DGLBACKEND", "pytorch")
    if _graphbolt_is_broken():
        sys.modules.setdefault("dgl.graphbolt", ModuleType("dgl.graphbolt"))
