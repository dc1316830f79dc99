"""Between DGL heterographs and the flat view."""

from dataclasses import replace
from typing import Any

import dgl
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from dglwa.errors import InputError
from dglwa.graph.schema import Schema
from dglwa.graph.triples import FlatGraph, Triples

MASKS = {"train": ("train_mask",), "valid": ("val_mask", "valid_mask"), "test": ("test_mask",)}


def to_heterograph(flat: FlatGraph) -> dgl.DGLGraph:
    """One edge type for each relation, with `edata["weight"]`, split masks and `labels`."""
    schema, triples = flat.schema, flat.everything()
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
        split = np.repeat(np.arange(3, dtype=np.int8), [len(part) for part in flat.splits.values()])
        features |= {names[0]: split == i for i, names in enumerate(MASKS.values())}
    for name, column in features.items():
        for edge_type, values in zip(schema.edge_types, by_type(column), strict=True):
            graph.edges[edge_type].data[name] = values
    graph.labels = {
        t: schema.entities[first[t] : first[t] + n].to_pylist() for t, n in counts.items()
    }
    return graph


def edge_feature(graph: dgl.DGLGraph, *names: str, missing: float = 0) -> np.ndarray | None:
    """An edge feature in the order of `edges_of`; None if no edge type has any of the names."""
    columns, found = [], False
    for edge_type in graph.canonical_etypes:
        data, count = graph.edges[edge_type].data, graph.num_edges(edge_type)
        name = next((name for name in names if name in data), None)
        if name is None:
            columns.append(torch.full((count,), float(missing)))
            continue
        if data[name].numel() != count:
            raise InputError(f"edata[{name!r}] of {edge_type} must hold one number for each edge.")
        columns.append(data[name].detach().cpu().float().reshape(count))
        found = True
    return torch.cat(columns).numpy() if found else None


def set_edge_feature(graph: dgl.DGLGraph, name: str, values: np.ndarray) -> None:
    sizes = [graph.num_edges(edge_type) for edge_type in graph.canonical_etypes]
    for edge_type, part in zip(
        graph.canonical_etypes, torch.from_numpy(values).split(sizes), strict=True
    ):
        graph.edges[edge_type].data[name] = part.to(graph.device)


def edges_of(graph: dgl.DGLGraph, weight: str = "weight") -> tuple[Schema, Triples]:
    """Every edge, a canonical edge type at a time, in the graph's own order."""
    if graph.num_edges() == 0:
        raise InputError("The graph has no edges.")
    offsets = np.cumsum([0] + [graph.num_nodes(t) for t in graph.ntypes]).tolist()
    first = dict(zip(graph.ntypes, offsets, strict=False))
    schema = Schema(_labels(graph), list(graph.ntypes), offsets, list(graph.canonical_etypes))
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
    return _by_edge_feature(graph, schema, triples) if len(ends) == 1 else (schema, triples)


def _by_edge_feature(
    graph: dgl.DGLGraph, schema: Schema, triples: Triples
) -> tuple[Schema, Triples]:
    """DGL's homogeneous graphs and its own data sets number their relations in a feature."""
    if (numbers := edge_feature(graph, dgl.ETYPE, "etype")) is None:
        return schema, triples
    names, relation = np.unique(numbers.astype(int), return_inverse=True)
    source, _, target = schema.edge_types[0]
    edge_types = [(source, str(name), target) for name in names]
    return replace(schema, edge_types=edge_types), replace(
        triples, relation=relation.astype(np.int32)
    )


def flatten(graph: dgl.DGLGraph, weight: str = "weight") -> FlatGraph:
    """The flat view, split by the graph's masks if it has a `train_mask`."""
    schema, triples = edges_of(graph, weight)
    masks = [edge_feature(graph, *names) for names in MASKS.values()]
    if all(mask is None for mask in masks):
        return replace(FlatGraph.whole(schema, triples), features=_features(graph))
    valid, test = (np.zeros(len(triples), bool) if mask is None else mask > 0 for mask in masks[1:])
    train = training_edges(graph)
    if (train & (valid | test)).any():
        raise InputError("Some edges are in train_mask and also in val_mask or test_mask.")
    return FlatGraph(
        schema, triples[train], triples[valid], triples[test], features=_features(graph)
    )


def training_edges(graph: dgl.DGLGraph) -> np.ndarray:
    """The edges in `train_mask`. Where an edge type has none, those that no mask holds out."""
    given = edge_feature(graph, *MASKS["train"], missing=-1)
    free = np.ones(graph.num_edges(), bool)
    for split in ("valid", "test"):
        if (mask := edge_feature(graph, *MASKS[split])) is not None:
            free &= mask == 0
    return free if given is None else np.where(given < 0, free, given > 0)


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
