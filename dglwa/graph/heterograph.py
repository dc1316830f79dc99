"""From the flat view to a DGL heterograph."""

import dgl
import numpy as np
import torch

from dglwa.graph.edges import MASKS, set_edge_feature
from dglwa.graph.labels import set_labels
from dglwa.graph.schema import ENTITY, Schema
from dglwa.graph.triples import FlatGraph, Triples


def to_heterograph(flat: FlatGraph) -> dgl.DGLGraph:
    """One edge type for each relation, with `edata["weight"]`, split masks and labels."""
    schema = flat.schema
    if schema.is_homogeneous:
        schema = Schema.untyped(schema.entities, schema.relations)
    parts = [
        Triples.join([part, flat.non_links[name]]) if name in flat.non_links else part
        for name, part in flat.splits.items()
    ]
    triples = Triples.join(parts) if flat.is_split else parts[0]
    graph, order = typed_graph(schema, triples)
    set_edge_feature(graph, "weight", triples.weight[order])
    if flat.is_split:
        split = np.repeat(np.arange(3, dtype=np.int8), [len(part) for part in parts])[order]
        for i, names in enumerate(MASKS.values()):
            set_edge_feature(graph, names[0], split == i)
    set_labels(graph, {t: schema.entities[schema.id_range(t)] for t in schema.node_types})
    if flat.schema.is_homogeneous:
        type_sizes = torch.tensor(flat.schema.offsets).diff()
        graph.nodes[ENTITY].data[dgl.NTYPE] = torch.repeat_interleave(type_sizes)
    if flat.repeats is not None:
        graph.repeated_rows = schema.edge_types, flat.repeats
    return graph


def typed_graph(schema: Schema, triples: Triples) -> tuple[dgl.DGLGraph, np.ndarray]:
    """The bare graph, and the triple behind each of its edges, a canonical edge type at a time."""
    edge_types = sorted(schema.edge_types)
    number = {edge_type: i for i, edge_type in enumerate(edge_types)}
    numbers = [number[edge_type] for edge_type in schema.edge_types]
    place = np.array(numbers, np.min_scalar_type(len(numbers)))[triples.relation]
    order = np.argsort(place, kind="stable")
    sizes = np.bincount(place, minlength=len(numbers)).tolist()
    heads, tails = (
        torch.from_numpy(x[order]).long().split(sizes) for x in (triples.head, triples.tail)
    )
    first = dict(zip(schema.node_types, schema.offsets, strict=False))
    edges = {
        t: (u - first[t[0]] if first[t[0]] else u, v - first[t[2]] if first[t[2]] else v)
        for t, u, v in zip(edge_types, heads, tails, strict=True)
    }
    counts = dict(zip(schema.node_types, np.diff(schema.offsets).tolist(), strict=True))
    return dgl.heterograph(edges, counts), order
