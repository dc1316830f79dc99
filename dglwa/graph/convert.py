"""Between DGL heterographs and the flat view."""

from dataclasses import replace
from typing import Any, NamedTuple

import dgl
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from dglwa._kernels.search import locate
from dglwa.errors import InputError
from dglwa.graph.edges import edge_feature, with_reverse_features
from dglwa.graph.masks import MASKS, TRAIN, UNUSED, read_masks
from dglwa.graph.schema import ENTITY, Schema
from dglwa.graph.triples import FlatGraph, Triples

# What DGL's homogeneous graphs, its data sets, OGB and PyG call an edge's relation number.
RELATION_FEATURES = (dgl.ETYPE, "etype", "reltype", "edge_type")


def to_heterograph(flat: FlatGraph) -> dgl.DGLGraph:
    """One edge type for each relation, with `edata["weight"]`, split masks and `labels`."""
    schema = flat.schema
    if schema.is_homogeneous:
        schema = Schema.untyped(schema.entities, schema.relations)
    parts = [
        Triples.join([part, flat.non_links[name]]) if name in flat.non_links else part
        for name, part in flat.splits.items()
    ]
    triples = Triples.join(parts) if flat.is_split else parts[0]
    order = np.argsort(
        triples.relation.astype(np.min_scalar_type(schema.num_relations)), kind="stable"
    )
    sizes = np.bincount(triples.relation, minlength=schema.num_relations).tolist()

    def by_type(column: np.ndarray) -> tuple[torch.Tensor, ...]:
        return torch.from_numpy(column[order]).split(sizes)

    first = dict(zip(schema.node_types, schema.offsets, strict=False))
    counts = dict(zip(schema.node_types, np.diff(schema.offsets).tolist(), strict=True))
    ends = zip(schema.edge_types, by_type(triples.head), by_type(triples.tail), strict=True)
    edges = {t: (u.long() - first[t[0]], v.long() - first[t[2]]) for t, u, v in ends}
    graph = dgl.heterograph(edges, counts)
    features = {"weight": triples.weight}
    if flat.is_split:
        split = np.repeat(np.arange(3, dtype=np.int8), [len(part) for part in parts])
        features |= {names[0]: split == i for i, names in enumerate(MASKS.values())}
    for name, column in features.items():
        for edge_type, values in zip(schema.edge_types, by_type(column), strict=True):
            graph.edges[edge_type].data[name] = values
    graph.labels = {t: schema.entities[schema.id_range(t)].to_pylist() for t in schema.node_types}
    if flat.schema.is_homogeneous:
        type_sizes = torch.tensor(flat.schema.offsets).diff()
        graph.nodes[ENTITY].data[dgl.NTYPE] = torch.repeat_interleave(type_sizes)
    if flat.repeats is not None:
        graph.repeated_rows = schema.edge_types, flat.repeats
    return graph


class EdgeList(NamedTuple):
    """Every edge of a DGL graph, a canonical edge type at a time, in the graph's own order."""

    schema: Schema
    triples: Triples
    split: np.ndarray | None  # of each edge, if the graph has masks
    notes: tuple[str, ...] = ()

    @property
    def training_facts(self) -> np.ndarray:
        """The edges that training may see as true."""
        is_fact = self.triples.weight > 0
        return np.flatnonzero(is_fact if self.split is None else is_fact & (self.split == TRAIN))


def edges_of(graph: dgl.DGLGraph, weight: str = "weight") -> EdgeList:
    if graph.num_edges() == 0:
        raise InputError("The graph has no edges.")
    offsets = np.cumsum([0] + [graph.num_nodes(t) for t in graph.ntypes]).tolist()
    first = dict(zip(graph.ntypes, offsets, strict=False))
    schema = Schema(_labels(graph), list(graph.ntypes), offsets, list(graph.canonical_etypes))
    given, graph = graph, with_reverse_features(graph)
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
    return replace(schema, edge_types=edge_types), triples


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
    return edges._replace(schema=Schema(schema.entities, node_types, offsets, edge_types, True))


def flatten(graph: dgl.DGLGraph, weight: str = "weight") -> FlatGraph:
    """The flat view, split by the graph's masks if it has any."""
    schema, triples, split, notes = edges_of(graph, weight)
    if split is None:
        flat = FlatGraph.whole(schema, triples)
    else:
        train, valid, test = (triples[split == i] for i in range(3))
        flat = FlatGraph(schema, train, valid, test)
    return replace(flat, features=_features(graph), repeats=_repeats(graph, flat), notes=notes)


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


def _labels(graph: dgl.DGLGraph) -> pa.Array:
    """From `graph.labels` or node ids. If two types share a label, all become `type:label`."""
    given: Any = getattr(graph, "labels", {})
    given = given if isinstance(given, dict) else {graph.ntypes[0]: given}
    parts = []
    for node_type in graph.ntypes:
        count = graph.num_nodes(node_type)
        labels = pa.array(given.get(node_type, np.arange(count))).cast(pa.string())
        if not len(labels) == len(labels.drop_null().unique()) == count:
            raise InputError(
                f"labels[{node_type!r}] must hold {count} distinct labels, one a node."
            )
        parts.append(labels)
    labels = pa.concat_arrays(parts)
    if len(parts) > 1 and len(labels.unique()) < len(labels):
        pairs = zip(graph.ntypes, parts, strict=True)
        labels = pa.concat_arrays([pc.binary_join_element_wise(t, part, ":") for t, part in pairs])
    return labels


def _features(graph: dgl.DGLGraph) -> np.ndarray | None:
    """`ndata["feat"]`, each node type in columns of its own."""
    blocks = [
        graph.nodes[t].data.get("feat", torch.zeros(graph.num_nodes(t), 0)) for t in graph.ntypes
    ]
    blocks = [block.detach().cpu().float().unsqueeze(-1).flatten(1) for block in blocks]
    features = torch.block_diag(*blocks).numpy()
    return features if features.shape[1] else None
