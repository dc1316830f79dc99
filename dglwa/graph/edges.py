"""A DGL graph's edge features as flat arrays: a canonical edge type at a time, in its own order."""

import dgl
import numpy as np
import torch

from dglwa.errors import InputError

# What DGL's homogeneous graphs, its data sets, OGB and PyG call an edge's relation number.
RELATION_FEATURES = (dgl.ETYPE, "etype", "reltype", "edge_type")
MASKS = {"train": ("train_mask",), "valid": ("val_mask", "valid_mask"), "test": ("test_mask",)}

EdgeValues = torch.Tensor | dict[tuple[str, str, str], torch.Tensor]  # as `edata` gives them


def by_edge_type(graph: dgl.DGLGraph, values: torch.Tensor) -> EdgeValues:
    """Like `edata`: the tensor itself, or a dict if there are several edge types."""
    types = graph.canonical_etypes
    if len(types) == 1:
        return values
    return dict(zip(types, values.split([graph.num_edges(t) for t in types]), strict=True))


def end_to_end(values: EdgeValues) -> torch.Tensor:
    """Undoes `by_edge_type`."""
    if isinstance(values, torch.Tensor):
        return values
    return torch.cat([values[edge_type] for edge_type in sorted(values)])


def relation_feature(graph: dgl.DGLGraph) -> str | None:
    """The feature that numbers the relations of a graph with one edge type, if it has one."""
    if len(graph.canonical_etypes) > 1:
        return None
    return next((name for name in RELATION_FEATURES if name in graph.edata), None)


def edge_feature(graph: dgl.DGLGraph, *names: str, missing: float = 0) -> np.ndarray | None:
    """The feature with any of these names; None if no edge type has one."""
    columns, found = [], False
    for edge_type in graph.canonical_etypes:
        data, count = graph.edges[edge_type].data, graph.num_edges(edge_type)
        name = next((name for name in names if name in data), None)
        if name is None:
            columns.append(torch.full((count,), float(missing)))
            continue
        if data[name].numel() != count:
            raise InputError(f"edata[{name!r}] of {edge_type} must hold one number for each edge.")
        values = data[name].detach().cpu().reshape(count)
        columns.append(values if values.dtype == torch.float64 else values.float())
        found = True
    return torch.cat(columns).numpy() if found else None


def set_edge_feature(graph: dgl.DGLGraph, name: str, values: np.ndarray) -> None:
    sizes = [graph.num_edges(edge_type) for edge_type in graph.canonical_etypes]
    parts = torch.from_numpy(values).split(sizes)
    for edge_type, part in zip(graph.canonical_etypes, parts, strict=True):
        graph.edges[edge_type].data[name] = part.to(graph.device)
