"""Adds further facts and entities to a graph that has been read already."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.data.assemble import reading_notes
from dglwa.data.descriptions import described, entities_of, tables_within
from dglwa.data.encoding import encode
from dglwa.data.node_types import state_types
from dglwa.data.nodes import Nodes
from dglwa.data.options import DataOptions
from dglwa.data.queries import relations_of, weights_beside
from dglwa.data.rows import ENDS, Rows
from dglwa.data.sources import read_sources
from dglwa.errors import InputError, unknown
from dglwa.graph.schema import Schema
from dglwa.graph.triples import FlatGraph, Triples

_NewEntities = dict[tuple[int, str], int]  # by node type and label: an id after the old ones


class Grown(NamedTuple):
    graph: FlatGraph  # the added triples stand at the end of its `train`
    new_ids: np.ndarray  # of each old entity
    added: Triples  # the facts that the graph lacked, in the new ids and on the user's scale
    notes: tuple[str, ...]  # how they were read


def grow(
    graph: FlatGraph, facts: Any, options: DataOptions | None = None, nodes: Any = None
) -> Grown:
    """The graph with more facts, and with every entity that they or a node table bring.

    `facts` is anything that `read_graph` takes, or None. `nodes` is a node table or a list of them,
    in place of `options.nodes`. Relations keep their ids, and old entities their labels and types.
    """
    options, schema = options or DataOptions(), graph.schema
    contents = read_sources(facts, options, nodes, schema.relation_names)
    parts, new = contents.parts, _NewEntities()
    state_types(parts, options, {name: name for name in schema.node_types})
    within, given = (
        [_fitting(table, graph) for table in tables]
        for tables in (tables_within(parts), contents.nodes)
    )
    listed = [_triples(graph, rows, options, within + given, new) for rows in parts]
    for table in given:
        _add_unlinked(schema, table, new)

    larger, ids = _with_entities(graph, list(new))
    triples = Triples.join(listed or [graph.train[:0]]).renumbered(ids)
    larger, added = _with_triples(larger, triples, options)
    larger = described(described(replace(larger, notes=()), within), given, are_given=True)
    notes = (
        *reading_notes(contents),
        *larger.notes,
        f"New triples: {len(added):,}. New entities: {len(new):,}.",
    )
    return Grown(
        replace(larger, notes=graph.notes + notes), ids[: schema.num_entities], added, notes
    )


def _fitting(table: Nodes, graph: FlatGraph) -> Nodes:
    """With only the features that the graph has, since a model knows no others."""
    features = {name: x for name, x in table.features.items() if name in graph.feature_names}
    return replace(table, features=features)


def _triples(
    graph: FlatGraph, rows: Rows, options: DataOptions, tables: Sequence[Nodes], new: _NewEntities
) -> Triples:
    schema = graph.schema
    if "relation" not in rows.columns:
        is_named = rows.stem in schema.relation_names
        if is_named or schema.num_relations == 1:
            name = rows.stem if rows.stem and is_named else schema.relations[0]
            rows.columns["relation"] = rows.constant(name)
    for end in ENDS if len(schema.node_types) > 1 else ():
        if f"{end}_type" not in rows.columns:
            rows.columns[f"{end}_type"] = _listed_types(rows.columns[end], tables)
    relation = relations_of(schema, rows)
    head = _entities(schema, rows, "head", schema.inverse(relation), new)
    tail = _entities(schema, rows, "tail", relation, new)
    return Triples.of(head, relation, tail, weights_beside(graph, rows, options, relation))


def _listed_types(labels: pa.ChunkedArray, tables: Sequence[Nodes]) -> pa.ChunkedArray:
    """The type that the node tables give each label, where they give just one."""
    typed = [pa.table({"id": t.ids, "type": t.types}) for t in tables if t.types is not None]
    if not typed:
        return pa.chunked_array([pa.nulls(len(labels), pa.string())])
    by_id = pa.concat_tables(typed).group_by("id").aggregate([("type", "min"), ("type", "max")])
    by_id = by_id.filter(pc.equal(by_id["type_min"], by_id["type_max"]))
    return by_id["type_min"].take(pc.index_in(labels, by_id["id"].combine_chunks()))


def _entities(
    schema: Schema, rows: Rows, end: str, directed: np.ndarray, new: _NewEntities
) -> np.ndarray:
    """One end's ids. What is neither a label nor a name is a new entity of the relation's type."""
    distinct, (places,) = encode([rows], end)
    labels, needed = distinct.take(places), schema.answer_types[directed]
    ids = schema.find_entities(labels, needed)
    is_wrong = (ids >= 0) & (schema.types_of(ids) != needed)
    if len(schema.node_types) > 1:
        stated = rows.columns[f"{end}_type"]
        is_as_needed = pc.equal(stated, pa.array(schema.node_types).take(needed))
        # A row that states its type may bring an entity whose id another type has too.
        is_namesake = is_wrong & np.asarray(is_as_needed.fill_null(False))
        ids[is_namesake] = -1
        is_wrong = (is_wrong & ~is_namesake) | (ids < 0) & ~np.asarray(is_as_needed.fill_null(True))
    for row in np.flatnonzero(is_wrong)[:1]:
        raise _wrong_type(schema, rows.place(row), labels[row].as_py(), directed[row])
    for row in np.flatnonzero(ids < 0):
        kind, label = int(needed[row]), labels[row].as_py()
        if schema.shares_labels:
            label = label.removeprefix(f"{schema.node_types[kind]}:")
        ids[row] = new.setdefault((kind, label), schema.num_entities + len(new))
    return ids


def _wrong_type(schema: Schema, place: str, label: str, directed: int) -> InputError:
    return InputError(
        f"{place}: {schema.relations[directed % schema.num_relations]!r} needs a "
        f"{schema.node_types[schema.answer_types[directed]]} there, and {label!r} is not one."
    )


def _add_unlinked(schema: Schema, table: Nodes, new: _NewEntities) -> None:
    """The entities that have only a row in a node table, and so perhaps only a text."""
    linked = {label for _, label in new}
    for row in np.flatnonzero(entities_of(table, schema) < 0):
        label, kind = table.ids[row].as_py(), None
        if len(schema.node_types) == 1:
            kind = schema.node_types[0]
        elif table.types is not None:
            kind = table.types[row].as_py()
        elif table.about in schema.node_types:
            kind = table.about
        if kind is None and label in linked:
            continue
        if kind is None:
            raise InputError(f"{table.source}: the new entity {label!r} needs a type, or a fact.")
        if kind not in schema.node_types:
            raise InputError(f"{table.source}: {unknown('node type', kind, schema.node_types)}")
        new.setdefault((schema.node_types.index(kind), label), schema.num_entities + len(new))


def _with_entities(graph: FlatGraph, new: list[tuple[int, str]]) -> tuple[FlatGraph, np.ndarray]:
    """Each new entity follows the old ones of its type. Also gives the new id of every one."""
    schema, count = graph.schema, graph.schema.num_entities
    labels = pa.array([label for _, label in new], pa.string())
    kinds = np.array([kind for kind, _ in new], int)
    is_repeated = np.ones(len(new), bool)
    is_repeated[np.unique(labels.dictionary_encode().indices, return_index=True)[1]] = False
    is_taken = is_repeated | (schema.find_labels(labels) >= 0) | schema.shares_labels
    prefixed = pc.binary_join_element_wise(pa.array(schema.node_types).take(kinds), labels, ":")
    types = np.append(schema.types_of(np.arange(count)), kinds)
    order = np.argsort(types, kind="stable")
    ids = np.argsort(order).astype(np.int32)

    def extended(old: pa.Array | None, more: pa.Array) -> pa.Array | None:
        return None if old is None else pa.concat_arrays([old, more]).take(order)

    nothing = pa.nulls(len(new), pa.string())
    larger = replace(
        schema,
        entities=extended(schema.entities, pc.if_else(is_taken, prefixed, labels)),
        offsets=np.searchsorted(types[order], range(len(schema.offsets))).tolist(),
        names=extended(schema.names, nothing),
        texts=extended(schema.texts, nothing),
    )
    features = graph.features
    if features is not None:
        features = np.pad(features, ((0, len(new)), (0, 0)))[order]
    moved = graph.with_triples(lambda triples: triples.renumbered(ids))
    return replace(moved, schema=larger, features=features), ids


def _with_triples(
    graph: FlatGraph, triples: Triples, options: DataOptions
) -> tuple[FlatGraph, Triples]:
    """A fact that the graph holds already stays as it is."""
    schema, known = graph.schema, graph.everything()
    keys, triples = known.keys(schema), triples.merged(schema, options.merge)[0]
    if options.undirected is not False and len(triples):
        # A relation that holds each of its pairs both ways was read as undirected.
        own = known[np.isin(known.relation, triples.relation) & (known.head != known.tail)]
        one_way = own.relation[~np.isin(own.reversed().keys(schema), keys)]
        symmetric = None if options.undirected else np.setdiff1d(own.relation, one_way).tolist()
        triples = FlatGraph.whole(schema, triples).mirrored(symmetric).train
    triples = triples[~np.isin(triples.keys(schema), keys)]
    added, false = triples[triples.weight > 0], triples[triples.weight == 0]
    non_links = {
        split: part[~np.isin(part.keys(schema), triples.keys(schema))]
        for split, part in graph.non_links.items()
    }
    non_links["train"] = Triples.join([non_links.get("train", false[:0]), false])
    non_links = {split: part for split, part in non_links.items() if len(part)}
    return replace(graph, train=Triples.join([graph.train, added]), non_links=non_links), added
