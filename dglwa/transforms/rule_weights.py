"""Rule-supported weights, as a DGL transform and as a table."""

from typing import Any

import dgl
import numpy as np
import pyarrow as pa

from dglwa.graph.added_reverses import with_reverse_features
from dglwa.graph.convert import edges_of
from dglwa.graph.edges import edge_feature, set_edge_feature
from dglwa.rules.mining import read_facts
from dglwa.rules.options import RuleOptions
from dglwa.rules.rule_base import RuleBase


def weigh_triples(
    source: Any, product: bool = False, data: dict[str, Any] | None = None, **options: Any
) -> pa.Table:
    """A graph's training triples by label, with their rule weights or those times their own."""
    parsed, flat = RuleOptions.parse(options), read_facts(source, data)
    weight = RuleBase(flat.schema, flat.train, parsed).weights
    if product:
        weight = weight * flat.train.weight
    return pa.table(flat.train.labelled(flat.schema) | {"weight": weight})


class RuleWeights(dgl.transforms.BaseTransform):
    """Returns a copy of a graph whose `edata["weight"]` comes from its own rules.

    A triple's weight is its information content under PageRank on the triple inference graph (Mai
    et al. 2018). Only training edges are used; held-out ones get the rule weight 1. The factors are
    kept as `rule_weight` and `given_weight`. `fit` derives the weights again from its own training
    split, so that none of its test triples has shaped them.

    Parameters
    ----------
    measure : str
        `freq`, `hc`, `cwa` or `pca`.
    product : bool
        Multiply by the weights that the graph has, in place of replacing them.
    options
        Any other `rules` setting.

    Examples
    --------
    >>> g = dglwa.RuleWeights("pca")(dglwa.read_graph("demo"))
    """

    def __init__(self, measure: str = "pca", product: bool = False, **options: Any) -> None:
        self.options = RuleOptions.parse(options | {"measure": measure})
        self.product = product

    def __call__(self, graph: dgl.DGLGraph) -> dgl.DGLGraph:
        listed = edges_of(graph)
        facts, edges, place = listed.training_facts()
        name = "given_weight" if self.applied_to(graph) else "weight"
        weighted = with_reverse_features(graph).clone()
        given = edge_feature(weighted, name, missing=1)
        given = np.ones(graph.num_edges(), np.float32) if given is None else given
        derived = (given > 0).astype(np.float32)  # a non-link stays one
        derived[edges] = RuleBase(listed.schema, facts, self.options).weights[place]
        set_edge_feature(weighted, "given_weight", given)
        set_edge_feature(weighted, "rule_weight", derived)
        set_edge_feature(weighted, "weight", derived * given if self.product else derived.copy())
        weighted.rule_weights = self
        return weighted

    @staticmethod
    def applied_to(graph: Any) -> "RuleWeights | None":
        """The transform that wrote this graph's weights, unless they have been changed since."""
        if not isinstance(graph, dgl.DGLGraph) or edge_feature(graph, "rule_weight") is None:
            return None
        graph = with_reverse_features(graph)
        weight, derived, given = (
            edge_feature(graph, name, missing=1)
            for name in ("weight", "rule_weight", "given_weight")
        )
        if weight is None or derived is None or given is None:
            return None
        for product, expected in ((False, derived), (True, derived * given)):
            if np.array_equal(weight, expected):
                return getattr(graph, "rule_weights", None) or RuleWeights(product=product)
        return None
