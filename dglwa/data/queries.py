"""Triples and queries that a user gives to a run by label."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.data.formats import read_rows
from dglwa.data.numbers import read_weights
from dglwa.data.options import DataOptions
from dglwa.data.rows import ENDS, Rows
from dglwa.data.table import Expected
from dglwa.errors import InputError
from dglwa.graph.schema import Schema
from dglwa.graph.triples import FlatGraph, Triples, as_weights
from dglwa.progress import log


def only_relation(schema: Schema) -> str:
    if schema.num_relations > 1:
        names = ", ".join(map(repr, schema.relations[:3]))
        raise InputError(
            f"Name the relation: this graph has {schema.num_relations}, such as {names}. To treat "
            "all links alike, train with --relation-column none."
        )
    return schema.relations[0]


def _rows(schema: Schema, source: Any, options: DataOptions, queries: bool = False) -> Rows:
    rows = read_rows(source, options, Expected(queries, schema.relation_names))
    if isinstance(source, str | Path):
        log.info("Read %s rows as: %s.", f"{len(rows):,}", rows.note)
    return rows


def relations_of(schema: Schema, rows: Rows) -> np.ndarray:
    """Where a relation joins several pairs of node types, each row's ends tell which is meant."""
    if "relation" not in rows.columns:
        return schema.relation_ids([only_relation(schema)]).repeat(len(rows))
    labels = rows.labels("relation")
    for name, numbers in schema.relation_names.items():
        if len(numbers) == 1 or not len(own := np.flatnonzero(pc.equal(labels, name))):
            continue
        fits = np.array([_fits(schema, rows, own, number) for number in numbers])
        best = fits.argmax(0)
        is_clear = (fits == fits.max(0)).sum(0) == 1
        is_own = np.zeros(len(rows), bool)
        is_own[own[is_clear]] = True
        chosen = schema.relation_labels(np.array(numbers)[best[is_clear]])
        labels = pc.replace_with_mask(labels.combine_chunks(), is_own, chosen)
        labels = pa.chunked_array([labels])
    return schema.relation_ids(labels)


def _fits(schema: Schema, rows: Rows, own: np.ndarray, relation: int) -> np.ndarray:
    """For some rows: how many of their ends are known to be of this relation's types."""
    count = np.zeros(len(own), int)
    for end, directed in zip(ENDS, (schema.inverse(relation), relation), strict=True):
        needed = schema.answer_types[directed]
        if end in rows.columns:
            labels = rows.columns[end].take(own).fill_null("")
            ids = schema.find_entities(labels, np.full(len(own), needed))
            count += schema.types_of(ids) == needed
        if f"{end}_type" in rows.columns:
            is_stated = pc.equal(rows.columns[f"{end}_type"].take(own), schema.node_types[needed])
            count += 2 * np.asarray(is_stated.fill_null(False))
    return count


def read_triples(schema: Schema, source: Any, options: DataOptions) -> Triples:
    """From a file, a data frame or a list of tuples. Every row is kept, in order."""
    return _triples(schema, source, options)[0]


def read_facts(graph: FlatGraph, source: Any, options: DataOptions) -> Triples:
    """The same as facts to judge by: with weights, each once, and without the non-links."""
    triples, rows = _triples(graph.schema, source, options)
    triples = replace(
        triples, weight=as_weights(weights_beside(graph, rows, options, triples.relation))
    )
    return triples[triples.weight > 0].merged(graph.schema)[0]


def _triples(schema: Schema, source: Any, options: DataOptions) -> tuple[Triples, Rows]:
    if isinstance(source, list) and {len(row) for row in source if isinstance(row, tuple)} == {3}:
        options = options.model_copy(update={"tail_column": "3"})  # even if it reads as a number
    rows = _rows(schema, source, options)
    relation = relations_of(schema, rows)
    head = schema.entity_ids(rows.labels("head"), schema.inverse(relation))
    return Triples.of(head, relation, schema.entity_ids(rows.labels("tail"), relation)), rows


def weights_beside(
    graph: FlatGraph, rows: Rows, options: DataOptions, relation: np.ndarray
) -> np.ndarray:
    """The rows' own, or their relation's median, as 1 is very weak among scores of hundreds."""
    weight = read_weights(rows, options)
    if weight is not None and "weight" in rows.columns:
        return weight
    usual = np.ones(graph.schema.num_relations, graph.train.weight.dtype)
    for number in np.unique(relation):
        if len(own := graph.train.weight[graph.train.relation == number]):
            usual[number] = np.median(own)
    return np.asarray(usual[relation] * (1 if weight is None else weight))


def read_queries(
    schema: Schema, source: Any, options: DataOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Anchors and directed relations, from rows that leave one end empty, absent or `?`."""
    rows = _rows(schema, source, options, queries=True)
    two_columns = rows.columns.keys() == {"head", "relation"} and rows.header is None
    if (
        two_columns
        and schema.num_relations == 1
        and rows.columns["relation"][0].as_py() != schema.relations[0]
    ):
        rows.columns["tail"] = rows.columns.pop("relation")
    ends = [
        rows.columns.get(role, pa.repeat("", len(rows))).fill_null("") for role in ("head", "tail")
    ]
    no_head, no_tail = (np.asarray(pc.is_in(end, pa.array(["", "?"]))) for end in ends)
    for row in np.flatnonzero(no_head == no_tail)[:1]:
        raise InputError(
            f"{rows.place(row)}: a query gives one end and leaves the other empty or '?'. To score "
            "whole triples, use --triples."
        )
    directed = (relations_of(schema, rows) + no_head * schema.num_relations).astype(np.int32)
    return schema.entity_ids(
        pc.if_else(no_head, ends[1], ends[0]), schema.inverse(directed)
    ), directed
