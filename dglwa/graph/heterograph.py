"""From the flat view to a DGL heterograph."""

from dataclasses import replace

import dgl
import numpy as np
import torch

from dglwa.graph.edges import MASKS, set_edge_feature
from dglwa.graph.labels import set_descriptions, set_labels
from dglwa.graph.schema import ENTITY, Schema
from dglwa.graph.triples import FlatGraph, Times, Triples

ARRIVING_MASKS = {"valid": "val_arriving_mask", "test": "test_arriving_mask"}


def to_heterograph(flat: FlatGraph, bare_labels: bool = False) -> dgl.DGLGraph:
    """One edge type for each relation, with `edata["weight"]`, split masks and labels.

    With `bare_labels`, labels lack the `type:` that they have where node types share one.
    """
    schema = flat.schema
    if schema.is_homogeneous:
        untyped = Schema.untyped(schema.entities, schema.relations)
        schema = replace(untyped, names=schema.names, texts=schema.texts)
    parts = {
        MASKS[name][0]: Triples.join([part, flat.non_links[name]])
        if name in flat.non_links
        else part
        for name, part in flat.splits.items()
    }
    parts |= {ARRIVING_MASKS[name]: part for name, part in flat.arriving.items()}
    triples = Triples.join(parts.values()) if flat.is_split else parts["train_mask"]
    graph, order = typed_graph(schema, triples)
    set_edge_feature(graph, "weight", triples.weight[order])
    if flat.is_split:
        sizes = list(map(len, parts.values()))
        split = np.repeat(np.arange(len(parts), dtype=np.int8), sizes)[order]
        for i, mask in enumerate(parts):
            set_edge_feature(graph, mask, split == i)
    if flat.times:
        set_edge_feature(graph, "time", _times(flat.times, schema, triples)[order])
    labels = {
        t: schema.bare_labels(t) if bare_labels else schema.entities[schema.id_range(t)]
        for t in schema.node_types
    }
    set_labels(graph, labels)
    set_descriptions(graph, schema)
    if flat.features is not None:
        _set_features(graph, schema, flat.features)
    if flat.schema.is_homogeneous:
        type_sizes = torch.tensor(flat.schema.offsets).diff()
        graph.nodes[ENTITY].data[dgl.NTYPE] = torch.repeat_interleave(type_sizes)
    if flat.repeats is not None:
        graph.repeated_rows = schema.edge_types, flat.repeats
    return graph


def _times(times: Times, schema: Schema, triples: Triples) -> np.ndarray:
    """A reverse that was added has the time of its triple."""
    listed = times.rows.keys(schema)
    own, of_reverse = (
        times.earliest(listed, x.keys(schema)) for x in (triples, triples.reversed())
    )
    return np.where(np.isin(triples.keys(schema), listed), own, of_reverse)


def _set_features(graph: dgl.DGLGraph, schema: Schema, features: np.ndarray) -> None:
    """Among several node types, each gets the columns that it uses."""
    for node_type in schema.node_types:
        own = features[schema.id_range(node_type)]
        own = own[:, own.any(0)] if len(schema.node_types) > 1 else own
        if own.shape[1]:
            graph.nodes[node_type].data["feat"] = torch.tensor(own)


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
