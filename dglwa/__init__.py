"""Weight-aware knowledge graph embeddings, native to DGL."""

import importlib
from typing import Any

from dglwa._dgl import prepare as _prepare_dgl

_prepare_dgl()
__version__ = "0.1.0"
