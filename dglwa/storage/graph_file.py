"""A run's graph as arrays and plain values, and back, with every index checked."""

from typing import Any

import numpy as np
import pyarrow as pa

from dglwa.arrays import Arrays, check_indices, inside, require, under
from dglwa.graph.schema import Schema
from dglwa.graph.seen import SeenTriples
from dglwa.graph.triples import SPLITS, FlatGraph, Triples

_COLUMNS = ("head", "relation", "tail", "weight")
_FLAGS = ("is_homogeneous", "is_numbered", "has_node_ids")

Packed = tuple[Arrays, dict[str, Any]]


def pack_graph(graph: FlatGraph, seen: SeenTriples) -> Packed:
    arrays, header = _pack_schema(graph.schema)
    parts = graph.splits | {"repeats": graph.repeats or graph.train[:0]}
    for name, triples in (parts | under("non_links", graph.non_links)).items():
        arrays |= under(name, _pack_triples(triples))
    if graph.features is not None:
        arrays["features"] = graph.features
    header |= {"notes": graph.notes, "seen": []}
    for i, (schema, triples) in enumerate(seen.runs):
        labels, types = _pack_schema(schema)
        arrays |= under(f"seen.{i}", labels | _pack_triples(triples))
        header["seen"].append(types)
    return arrays, header


def unpack_graph(arrays: Arrays, header: dict[str, Any]) -> tuple[FlatGraph, SeenTriples]:
    schema = _unpack_schema(arrays, header)
    train, valid, test, repeats = (
        _unpack_triples(inside(name, arrays), schema) for name in (*SPLITS, "repeats")
    )
    non_links = {
        name: _unpack_triples(columns, schema)
        for name in SPLITS
        if (columns := inside(f"non_links.{name}", arrays))
    }
    features = arrays.get("features")
    require(len(train) > 0, "it has no training triples")
    require(
        features is None or features.shape[:-1] == (schema.num_entities,), "features do not fit"
    )
    graph = FlatGraph(
        schema,
        train,
        valid,
        test,
        notes=tuple(header["notes"]),
        features=features,
        repeats=repeats or None,
        non_links=non_links,
    )
    runs = []
    for i, types in enumerate(header["seen"]):
        earlier = _unpack_schema(own := inside(f"seen.{i}", arrays), types)
        runs.append((earlier, _unpack_triples(own, earlier)))
    return graph, SeenTriples(tuple(runs))


def _pack_schema(schema: Schema) -> Packed:
    labels = schema.entities.cast(pa.large_string())
    bounds = np.frombuffer(labels.buffers()[1], np.int64)[labels.offset :][: len(labels) + 1]
    text = np.frombuffer(labels.buffers()[2], np.uint8)[: bounds[-1]]
    names = ("node_types", "offsets", "edge_types", *_FLAGS)
    return {"labels.bounds": bounds, "labels.text": text}, {n: getattr(schema, n) for n in names}


def _unpack_schema(arrays: Arrays, header: dict[str, Any]) -> Schema:
    bounds, text = arrays["labels.bounds"], arrays["labels.text"]
    labels = pa.LargeStringArray.from_buffers(
        len(bounds) - 1, pa.py_buffer(bounds), pa.py_buffer(text)
    )
    labels.validate(full=True)
    node_types, offsets = header["node_types"], header["offsets"]
    require(
        len(offsets) == len(node_types) + 1
        and (offsets[0], offsets[-1]) == (0, len(labels))
        and offsets == sorted(offsets),
        "the node types do not fit the entities",
    )
    edge_types = list(map(tuple, header["edge_types"]))
    return Schema(
        labels.cast(pa.string()),
        node_types,
        offsets,
        edge_types,
        **{flag: header[flag] for flag in _FLAGS},
    )


def _pack_triples(triples: Triples) -> Arrays:
    return dict(zip(_COLUMNS, triples.columns, strict=True))


def _unpack_triples(arrays: Arrays, schema: Schema) -> Triples:
    head, relation, tail, weight = columns = [arrays[name] for name in _COLUMNS]
    require({column.shape for column in columns} == {(len(head),)}, "the columns differ in length")
    check_indices("a relation", relation, schema.num_relations)
    check_indices("a head", head, schema.num_entities)
    check_indices("a tail", tail, schema.num_entities)
    if len(schema.node_types) > 1:
        for ends, directed in ((tail, relation), (head, schema.inverse(relation))):
            low, high = schema.answer_range(directed)
            require(
                ((low <= ends) & (ends < high)).all(), "an entity is not of its relation's type"
            )
    require(
        0 <= weight.min(initial=0) <= weight.max(initial=0) < np.inf, "a weight is out of range"
    )
    return Triples.of(*columns)
