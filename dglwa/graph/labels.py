"""Node labels that survive DGL's transforms and subgraphs.

DGL carries node features along and nothing else, and a feature cannot hold text. So each node has
a key in `ndata["label_key"]`, which leads to its label in a table that this process keeps.
"""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import dgl
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from dglwa.errors import InputError, unknown
from dglwa.graph.schema import Schema, distinct_labels
from dglwa.progress import log

KEY = "label_key"  # the table's number in the upper 32 bits, and the label's row in the lower

_DESCRIPTIONS = {"names": "name_key", "texts": "text_key"}
_TABLES: dict[int, pa.Array] = {}


def set_labels(graph: dgl.DGLGraph, labels: Mapping[str, Sequence[Any]] | Sequence[Any]) -> None:
    """Name a graph's nodes, in a way that its transforms and subgraphs inherit.

    Parameters
    ----------
    graph : dgl.DGLGraph
        It gains `labels` and `ndata["label_key"]`. `read_graph` has done this already.
    labels : dict or sequence
        A distinct label for each node, by node type if there are several.

    Examples
    --------
    >>> shop = dgl.heterograph({("user", "buys", "item"): ([0, 1], [0, 0])})
    >>> dglwa.set_labels(shop, {"user": ["Ada", "Bo"], "item": ["tea"]})
    >>> dglwa.get_labels(dgl.AddReverse()(shop))["user"]
    ['Ada', 'Bo']
    """
    tables = {t: _checked(graph, t, names) for t, names in _by_type(graph, labels).items()}
    for node_type, table in tables.items():
        keys = _register(table) << 32 | np.arange(len(table))
        graph.nodes[node_type].data[KEY] = torch.from_numpy(keys).to(graph.device)
    graph.labels = {node_type: table.to_pylist() for node_type, table in tables.items()}


def get_labels(graph: dgl.DGLGraph) -> dict[str, list[str]]:
    """The labels of a graph's nodes, by node type. A node that has none is called by its id.

    Parameters
    ----------
    graph : dgl.DGLGraph
        One that `read_graph` or `set_labels` labelled, or any graph that DGL made from it.

    Examples
    --------
    >>> part = dgl.node_subgraph(g, [5, 2])
    >>> assert dglwa.get_labels(part)["entity"][1] == g.labels["entity"][2]
    """
    return {node_type: _of_type(graph, node_type).to_pylist() for node_type in graph.ntypes}


def entity_labels(graph: dgl.DGLGraph) -> pa.Array:
    return distinct_labels(graph.ntypes, [_of_type(graph, t) for t in graph.ntypes])


def set_descriptions(graph: dgl.DGLGraph, schema: Schema) -> None:
    """Keys that lead to the nodes' names and texts, as `label_key` does to their labels."""
    for kind, key in _DESCRIPTIONS.items():
        if (table := getattr(schema, kind)) is not None:
            keys = torch.from_numpy(_register(table) << 32 | np.arange(len(table)))
            for node_type in schema.node_types:
                graph.nodes[node_type].data[key] = keys[schema.id_range(node_type)]


def get_descriptions(graph: dgl.DGLGraph) -> dict[str, Any]:
    """The `names` and the `texts` of all nodes, where the graph has any."""
    found = {}
    for kind, key in _DESCRIPTIONS.items():
        if not any(key in graph.nodes[t].data for t in graph.ntypes):
            continue
        no_keys = {t: torch.zeros(graph.num_nodes(t), dtype=torch.int64) for t in graph.ntypes}
        keys = torch.cat([graph.nodes[t].data.get(key, no_keys[t]).cpu() for t in graph.ntypes])
        numbers, rows = np.divmod(keys.numpy(), 1 << 32)
        cells = pa.nulls(len(keys), pa.string())
        for number in _numbers_among(numbers):
            is_own = numbers == number
            cells = pc.if_else(is_own, _TABLES[number].take(rows * is_own), cells)
        if cells.null_count < len(cells):
            found[kind] = cells
    return found


def places_by_label(keys: np.ndarray, schema: Schema, node_type: str) -> np.ndarray | None:
    """Where these nodes stand among the schema's of a type; None if it has none of their labels."""
    numbers, rows = np.divmod(keys, 1 << 32)
    places, is_comparable = np.full(len(keys), -1), False
    for number in _numbers_among(numbers):
        if (node_type, number) not in schema.label_places:
            found = pc.index_in(_TABLES[number], schema.bare_labels(node_type))
            schema.label_places[node_type, number] = (
                None if found.null_count == len(found) else np.array(found.fill_null(-1))
            )
        if (of_row := schema.label_places[node_type, number]) is not None:
            places[numbers == number], is_comparable = of_row[rows[numbers == number]], True
    if not is_comparable:
        return None
    for i in np.flatnonzero(places < 0)[:1]:
        label = _TABLES[numbers[i]][rows[i]].as_py() if numbers[i] in _TABLES else "with no label"
        raise InputError(f"The model does not know the node {label}.")
    return places


def _numbers_among(numbers: np.ndarray) -> set[int]:
    """Those of known tables. They are nearly always all one, which needs no sorting to see."""
    return _TABLES.keys() & set(numbers[np.diff(numbers, prepend=-1) != 0].tolist())


def _by_type(graph: dgl.DGLGraph, labels: Any) -> Mapping[str, Any]:
    return labels if isinstance(labels, Mapping) else {graph.ntypes[0]: labels}


def _checked(graph: dgl.DGLGraph, node_type: str, labels: Any) -> pa.Array:
    if node_type not in graph.ntypes:
        raise unknown("node type", node_type, graph.ntypes)
    if isinstance(labels, pa.Array):  # a schema's, which are distinct already
        return labels
    count, table = graph.num_nodes(node_type), pa.array(labels).cast(pa.string())
    if not len(table) == len(table.drop_null().unique()) == count:
        raise InputError(f"labels[{node_type!r}] must hold {count} distinct labels, one a node.")
    return table


def _register(table: pa.Array) -> int:
    """Equal tables get one number, so reading a file again takes no more memory."""
    number = zlib.crc32(table.buffers()[2] or b"", len(table)) % (2**31 - 1) + 1
    while not _TABLES.setdefault(number, table).equals(table):
        number = number % (2**31 - 1) + 1
    return number


def _of_type(graph: dgl.DGLGraph, node_type: str) -> pa.Array:
    """`graph.labels` comes first, unless DGL has left it behind in adding or removing nodes."""
    given = _by_type(graph, getattr(graph, "labels", {})).get(node_type)
    count, keys = graph.num_nodes(node_type), graph.nodes[node_type].data.get(KEY)
    if given is not None and (keys is None or len(given) == count):
        return _checked(graph, node_type, given)
    ids = pa.array(np.arange(count)).cast(pa.string())
    if keys is None:
        return ids
    labels, (numbers, rows) = ids, np.divmod(keys.cpu().numpy(), 1 << 32)
    for number in np.unique(numbers[numbers > 0]).tolist():  # DGL gives a new node the key 0
        if number not in _TABLES:
            log.warning("This graph was labelled in another process, so its nodes go by their ids.")
            return ids
        is_own = numbers == number
        labels = pc.if_else(is_own, _TABLES[number].take(rows * is_own), labels)
    if len(labels.unique()) < count:
        log.warning("Some nodes of the type %s share a label, so all go by their ids.", node_type)
        return ids
    return labels
