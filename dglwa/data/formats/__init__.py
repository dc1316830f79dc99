"""Turns a file of any format, or an object of another library, into rows."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from dglwa._kernels.threads import thread_count
from dglwa.data.columns.flags import requested
from dglwa.data.columns.named import names_columns
from dglwa.data.columns.reading import rows_of
from dglwa.data.formats import matrices, networks
from dglwa.data.formats.archives import unpacked
from dglwa.data.formats.delimited import text_table
from dglwa.data.formats.frames import frame_table
from dglwa.data.formats.headers import is_matrix, looks_like_header
from dglwa.data.formats.layout import COMMENT
from dglwa.data.nodes import Nodes, names_node_columns, nodes_of
from dglwa.data.numbers import NUMERIC
from dglwa.data.options import DataOptions
from dglwa.data.rows import Rows
from dglwa.data.table import Expected, NamesColumns, Table
from dglwa.data.text import File
from dglwa.errors import InputError

_SUFFIXES = {
    "parquet": ".parquet .pq",
    "json": ".json .jsonl .ndjson .cyjs",
    "mtx": ".mtx",
    "graphml": ".graphml",
    "gexf": ".gexf",
    "gml": ".gml",
    "ntriples": ".nt",
    "nquads": ".nq",
    "turtle": ".ttl .n3",
    "rdfxml": ".rdf .owl",
}
# How a file starts, for those whose name does not tell.
_SIGNATURES = {
    "mtx": r"%%MatrixMarket",
    "pajek": r"(?i:(%.*\n|\n)*\*(vertices|network)\b)",
    "graphml": r"(?s:<.*?\bgraphml\b)",
    "gexf": r"(?s:<.*?\bgexf\b)",
    "rdfxml": r"(?s:<.*?\brdf:RDF\b)",
    "gml": r"(Creator .*\n|Version .*\n)*graph\s*\[",
    "turtle": r"(#.*\n|\n)*(@prefix|PREFIX|@base) ",
    "ntriples": r"(#.*\n|\n)*(<\S+:\S+>|_:\S+)\s<\S+:\S+>\s.*\s\.\s*(\n|$)",
    "json": r'\s*(\[\s*)?\{\s*"',
    "edgelist": r"(#.*\n|\n)*\S+\s\S+\s\{('.*)?\}(\n|$)",
}
# What a failed download leaves, or what no reader here knows.
_NO_GRAPHS = {
    "a web page": r"(?i:\s*<(!doctype )?html)",
    "a Git LFS pointer, not the file that it stands for": r"version https://git-lfs",
    "XML, but not GraphML, GEXF or RDF": r"<\?xml",
}
_PLAIN = Expected()


def read_rows(source: Any, options: DataOptions, expected: Expected = _PLAIN) -> Rows:
    """From one file, data frame, list, NetworkX graph or SciPy matrix."""
    if hasattr(source, "is_multigraph"):
        return networks.networkx_rows(source, "The graph", options, expected)
    if hasattr(source, "tocoo"):
        return matrices.sparse_rows(source, "The matrix", options)
    if not isinstance(source, str | Path | File):
        return _table_rows(frame_table(source), options, expected)
    file = _one_file(source, options)
    with _reading(file, options):
        return replace(_file_rows(file, options, expected), stem=file.stem)


def read_nodes(source: Any, options: DataOptions) -> Nodes:
    """A node table. The flags that lay out the edges do not apply to it."""
    if not isinstance(source, str | Path | File):
        if hasattr(source, "iloc") and source.index.name is not None:
            source = source.reset_index()
        return nodes_of(frame_table(source, "The node table"), options)
    options = DataOptions(encoding=options.encoding, decimal=options.decimal)
    file = _one_file(source, options)
    with _reading(file, options):
        return nodes_of(_table(file, _kind(file, options), options, names_node_columns), options)


def _one_file(source: str | Path | File, options: DataOptions) -> File:
    if isinstance(source, File):
        return source
    if not (path := Path(source).expanduser()).is_file():
        raise InputError(f"There is no file {source}.")
    file, *others = unpacked(File(path, str(path)), options.sheet)
    if others:
        raise InputError(f"{source} holds {len(others) + 1} tables, where one was expected.")
    return file


@contextmanager
def _reading(file: File, options: DataOptions) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{file.name} is not {options.encoding} text. Save it as UTF-8 CSV, or name its "
            "encoding, as in --encoding cp1252."
        ) from None
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{file.name} cannot be read: {error}") from None


def _kind(file: File, options: DataOptions) -> str:
    if options.format or file.separator:
        return options.format or "table"
    for kind, suffixes in _SUFFIXES.items():
        if file.suffix in suffixes.split():
            return kind
    start = "\n".join(line[:2000] for line in islice(file.lines(options.encoding), 20))
    kind = next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, start)), "table")
    for what, mark in _NO_GRAPHS.items() if kind == "table" else ():
        if re.match(mark, start):
            raise InputError(f"{file.name} is {what}.")
    return "sif" if kind == "table" and file.suffix == ".sif" and _is_sif(start, options) else kind


def _is_sif(start: str, options: DataOptions) -> bool:
    """Tables with a header or with weights are called `.sif` too."""
    lines = [line for line in start.splitlines() if line.strip() and not re.match(COMMENT, line)]
    rows = [line.split("\t" if "\t" in start else None) for line in lines]
    widths = set(map(len, rows))
    has_weights = widths <= {3, 4} and all(re.fullmatch(NUMERIC, row[-1].strip()) for row in rows)
    has_weights &= widths == {4} or not all(re.fullmatch(NUMERIC, row[0]) for row in rows)
    return not (
        widths <= {1, 2}
        or has_weights
        or any((options.header, options.separator, requested(options)))
        or names_columns(rows[0], options, _PLAIN)
        or looks_like_header(rows[0], rows[1:])
    )


def _file_rows(file: File, options: DataOptions, expected: Expected) -> Rows:
    kind = _kind(file, options)
    if kind in ("ntriples", "nquads", "turtle", "rdfxml"):
        from dglwa.data.formats.rdf import read_rdf

        return read_rdf(file, kind, options)
    if kind in ("graphml", "gexf", "gml", "pajek", "edgelist"):
        return networks.read_network(file, kind, options, expected)
    if kind == "json":
        return networks.read_json(file, options, expected)
    if kind == "sif":
        return networks.read_sif(file, options)
    if kind == "mtx":
        return matrices.read_matrix_market(file, options)
    is_header = partial(names_columns, options=options, expected=expected)
    table = _table(file, kind, options, is_header, expected)
    if kind == "conceptnet":  # which is otherwise known by its first cell
        table = replace(table, sample=[["/a/[", *row[1:]] for row in table.sample])
    return _table_rows(table, options, expected)


def _table(
    file: File,
    kind: str,
    options: DataOptions,
    is_header: NamesColumns,
    expected: Expected = _PLAIN,
) -> Table:
    if kind == "parquet":
        from pyarrow import parquet

        return frame_table(parquet.read_table(file.path, use_threads=thread_count() > 1), file.name)
    if kind == "json":
        return frame_table(networks.json_content(file, options.encoding), file.name)
    return text_table(file, options, is_header, expected)


def _table_rows(table: Table, options: DataOptions, expected: Expected) -> Rows:
    if options.format == "matrix" or (table.header and is_matrix(table.header, table.sample)):
        return matrices.grid_rows(table, options)
    return rows_of(table, options, expected)
