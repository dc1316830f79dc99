"""Weight-aware knowledge graph embeddings, native to DGL."""

from typing import TYPE_CHECKING

from dglwa._dgl import prepare as _prepare_dgl
from dglwa.lazy import exports

_prepare_dgl()

__version__ = "0.4.0"

if TYPE_CHECKING:
    from dglwa import evaluation as evaluation
    from dglwa import nn as nn
    from dglwa import prediction as prediction
    from dglwa import rules as rules
    from dglwa import sampling as sampling
    from dglwa import training as training
    from dglwa import transforms as transforms
    from dglwa._kernels.switch import use_kernels as use_kernels
    from dglwa.config.settings import Config as Config
    from dglwa.data.dataset import BuiltinDataset as BuiltinDataset
    from dglwa.data.dataset import read_graph as read_graph
    from dglwa.errors import InputError as InputError
    from dglwa.graph.labels import get_labels as get_labels
    from dglwa.graph.labels import set_labels as set_labels
    from dglwa.nn.losses.base import Loss as Loss
    from dglwa.reporting.page import report as report
    from dglwa.reporting.summary import inspect as inspect
    from dglwa.rules.inference import inference_graph as inference_graph
    from dglwa.rules.mining import mine_rules as mine_rules
    from dglwa.run.fit import fit as fit
    from dglwa.run.run import Run as Run
    from dglwa.run.run import load as load
    from dglwa.run.sweep import sweep as sweep
    from dglwa.training.callbacks import Callback as Callback
    from dglwa.transforms.rule_weights import RuleWeights as RuleWeights

__all__, __getattr__ = exports(
    __name__,
    {
        "BuiltinDataset": "data.dataset",
        "Callback": "training.callbacks",
        "Config": "config.settings",
        "InputError": "errors",
        "Loss": "nn.losses.base",
        "RuleWeights": "transforms.rule_weights",
        "Run": "run.run",
        "fit": "run.fit",
        "get_labels": "graph.labels",
        "inference_graph": "rules.inference",
        "inspect": "reporting.summary",
        "load": "run.run",
        "mine_rules": "rules.mining",
        "read_graph": "data.dataset",
        "report": "reporting.page",
        "set_labels": "graph.labels",
        "sweep": "run.sweep",
        "use_kernels": "_kernels.switch",
        "evaluation": "evaluation",
        "nn": "nn",
        "prediction": "prediction",
        "rules": "rules",
        "sampling": "sampling",
        "training": "training",
        "transforms": "transforms",
    },
)


def __dir__() -> list[str]:
    return __all__
