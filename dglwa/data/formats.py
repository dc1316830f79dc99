"""Turns a file of any format, or a data frame, into rows."""

import csv
import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dglwa._kernels.threads import thread_count
from dglwa.data import columns
from dglwa.data.options import DataOptions
from dglwa.data.rows import Rows
from dglwa.data.text import lines, read_text
from dglwa.errors import InputError

_SUFFIXES: dict[str, Any] = {".parquet": "parquet", ".pq": "parquet", ".nt": "ntriples"}


def read_rows(source: Any, options: DataOptions, queries: bool = False) -> Rows:
    """With `queries`, a row needs only a relation and one of its ends."""
    rows = _read(source, options, queries)
    if not (
        rows.has_header
        or "weight" in rows.columns
        or options.tail_column
        or options.weight_column
        or queries
    ):
        _refuse_fractions(rows)
    return rows


def _refuse_fractions(rows: Rows) -> None:
    """A third column of fractions is more likely a weight than a tail."""
    tails = rows.columns["tail"][:10_000]
    numbers = pc.match_substring_regex(tails, r"^(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$")
    if "relation" in rows.columns and pc.all(numbers[1:]).as_py() is not False:
        reason = "looks like a weight. If it is, pass --weight-column 3; if not, --tail-column 3."
        rows.refuse(
            pc.and_(numbers, pc.match_substring_regex(tails, r"[.,]\d*[1-9]|[eE]-")), "tail", reason
        )


def _read(source: Any, options: DataOptions, queries: bool) -> Rows:
    if not isinstance(source, str | Path):
        return _read_frame(source, "The table", options, queries)
    path = Path(source)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    kind = options.format or next(
        (_SUFFIXES[s] for s in path.suffixes[-2:] if s in _SUFFIXES), None
    )
    try:
        if kind == "parquet":
            from pyarrow import parquet

            table = parquet.read_table(path, use_threads=thread_count() > 1)
            return _read_frame(table, str(path), options, queries)
        if kind == "ntriples":
            return _read_ntriples(path, options)
        if kind == "conceptnet" or (
            kind is None and next(lines(path, options.encoding), "").startswith("/a/[")
        ):
            return _read_conceptnet(path, options)
        return read_text(path, options, queries)
    except UnicodeError:
        raise InputError(
            f"{path} is not {options.encoding} text. Save it as UTF-8 CSV, or name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except (OSError, LookupError, csv.Error, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def _read_frame(frame: Any, name: str, options: DataOptions, queries: bool) -> Rows:
    try:
        if isinstance(frame, list) and frame and isinstance(frame[0], dict):
            frame = pa.Table.from_pylist(frame)
        elif isinstance(frame, list):
            frame = {
                str(i): [None if x is None else str(x) for x in column]
                for i, column in enumerate(zip(*frame, strict=True))
            }
        is_pandas = hasattr(frame, "iloc")
        table = pa.Table.from_pandas(frame, preserve_index=False) if is_pandas else pa.table(frame)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(
            f"A {type(frame).__name__} could not be read as a table of triples: {error}"
        ) from None
    if not table.num_rows:
        raise InputError(f"{name} has no rows.")
    header = None if all(n.isdigit() for n in table.column_names) else table.column_names
    roles = (
        columns.by_name(header, options, queries)
        if header
        else columns.by_position(table.num_columns, options, queries)
    )
    found = {r: table[i] if r == "weight" else table[i].cast(pa.string()) for r, i in roles.items()}
    return Rows(
        found,
        lambda row: f"{name}, row {row + 1}",
        columns.describe(roles, header),
        header is not None,
        unordered=columns.is_unordered(header, roles),
    )


def _read_conceptnet(path: Path, options: DataOptions) -> Rows:
    numbers = {"relation_column": "2", "head_column": "3", "tail_column": "4", "weight_column": "5"}
    rows = read_text(path, options.model_copy(update=numbers | {"separator": "\t"}))
    weights: list[float] = []
    try:
        for chunk in rows.columns["weight"].chunks:
            for details in chunk.to_pylist():
                weights.append(float(json.loads(details)["weight"]))
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{rows.place(len(weights))}: the last column is not JSON with a weight."
        ) from None
    rows.columns["weight"], rows.note = pa.chunked_array([weights]), "ConceptNet assertions"
    return rows


def _read_ntriples(path: Path, options: DataOptions) -> Rows:
    from rdflib import BNode, Literal
    from rdflib.exceptions import ParserError
    from rdflib.plugins.parsers.ntriples import W3CNTriplesParser

    class Names(dict[str, BNode]):
        """Keeps each blank node's own name, which the parser would replace with a random one."""

        def get(self, key: str, default: Any = None) -> BNode:
            return BNode(f"_:{key}")

    class Sink:
        literals = 0

        def triple(self, *terms: Any) -> None:
            if isinstance(terms[2], Literal):
                self.literals += 1
            else:
                triples.append(tuple(map(str, terms)))

    triples: list[tuple[str, ...]] = []
    sink = Sink()
    parser = W3CNTriplesParser(sink, bnode_context=Names())  # type: ignore[arg-type]
    for number, line in enumerate(lines(path, options.encoding), 1):
        try:
            parser.parsestring(line + "\n")
        except ParserError:
            raise InputError(f"{path}, line {number}: not N-Triples: {line[:200]!r}") from None
    rows = _read_frame(triples, str(path), DataOptions(), queries=False)
    rows.note = f"N-Triples; skipped {sink.literals:,} statements whose object is a literal"
    return rows
