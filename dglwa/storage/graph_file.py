"""A run's graph as arrays and plain values, and back, with every index checked."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.arrays import Arrays, check_indices, inside, require, under
from dglwa.graph.schema import Schema
from dglwa.graph.seen import SeenTriples
from dglwa.graph.triples import SPLITS, FlatGraph, Triples

_COLUMNS = ("head", "relation", "tail", "weight")
_FLAGS = ("is_homogeneous", "is_numbered", "has_node_ids")
_DESCRIPTIONS = ("names", "texts")  # an entity that has none is stored with an empty one

Packed = tuple[Arrays, dict[str, Any]]


def pack_graph(graph: FlatGraph, seen: SeenTriples) -> Packed:
    arrays, header = _pack_schema(graph.schema)
    for kind in _DESCRIPTIONS:
        if (cells := getattr(graph.schema, kind)) is not None:
            arrays |= under(kind, _pack_text(cells.fill_null("")))
    parts = graph.splits | {"repeats": graph.repeats or graph.train[:0]}
    parts |= under("non_links", graph.non_links) | under("arriving", graph.arriving)
    for name, triples in parts.items():
        arrays |= under(name, _pack_triples(triples))
    if graph.features is not None:
        arrays["features"] = graph.features
    header |= {"notes": graph.notes, "feature_names": graph.feature_names, "seen": []}
    for i, (schema, triples) in enumerate(seen.runs):
        labels, types = _pack_schema(schema)
        arrays |= under(f"seen.{i}", labels | _pack_triples(triples))
        header["seen"].append(types)
    return arrays, header


def unpack_graph(arrays: Arrays, header: dict[str, Any]) -> tuple[FlatGraph, SeenTriples]:
    schema = _unpack_schema(arrays, header)
    for kind in _DESCRIPTIONS:
        if stored := inside(kind, arrays):
            cells = _unpack_text(stored)
            require(len(cells) == schema.num_entities, f"the {kind} do not fit the entities")
            schema = replace(schema, **{kind: pc.if_else(pc.equal(cells, ""), None, cells)})
    train, valid, test, repeats = (
        _unpack_triples(inside(name, arrays), schema) for name in (*SPLITS, "repeats")
    )
    non_links, arriving = (
        {
            name: _unpack_triples(columns, schema)
            for name in SPLITS
            if (columns := inside(f"{kind}.{name}", arrays))
        }
        for kind in ("non_links", "arriving")
    )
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
        feature_names=tuple(header.get("feature_names", ())),
        arriving=arriving,
    )
    runs = []
    for i, types in enumerate(header["seen"]):
        earlier = _unpack_schema(own := inside(f"seen.{i}", arrays), types)
        runs.append((earlier, _unpack_triples(own, earlier)))
    return graph, SeenTriples(tuple(runs))


def _pack_text(cells: pa.Array) -> Arrays:
    cells = cells.cast(pa.large_string())
    bounds = np.frombuffer(cells.buffers()[1], np.int64)[cells.offset :][: len(cells) + 1]
    return {"bounds": bounds, "text": np.frombuffer(cells.buffers()[2], np.uint8)[: bounds[-1]]}


def _unpack_text(arrays: Arrays) -> pa.Array:
    bounds, text = arrays["bounds"], arrays["text"]
    cells = pa.LargeStringArray.from_buffers(
        len(bounds) - 1, pa.py_buffer(bounds), pa.py_buffer(text)
    )
    cells.validate(full=True)
    return cells.cast(pa.string())


def _pack_schema(schema: Schema) -> Packed:
    names = ("node_types", "offsets", "edge_types", *_FLAGS)
    return under("labels", _pack_text(schema.entities)), {n: getattr(schema, n) for n in names}


def _unpack_schema(arrays: Arrays, header: dict[str, Any]) -> Schema:
    labels = _unpack_text(inside("labels", arrays))
    node_types, offsets = header["node_types"], header["offsets"]
    require(
        len(offsets) == len(node_types) + 1
        and (offsets[0], offsets[-1]) == (0, len(labels))
        and offsets == sorted(offsets),
        "the node types do not fit the entities",
    )
    edge_types = list(map(tuple, header["edge_types"]))
    return Schema(
        labels,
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
