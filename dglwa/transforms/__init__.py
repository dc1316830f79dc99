"""DGL transforms that split a graph, scale its weights, and derive weights from its rules."""

from typing import TYPE_CHECKING

from dglwa.lazy import exports

if TYPE_CHECKING:
    from dglwa.transforms.rule_weights import RuleWeights as RuleWeights
    from dglwa.transforms.scale_weights import ScaleWeights as ScaleWeights
    from dglwa.transforms.split_edges import SplitEdges as SplitEdges

__all__, __getattr__ = exports(
    __name__,
    {
        "RuleWeights": "rule_weights",
        "ScaleWeights": "scale_weights",
        "SplitEdges": "split_edges",
    },
)
