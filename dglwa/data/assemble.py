"""Joins the rows of every file, and the node tables, into one flat graph."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from dglwa.data.descriptions import described, tables_within
from dglwa.data.encoding import encode
from dglwa.data.node_types import hinted_types, state_types, with_types
from dglwa.data.numbers import read_times, read_weights
from dglwa.data.options import DataOptions
from dglwa.data.rows import ENDS, Rows
from dglwa.data.sources import Contents
from dglwa.errors import InputError
from dglwa.graph.schema import Schema
from dglwa.graph.spelling import case_notice
from dglwa.graph.triples import SPLITS, FlatGraph, Times, Triples


def assemble(contents: Contents, options: DataOptions) -> FlatGraph:
    """It empties `contents`, so that the text of a large file is freed early."""
    _check_weights_agree(contents)
    _name_relations_after_files(contents)
    parts = contents.parts
    splits = [split for split, listed in contents.edges.items() for _ in listed]
    weights = [read_weights(rows, options) for rows in parts]
    schema, triples, notes = _numbered(contents, options)
    triples = [
        part if weight is None else replace(part, weight=weight)
        for part, weight in zip(triples, weights, strict=True)
    ]
    within, notes = tables_within(parts), [*reading_notes(contents), *notes]
    # Given splits are evaluated as given, so they get no reverses unasked.
    undirected = () if len(contents.edges) > 1 else _undirected(parts, triples)
    times = [read_times(rows, options.decimal) for rows in parts if options.wants_times]
    del parts
    contents.edges.clear()
    pa.default_memory_pool().release_unused()

    def joined(*names: str) -> Triples:
        own = [part for part, split in zip(triples, splits, strict=True) if split in names]
        return own[0] if len(own) == 1 else Triples.join(own or [triples[0][:0]])

    if len(set(splits)) == 1:
        graph = FlatGraph.whole(schema, joined(splits[0]))
    else:
        graph = FlatGraph(schema, joined("train"), joined("valid"), joined("test"))
    graph = replace(graph, undirected=undirected).noting(*notes)
    if times and not np.isnan(time := np.concatenate(times)).all():
        graph = replace(graph, times=Times(joined("", *SPLITS), time))
    if within or contents.nodes:
        graph = described(described(graph, within), contents.nodes, are_given=True)
    return graph


def reading_notes(contents: Contents) -> list[str]:
    notes = [
        f"Read {rows.stem} as: {rows.note}."
        if len(listed) > 1 and rows.stem
        else f"Read as: {rows.note}."
        for listed in contents.edges.values()
        for rows in listed
    ]
    notices = [notice for rows in contents.parts for notice in rows.notices]
    return list(dict.fromkeys([*notes, *contents.notes, *notices]))


def _check_weights_agree(contents: Contents) -> None:
    """Files of one split may differ, since each relation has its own scale."""
    listed = contents.edges.values()
    if len({any("weight" in rows.columns for rows in parts) for parts in listed}) > 1:
        raise InputError(
            "Some splits have weights and some have none. To ignore them all, pass --weight-column "
            "none."
        )


def _name_relations_after_files(contents: Contents) -> None:
    """Among several files, one with no relation column gives its name to its relation."""
    for listed in contents.edges.values():
        for rows in listed:
            if len(listed) > 1 and rows.stem and "relation" not in rows.columns:
                rows.columns["relation"] = rows.constant(rows.stem)


def _numbered(contents: Contents, options: DataOptions) -> tuple[Schema, list[Triples], list[str]]:
    parts = contents.parts
    labels, ends = encode(parts, *ENDS)
    names, relations = encode(parts, "relation")
    triples = [
        Triples.of(head, relation, tail)
        for head, relation, tail in zip(ends[::2], relations, ends[1::2], strict=True)
    ]
    notes = [*case_notice("entity", labels), *case_notice("relation", names)]
    tables = [rows.nodes for rows in parts if rows.nodes] + contents.nodes
    tables = [table for table in tables if table.types is not None and options.typed]
    state_types(parts, options, hinted_types(parts, tables))
    if tables or any(f"{end}_type" in rows.columns for rows in parts for end in ENDS):
        typed = with_types(labels, names.to_pylist(), parts, triples, tables)
        return typed.schema, typed.triples, notes + typed.notes
    return Schema.untyped(labels, names.to_pylist()), triples, notes


def _undirected(parts: list[Rows], triples: list[Triples]) -> tuple[int, ...]:
    own = [part.relation for rows, part in zip(parts, triples, strict=True) if rows.undirected]
    return tuple(np.flatnonzero(np.bincount(np.concatenate(own))).tolist()) if own else ()
