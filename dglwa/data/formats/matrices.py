"""Adjacency matrices: SciPy's, Matrix Market files, and tables with a column for each node."""

import io
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.data.formats.headers import NO_EDGE
from dglwa.data.options import DataOptions
from dglwa.data.rows import Rows
from dglwa.data.table import Table
from dglwa.data.text import File
from dglwa.errors import InputError

_KINDS = ("row", "column")  # the node types of a matrix whose two sides differ


def sparse_rows(matrix: Any, name: str, options: DataOptions, first: int = 0) -> Rows:
    """Each cell that is not 0 is an edge, between nodes numbered from `first`."""
    cells = matrix.tocoo()
    if cells.ndim != 2 or cells.dtype.kind == "c":
        raise InputError(f"{name} is not a matrix of real numbers.")
    row, column, value = (x[cells.data != 0] for x in (cells.row, cells.col, cells.data))
    if not len(value):
        raise InputError(f"{name} has only zeros.")
    head, tail = (pa.chunked_array([x + first]).cast(pa.string()) for x in (row, column))
    columns = {"head": head, "tail": tail}
    if options.weight_column != "none":
        columns["weight"] = pa.chunked_array([value.astype(float)])
    return Rows(
        columns,
        lambda i: f"{name}, row {head[i]}, column {tail[i]}",
        f"a matrix of {cells.shape[0]:,} by {cells.shape[1]:,}",
        kinds=None if cells.shape[0] == cells.shape[1] else _KINDS,
    )


def read_matrix_market(file: File, options: DataOptions) -> Rows:
    from scipy import io as matrices
    from scipy import sparse

    content = file.read()
    try:
        matrix = sparse.coo_array(matrices.mmread(io.BytesIO(content), spmatrix=False))
    except ValueError as error:
        raise InputError(f"{file.name} cannot be read as Matrix Market: {error}") from None
    is_symmetric = b"symmetric" in content[:200].partition(b"\n")[0].lower().split()
    rows = sparse_rows(sparse.tril(matrix) if is_symmetric else matrix, file.name, options, 1)
    rows.undirected = is_symmetric
    return rows


def grid_rows(table: Table, options: DataOptions) -> Rows:
    """With a header, the first column names the rows. Without one, both sides are numbered."""
    cells = [column.cast(pa.string()) for column in table.read(range(table.width))]
    if table.header:
        heads, tails = cells.pop(0), pa.array(table.header[1:])
    else:
        heads, tails = (pa.array(range(n)).cast(pa.string()) for n in (len(cells[0]), len(cells)))
    is_blank = [pc.match_substring_regex(c, NO_EDGE) for c in cells]
    filled = [np.flatnonzero(~np.asarray(blank.fill_null(True))) for blank in is_blank]
    row, column = np.concatenate(filled), np.repeat(range(len(cells)), list(map(len, filled)))
    if not len(row):
        raise InputError(f"{table.name} has only zeros.")
    order, place = np.argsort(row, kind="stable"), table.place
    weights = [chunk for c, own in zip(cells, filled, strict=True) for chunk in c.take(own).chunks]
    columns = {
        "head": pa.chunked_array([pa.array(heads.to_pylist()).take(row[order])]),
        "tail": pa.chunked_array([tails.take(column[order])]),
        "weight": pa.chunked_array(weights, pa.string()).take(order),
    }
    if options.weight_column == "none":
        del columns["weight"]
    is_square = set(heads.to_pylist()) == set(tails.to_pylist())
    shares_names = table.header and pc.any(pc.is_in(heads, tails)).as_py()
    return Rows(
        columns,
        lambda i: place(int(row[order[i]])),
        f"a matrix of {len(heads):,} by {len(tails):,}, whose cells are weights",
        table.header,
        commas_are_decimal=table.separator == ";",
        kinds=None if is_square or shares_names else _KINDS,
    )
