"""Weight-aware knowledge graph embeddings, native to DGL."""

import importlib
from typing import TYPE_CHECKING, Any

from dglwa._dgl import prepare as _prepare_dgl
from dglwa.errors import InputError

_prepare_dgl()

__version__ = "0.3.0"

# Each name is imported on first use, so that `dglwa --help` loads no torch.
_HOMES = {
    "BuiltinDataset": "data.dataset",
    "Config": "config.settings",
    "Loss": "nn.losses.base",
    "RuleWeights": "transforms.rule_weights",
    "Run": "run.run",
    "fit": "run.fit",
    "inference_graph": "transforms.rule_weights",
    "inspect": "reporting.summary",
    "load": "run.run",
    "mine_rules": "rules.mining",
    "read_graph": "data.dataset",
    "report": "reporting.page",
    "sweep": "run.sweep",
}

if TYPE_CHECKING:
    from dglwa import nn
    from dglwa.config.settings import Config
    from dglwa.data.dataset import BuiltinDataset, read_graph
    from dglwa.nn.losses.base import Loss
    from dglwa.reporting.page import report
    from dglwa.reporting.summary import inspect
    from dglwa.rules.mining import mine_rules
    from dglwa.run.fit import fit
    from dglwa.run.run import Run, load
    from dglwa.run.sweep import sweep
    from dglwa.transforms.rule_weights import RuleWeights, inference_graph

__all__ = [
    "BuiltinDataset",
    "Config",
    "InputError",
    "Loss",
    "RuleWeights",
    "Run",
    "fit",
    "inference_graph",
    "inspect",
    "load",
    "mine_rules",
    "nn",
    "read_graph",
    "report",
    "sweep",
]


def __getattr__(name: str) -> Any:
    if name == "nn":
        return importlib.import_module("dglwa.nn")
    if name in _HOMES:
        return getattr(importlib.import_module(f"dglwa.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'dglwa' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
