"""Triples and queries that a user gives to a run by label."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.data.formats import read_rows
from dglwa.data.options import DataOptions
from dglwa.data.rows import Rows
from dglwa.errors import InputError
from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples
from dglwa.progress import log


def only_relation(schema: Schema) -> str:
    if schema.num_relations > 1:
        raise InputError(
            f"Name the relation: this graph has {schema.num_relations}, such as "
            f"{schema.relations[0]!r}."
        )
    return schema.relations[0]


def _rows(source: Any, options: DataOptions, queries: bool = False) -> Rows:
    rows = read_rows(source, options, queries)
    if isinstance(source, str | Path):
        log.info("Read %s rows as: %s.", f"{len(rows):,}", rows.note)
    return rows


def _relations(schema: Schema, rows: Rows) -> np.ndarray:
    if "relation" in rows.columns:
        return schema.relation_ids(rows.labels("relation"))
    return schema.relation_ids([only_relation(schema)]).repeat(len(rows))


def read_triples(schema: Schema, source: Any, options: DataOptions) -> Triples:
    """From a file, a data frame or a list of tuples. Every row is kept, in order."""
    if isinstance(source, list) and {len(row) for row in source if isinstance(row, tuple)} == {3}:
        options = options.model_copy(update={"tail_column": "3"})  # even if it reads as a number
    rows = _rows(source, options)
    relation = _relations(schema, rows)
    head = schema.entity_ids(rows.labels("head"), schema.inverse(relation))
    return Triples.of(head, relation, schema.entity_ids(rows.labels("tail"), relation))


def read_queries(
    schema: Schema, source: Any, options: DataOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Anchors and directed relations, from rows that leave one end empty, absent or `?`."""
    rows = _rows(source, options, queries=True)
    two_columns = rows.columns.keys() == {"head", "relation"} and not rows.has_header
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
    directed = (_relations(schema, rows) + no_head * schema.num_relations).astype(np.int32)
    return schema.entity_ids(
        pc.if_else(no_head, ends[1], ends[0]), schema.inverse(directed)
    ), directed
