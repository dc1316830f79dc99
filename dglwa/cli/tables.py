"""Streams tables of triples to standard output or a file."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc

from dglwa.cli.show import aligned
from dglwa.cli.streams import results
from dglwa.data.rows import records
from dglwa.files import replacing

_ROWS_AT_ONCE = 1 << 16


def _pieces(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    return (
        table.slice(at, _ROWS_AT_ONCE)
        for table in tables
        for at in range(0, len(table), _ROWS_AT_ONCE)
    )


def emit(tables: Iterator[pa.Table], out: str | None, form: str) -> None:
    """`form` is text, tsv or json. A file's suffix overrides it."""
    first = next(tables)
    pieces = _pieces(chain([first], tables))
    if out is None:
        with results() as stream:
            _write(stream, first.column_names, pieces, form)
        return
    suffix = Path(out).suffix.lower()[1:]
    form = suffix if suffix in ("csv", "json", "parquet") else "json" if form == "json" else "tsv"
    with replacing(out) as temporary:
        if form == "parquet":
            from pyarrow import parquet

            with parquet.ParquetWriter(temporary, first.schema) as writer:
                for piece in pieces:
                    writer.write_table(piece)
        else:
            # Excel reads a CSV file as UTF-8 only if it has a byte order mark.
            with temporary.open(
                "w", encoding="utf-8-sig" if form == "csv" else "utf-8", newline="\n"
            ) as file:
                _write(file, first.column_names, pieces, form)


def write_triples(table: pa.Table, out: str) -> None:
    """Tab-separated with no header, as DATA is read."""
    with replacing(out) as temporary, temporary.open("w", encoding="utf-8", newline="\n") as file:
        _write(file, [], _pieces([table]), "tsv")


def _write(file: TextIO, names: list[str], pieces: Iterator[pa.Table], form: str) -> None:
    if form == "json":
        file.write("[")
        for i, piece in enumerate(pieces):
            file.write("," * (i > 0) + json.dumps(records(piece))[1:-1])
        file.write("]\n")
    elif form == "text":
        rows = [
            [x if isinstance(x, str) else "-" if x is None else f"{x:.4g}" for x in row.values()]
            for p in pieces
            for row in p.to_pylist()
        ]
        texts = sum(
            name.startswith(("head", "relation", "tail", "entity", "name")) for name in names
        )
        print(aligned([names, *rows], texts, names[-1] == "reason"), file=file)
    else:
        separator = "," if form == "csv" else "\t"
        file.write((separator.join(names) + "\n") * bool(names))
        for piece in pieces:
            columns = [
                _for_spreadsheet(c)
                if form == "csv" and c.type == pa.string()
                else c.cast(pa.string())
                for c in piece.columns
            ]
            lines = pc.binary_join_element_wise(
                *columns, separator, null_handling="replace"
            ).combine_chunks()
            file.write(
                pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_py()
                + "\n"
            )


def _for_spreadsheet(labels: pa.ChunkedArray) -> pa.ChunkedArray:
    """Quoted, and with an apostrophe before any label that would otherwise run as a formula."""
    guarded = pc.replace_substring_regex(labels, r"^(\s*[=+\-@])", r"'\1")
    return pc.binary_join_element_wise('"', pc.replace_substring(guarded, '"', '""'), '"', "")
