"""Tables that are in memory already: data frames, lists, and JSON's records."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from dglwa.data.table import Table
from dglwa.errors import InputError


def frame_table(frame: Any, name: str = "The table") -> Table:
    try:
        table = _to_arrow(frame)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(
            f"A {type(frame).__name__} could not be read as a table of triples: {error}"
        ) from None
    if not table.num_rows:
        raise InputError(f"{name} has no rows.")
    header = None if all(n.isdigit() for n in table.column_names) else table.column_names
    first = [column.to_pylist() for column in table.slice(0, 20).columns]
    return Table(
        name,
        header,
        [["" if x is None else str(x) for x in row] for row in zip(*first, strict=True)],
        table.num_columns,
        lambda wanted: [table[i] for i in wanted],
        lambda row: f"{name}, row {row + 1}",
    )


def _to_arrow(frame: Any) -> pa.Table:
    if hasattr(frame, "iloc"):
        is_square = (
            len(frame) > 1 and len(frame) == frame.shape[1] and frame.index.dtype.kind == "O"
        )
        if is_square and set(frame.index) == set(frame.columns):  # an adjacency matrix
            frame = frame.reset_index(names="")
        return pa.Table.from_pandas(frame, preserve_index=False)
    if getattr(frame, "ndim", None) == 2:
        frame = frame.tolist()
    if not isinstance(frame, list):
        return pa.table(frame)
    if frame and isinstance(frame[0], Mapping):
        records = [dict(_flattened(record)) for record in frame]
        names = dict.fromkeys(name for record in records for name in record)
        return pa.table({n: _text([record.get(n) for record in records]) for n in names})
    return pa.table({str(i): _text(cells) for i, cells in enumerate(zip(*frame, strict=True))})


def _flattened(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested values go by dotted names, and a list of words stands for its first."""
    if not isinstance(record, Mapping):
        raise TypeError(f"{record!r} is not a record like the first")
    for key, value in record.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, list) and str(key).lower() in ("labels", "category"):
            yield f"{prefix}{key}", next(iter(value), None)
        else:
            yield f"{prefix}{key}", json.dumps(value, default=str) if type(value) is list else value


def _text(cells: Sequence[Any]) -> pa.Array:
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
