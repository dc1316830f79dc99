"""PyTorch Geometric's graphs, as DGL's. PyG itself is never imported."""

from typing import Any

import dgl

from dglwa.data.options import DataOptions
from dglwa.data.rows import ONE_RELATION
from dglwa.errors import InputError
from dglwa.graph.edges import MASKS
from dglwa.graph.schema import ENTITY


def from_pyg(data: Any, options: DataOptions) -> dgl.DGLGraph:
    """From a `Data` or a `HeteroData`. `x` becomes `feat`, and `edge_weight` becomes `weight`."""
    nodes = {store._key or ENTITY: store for store in data.node_stores}
    edges = {
        store._key or (ENTITY, ONE_RELATION, ENTITY): store
        for store in data.edge_stores
        if "edge_index" in store
    }
    if not edges:
        raise InputError("The PyG graph has no edge_index.")
    counts = {name: store.num_nodes for name, store in nodes.items()}
    graph = dgl.heterograph(
        {edge_type: tuple(store.edge_index.cpu()) for edge_type, store in edges.items()},
        counts if counts and None not in counts.values() else None,
    )
    for name, store in nodes.items():
        if "x" in store:
            graph.nodes[name].data["feat"] = store.x.cpu().to_dense()
    masks = [name for names in MASKS.values() for name in names]
    features = {
        "edge_attr": "weight",
        "weight": "weight",
        "edge_weight": "weight",
        "edge_type": "edge_type",
        "time": "time",
        "edge_time": "time",
    }
    features |= {n: n for n in (*masks, options.weight_column, options.time_column) if n}
    for edge_type, store in edges.items():
        count = graph.num_edges(edge_type)
        for name, feature in features.items():
            # A mask is usually the nodes', and `edge_attr` a weight only if it is one number.
            if name in store and store.is_edge_attr(name) and store[name].numel() == count:
                graph.edges[edge_type].data[feature] = store[name].cpu().reshape(count)
    return graph
