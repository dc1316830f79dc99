"""Rule-supported weights, and the calls that give DGL users each stage of them."""

from typing import Any

import dgl
import numpy as np
import pyarrow as pa
import torch

from dglwa.graph.convert import edges_of
from dglwa.graph.edges import edge_feature, set_edge_feature, with_reverse_features
from dglwa.progress import counted, log
from dglwa.rules.centrality import information_content, pagerank
from dglwa.rules.index import JoinIndex
from dglwa.rules.inference import build_inference_graph
from dglwa.rules.mining import find_rules, read_index
from dglwa.rules.options import RuleOptions
from dglwa.rules.rules import Rules


def rule_weights(index: JoinIndex, options: RuleOptions) -> tuple[np.ndarray, Rules]:
    """A weight for each of the index's triples, and the rules behind them."""
    rules = find_rules(index, options)
    log.info("Grounding %s.", counted(len(rules), "rule"))
    graph = build_inference_graph(index, rules, options)
    log.info("Ranking an inference graph of %s edges.", f"{graph.num_edges():,}")
    if not graph.num_edges():
        log.warning("No rule infers any triple, so every rule weight is 1.")
    return information_content(pagerank(graph, options.damping, options.tolerance)), rules


def weigh_triples(
    source: Any, product: bool = False, data: dict[str, Any] | None = None, **options: Any
) -> pa.Table:
    """A graph's training triples by label, with their rule weights or those times their own."""
    parsed, index = RuleOptions.parse(options), read_index(source, data)
    weight = rule_weights(index, parsed)[0]
    return pa.table(
        index.triples.labelled(index.schema)
        | {"weight": weight * index.triples.weight if product else weight}
    )


def _training_index(graph: dgl.DGLGraph) -> tuple[JoinIndex, np.ndarray, np.ndarray]:
    """The index of the distinct training triples; the training edges; and each one's triple."""
    listed = edges_of(graph)
    schema, triples, edges = listed.schema, listed.triples, listed.training_facts
    distinct, place = triples[edges].merged(schema)
    return JoinIndex(schema, distinct), edges, np.arange(len(edges)) if place is None else place


def inference_graph(graph: dgl.DGLGraph, measure: str = "pca", **options: Any) -> dgl.DGLGraph:
    """The triple inference graph of a heterograph's training edges.

    It has a node for each distinct triple. `ndata[dgl.ETYPE]` and `ndata[dgl.EID]` name that
    triple's edge in `graph`, and `edata["z"]` is the strength of each inference.
    """
    parsed = RuleOptions.parse(options | {"measure": measure})
    index, edges, place = _training_index(graph)
    inferences = build_inference_graph(index, find_rules(index, parsed), parsed)
    first_of_type = np.cumsum([0] + [graph.num_edges(t) for t in graph.canonical_etypes])
    first_edge = edges[np.unique(place, return_index=True)[1]]
    edge_type = np.searchsorted(first_of_type, first_edge, "right") - 1
    inferences.ndata[dgl.ETYPE] = torch.from_numpy(edge_type)
    inferences.ndata[dgl.EID] = torch.from_numpy(first_edge - first_of_type[edge_type])
    return inferences


class RuleWeights(dgl.transforms.BaseTransform):
    """Returns a copy of a graph whose `edata["weight"]` comes from its own rules.

    Only training edges are used; held-out ones get the rule weight 1. The factors are kept as
    `rule_weight` and `given_weight`. `fit` derives the weights again from its own training split,
    so that none of its test triples has shaped them.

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
        self.options, self.product = RuleOptions.parse(options | {"measure": measure}), product

    def __call__(self, graph: dgl.DGLGraph) -> dgl.DGLGraph:
        index, edges, place = _training_index(graph)
        name = "given_weight" if self.applied_to(graph) else "weight"
        weighted = with_reverse_features(graph).clone()
        given = edge_feature(weighted, name, missing=1)
        given = np.ones(graph.num_edges(), np.float32) if given is None else given
        derived = (given > 0).astype(np.float32)  # a non-link stays one
        derived[edges] = rule_weights(index, self.options)[0][place]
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
