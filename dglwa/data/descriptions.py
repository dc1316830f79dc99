"""Puts the names, texts and features of node tables on a graph's entities."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.data.nodes import Nodes
from dglwa.data.rows import ENDS, Rows
from dglwa.errors import InputError
from dglwa.graph.schema import Schema
from dglwa.graph.spelling import normalised
from dglwa.graph.triples import FlatGraph
from dglwa.progress import counted


def tables_within(parts: Sequence[Rows]) -> list[Nodes]:
    """What edge files say of their entities: in a list of nodes, or in a name beside each end."""
    tables = [rows.nodes for rows in parts if rows.nodes]
    for rows in parts:
        for end in ENDS:
            roles = [r for r in (end, f"{end}_type", f"{end}_name") if r in rows.columns]
            if f"{end}_name" in roles:
                listed = pa.table({role: rows.columns[role] for role in roles})
                once = listed.group_by(roles, use_threads=False).aggregate([])
                cells = {role: normalised(once[role].combine_chunks()) for role in roles}
                names = pc.if_else(pc.equal(cells[roles[-1]], ""), None, cells[roles[-1]])
                tables.append(Nodes("", "", cells[end], cells.get(f"{end}_type"), names))
    return tables


def entities_of(table: Nodes, schema: Schema) -> np.ndarray:
    """The id of each row's entity, or -1 if the graph lacks it."""
    types = schema.node_types
    if not schema.shares_labels:
        ids = schema.find_labels(table.ids)
        if table.types is None or len(types) == 1:
            return ids
    elif table.types is None and table.about not in types:
        ids = schema.find_labels(table.ids)
        for each in range(len(types)):
            found = schema.find_labels(table.ids, np.full(len(ids), each))
            for row in np.flatnonzero((found >= 0) & (ids >= 0) & (found != ids))[:1]:
                raise InputError(
                    f"{table.source}: {table.ids[row].as_py()!r} is the id of several node types. "
                    f"Add a column called type, which holds one of: {', '.join(types)}."
                )
            ids = np.maximum(ids, found)
        return ids
    stated = pa.repeat(table.about, len(table.ids)) if table.types is None else table.types
    number = np.asarray(pc.index_in(stated, pa.array(types)).fill_null(-1))
    ids = schema.find_labels(table.ids, number.clip(0))
    is_right = schema.types_of(ids) == number
    return np.where(is_right | ((number < 0) & (not schema.shares_labels)), ids, -1)


def described(graph: FlatGraph, tables: Sequence[Nodes], are_given: bool = False) -> FlatGraph:
    """Later tables win. Those that the user has given are reported, and must fit the graph."""
    schema, count = graph.schema, graph.schema.num_entities
    words = {"names": schema.names, "texts": schema.texts}
    features, notes = {}, []
    for table in tables:
        ids = entities_of(table, schema)
        entities, rows = np.unique(ids, return_index=True)  # the first row of each counts
        entities, rows = entities[entities >= 0], rows[entities >= 0]
        row_of = np.full(count, -1)
        row_of[entities] = rows
        for kind, before in words.items():
            if (cells := getattr(table, kind)) is not None:
                own = cells.take(pa.array(row_of, mask=row_of < 0))
                own = own if before is None else pc.coalesce(own, before)
                words[kind] = own if own.null_count < count else None
        for name, values in table.features.items():
            if name not in features:
                features[name] = _feature(graph, name)
            features[name][entities] = values[rows]
        if are_given:
            notes.append(_report(table, schema, ids, len(entities)))
    graph = replace(graph, schema=replace(schema, **words)).noting(*notes)  # type: ignore[arg-type]
    if not features:
        return graph
    features = {name: _feature(graph, name) for name in graph.feature_names} | features
    matrix = np.stack(list(features.values()), 1)
    return replace(graph, features=matrix, feature_names=tuple(features))


def _feature(graph: FlatGraph, name: str) -> np.ndarray:
    if graph.features is None or name not in graph.feature_names:
        return np.zeros(graph.schema.num_entities, np.float32)
    return graph.features[:, graph.feature_names.index(name)].copy()


def _report(table: Nodes, schema: Schema, ids: np.ndarray, matched: int) -> str:
    if not matched:
        raise InputError(
            f"{table.source} lists none of the graph's entities. Its ids are like "
            f"{table.ids[:1].to_pylist()}, and the graph's like {schema.entities[:1].to_pylist()}. "
            "Call the column that holds them id."
        )
    unlinked, repeated = int((ids < 0).sum()), int((ids >= 0).sum()) - matched
    return (
        f"Read {table.source} as nodes: {table.note}. It describes {matched:,} of "
        f"{schema.num_entities:,} entities."
        + f" Left out {counted(unlinked, 'node')} with no edge." * bool(unlinked)
        + f" Ignored {counted(repeated, 'repeat')} of an id." * bool(repeated)
    )
