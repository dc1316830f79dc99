"""Checks a first row that was taken for an edge against the whole file."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.data.options import DataOptions
from dglwa.data.rows import Rows
from dglwa.errors import InputError

_FLAGS = "If so, pass --header yes; if it is an edge, --header no."


def question_first_row(rows: Rows, options: DataOptions) -> None:
    """A header of plain words shows only by sharing no label with the rows below it."""
    if options.header is not None or len(rows) < 10:
        return
    labels = [rows.columns[role] for role in ("relation", "head", "tail") if role in rows.columns]
    first = [rows.columns[r][0].as_py() for r in ("head", "relation", "tail") if r in rows.columns]
    if _are_counts(first, labels):
        raise InputError(f"{rows.place(0)}: {first} may count the nodes and the edges. {_FLAGS}")
    if "weight" in rows.columns or any(re.search(r"\d\d|^\d", label) for label in first):
        return
    # A column's own first label is looked for first, as that comes again soonest.
    searches = [(column, column[0].as_py()) for column in labels]
    searches += [(labels[-1], first[0]), (labels[-2], first[-1])]
    if any(pc.index(column[1:], label).as_py() >= 0 for column, label in searches):
        return
    ids = np.concatenate([chunk.indices for chunk in _joined(labels).dictionary_encode().chunks])
    is_lone = (np.bincount(ids)[ids] == 1).reshape(len(labels), -1).all(0)
    doubt = f"{rows.place(0)}: no label of {first} comes again, so it may be a header. {_FLAGS}"
    if is_lone.sum() <= max(1, len(rows) // 50):
        raise InputError(doubt)
    if is_lone.mean() < 0.5:
        rows.notices.append(doubt)


def _are_counts(first: list[str], labels: list[pa.ChunkedArray]) -> bool:
    if len(first) != 2 or first[1] != str(len(labels[0]) - 1) or not first[0].isdecimal():
        return False
    nodes = len(_joined([column[1:] for column in labels]).unique())
    return nodes <= int(first[0]) <= 1.1 * nodes


def _joined(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    return pa.chunked_array([chunk for column in columns for chunk in column.chunks])
