"""From any DGL graph to the flat view."""

from dataclasses import replace
from typing import Any, NamedTuple

import dgl
import numpy as np
import torch

from dglwa._kernels.search import locate
from dglwa.errors import InputError
from dglwa.graph.added_reverses import with_reverse_features
from dglwa.graph.edges import MASKS, RELATION_FEATURES, edge_feature
from dglwa.graph.heterograph import ARRIVING_MASKS
from dglwa.graph.labels import entity_labels, get_descriptions
from dglwa.graph.masks import TRAIN, UNUSED, read_masks
from dglwa.graph.schema import Schema
from dglwa.graph.triples import FlatGraph, Times, Triples


class EdgeList(NamedTuple):
    """Every edge of a DGL graph, a canonical edge type at a time, in the graph's own order."""

    schema: Schema
    triples: Triples
    split: np.ndarray | None  # of each edge, if the graph has masks
    notes: tuple[str, ...] = ()

    def flat(self) -> FlatGraph:
        if self.split is None:
            return FlatGraph.whole(self.schema, self.triples).noting(*self.notes)
        train, valid, test = (self.triples[self.split == i] for i in range(3))
        return FlatGraph(self.schema, train, valid, test, notes=self.notes)

    def training_facts(self) -> tuple[Triples, np.ndarray, np.ndarray]:
        """The distinct triples that training sees as true; their edges; and each edge's triple."""
        is_fact = self.triples.weight > 0
        edges = np.flatnonzero(is_fact if self.split is None else is_fact & (self.split == TRAIN))
        if not len(edges):
            raise InputError("There are no training triples.")
        distinct, place = self.triples[edges].merged(self.schema)
        return distinct, edges, np.arange(len(edges)) if place is None else place


def edges_of(graph: dgl.DGLGraph, weight: str = "weight") -> EdgeList:
    if graph.num_edges() == 0:
        raise InputError("The graph has no edges.")
    offsets = np.cumsum([0] + [graph.num_nodes(t) for t in graph.ntypes]).tolist()
    first = dict(zip(graph.ntypes, offsets, strict=False))
    schema = Schema(
        entity_labels(graph),
        list(graph.ntypes),
        offsets,
        list(graph.canonical_etypes),
        has_node_ids=any(dgl.NID in graph.nodes[t].data for t in graph.ntypes),
        **get_descriptions(graph),
    )
    given, graph = graph, with_reverse_features(graph, weight)
    ends: list[Any] = [(t, *graph.edges(etype=t)) for t in schema.edge_types]
    triples = Triples.of(
        torch.cat([u.cpu() + first[t[0]] for t, u, _ in ends]).numpy(),
        np.repeat(np.arange(len(ends)), [len(u) for _, u, _ in ends]),
        torch.cat([v.cpu() + first[t[2]] for t, _, v in ends]).numpy(),
        edge_feature(graph, weight, missing=1),
    )
    for i in np.flatnonzero(~(np.isfinite(triples.weight) & (triples.weight >= 0)))[:1]:
        relation = triples.relation[i]
        raise InputError(
            f"Edge {i - np.searchsorted(triples.relation, relation)} of "
            f"{schema.edge_types[relation]} "
            f"has weight {triples.weight[i]}. Weights must be finite and not negative."
        )
    if len(ends) == 1:
        schema, triples = _relations_by_feature(graph, schema, triples)
    edges = EdgeList(schema, triples, read_masks(graph, schema, triples))
    return _types_by_feature(graph, _without_reversed_copies(given, edges))


def _relations_by_feature(
    graph: dgl.DGLGraph, schema: Schema, triples: Triples
) -> tuple[Schema, Triples]:
    """A graph with one edge type may number its relations in a feature."""
    if (numbers := edge_feature(graph, *RELATION_FEATURES)) is None:
        return schema, triples
    names, relation = np.unique(numbers.astype(int), return_inverse=True)
    source, _, target = schema.edge_types[0]
    edge_types = [(source, str(name), target) for name in names]
    triples = replace(triples, relation=relation.astype(np.int32))
    return replace(schema, edge_types=edge_types, is_numbered=True), triples


def _without_reversed_copies(graph: dgl.DGLGraph, edges: EdgeList) -> EdgeList:
    """DGL's own data sets list each triple again, reversed, outside their `*_edge_mask`s."""
    schema, triples, split, _ = edges
    masks = [edge_feature(graph, f"{name}_edge_mask") for name in MASKS]
    if split is None or any(mask is None for mask in masks):
        return edges
    is_copy = ~np.array(masks, bool).any(0)
    if not is_copy.any():
        return edges
    originals = schema.edge_types[: triples.relation[~is_copy].max() + 1]
    relation = np.where(is_copy, 0, triples.relation).astype(np.int32)
    return EdgeList(
        replace(schema, edge_types=originals),
        replace(triples, relation=relation),
        np.where(is_copy, UNUSED, split),
        (f"Left out the {is_copy.sum():,} reversed copies that DGL adds to its data sets.",),
    )


def _types_by_feature(graph: dgl.DGLGraph, edges: EdgeList) -> EdgeList:
    """`dgl.to_homogeneous` records each node's type in a feature."""
    schema, triples = edges.schema, edges.triples
    if len(graph.ntypes) > 1 or dgl.NTYPE not in graph.ndata:
        return edges
    names, node_type = np.unique(graph.ndata[dgl.NTYPE].cpu().numpy(), return_inverse=True)
    if len(names) == 1:
        return edges
    ends = np.stack([node_type[triples.head], node_type[triples.tail]], 1)
    joined = np.zeros((schema.num_relations, 2), int)
    joined[triples.relation] = ends
    if (np.diff(node_type) < 0).any() or (joined[triples.relation] != ends).any():
        note = (
            "ndata[dgl.NTYPE] is not used: that needs nodes in order of type, and each relation "
            "between two types only."
        )
        return edges._replace(notes=(*edges.notes, note))
    node_types = [str(name) for name in names]
    edge_types = [
        (node_types[source], name, node_types[target])
        for name, (source, target) in zip(schema.relations, joined, strict=True)
    ]
    offsets = np.searchsorted(node_type, np.arange(len(names) + 1)).tolist()
    typed = replace(
        schema, node_types=node_types, offsets=offsets, edge_types=edge_types, is_homogeneous=True
    )
    return edges._replace(schema=typed)


def flatten(graph: dgl.DGLGraph, weight: str = "weight", time: str | None = None) -> FlatGraph:
    """The flat view, split by the graph's masks if it has any. `time` names an edge feature."""
    edges = edges_of(graph, weight)
    flat = edges.flat()
    masks = {split: edge_feature(graph, name) for split, name in ARRIVING_MASKS.items()}
    return replace(
        flat,
        features=_features(graph),
        repeats=_repeats(graph, flat),
        times=times_of(graph, edges, time) if time else None,
        arriving={
            split: edges.triples[mask > 0]
            for split, mask in masks.items()
            if mask is not None and flat.is_split
        },
    )


def times_of(graph: dgl.DGLGraph, edges: EdgeList, name: str) -> Times | None:
    """Not by `edge_feature`, since 32 bits cannot tell Unix times a minute apart."""
    columns = [graph.edges[t].data.get(name) for t in graph.canonical_etypes]
    if all(column is None for column in columns):
        return None
    time = [
        np.full(graph.num_edges(t), np.nan) if column is None else column.cpu().double().flatten()
        for t, column in zip(graph.canonical_etypes, columns, strict=True)
    ]
    if sum(map(len, time)) != len(edges.triples):
        raise InputError(f"edata[{name!r}] must hold one number for each edge.")
    return Times(edges.triples, np.concatenate(time))


def _repeats(graph: dgl.DGLGraph, flat: FlatGraph) -> Triples | None:
    """The rows that `read_graph` merged, where their edge still weighs what they might average."""
    edge_types, rows = getattr(graph, "repeated_rows", ([], None))
    if sorted(edge_types) != flat.schema.edge_types or rows is None:
        return None
    number = {edge_type: i for i, edge_type in enumerate(flat.schema.edge_types)}
    rows = replace(
        rows, relation=np.array([number[t] for t in edge_types], np.int32)[rows.relation]
    )
    keys = flat.train.keys(flat.schema)
    order = np.argsort(keys)
    edge = locate(keys[order], rows.keys(flat.schema))
    rows, edge = rows[edge >= 0], order[edge[edge >= 0]]
    has_lighter, has_heavier = (
        np.bincount(edge, compare(rows.weight, flat.train.weight[edge]))[edge] > 0
        for compare in (np.less, np.greater)
    )
    return rows[has_lighter & has_heavier] or None


def _features(graph: dgl.DGLGraph) -> np.ndarray | None:
    """`ndata["feat"]`, each node type in columns of its own."""
    blocks = [
        graph.nodes[t].data.get("feat", torch.zeros(graph.num_nodes(t), 0)) for t in graph.ntypes
    ]
    blocks = [block.detach().cpu().float().unsqueeze(-1).flatten(1) for block in blocks]
    features = torch.block_diag(*blocks).numpy()
    return features if features.shape[1] else None
