"""Reads delimited text as people save it."""

import csv
import io
from collections.abc import Iterator
from functools import reduce
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dglwa._kernels.threads import thread_count
from dglwa.data import columns
from dglwa.data.layout import BLANK, SEPARATORS, Layout, find_layout
from dglwa.data.options import DataOptions
from dglwa.data.rows import Rows
from dglwa.errors import InputError

_SAMPLE = 200  # lines that decide the layout


def lines(path: Path, encoding: str) -> Iterator[str]:
    """A file's lines, unpacked if its name says so, with no byte order mark or line ends."""
    with io.TextIOWrapper(pa.input_stream(path), encoding) as text:
        for line in text:
            yield line.rstrip("\n").lstrip("\ufeff")


def read_lines(path: Path) -> list[str]:
    try:
        return list(lines(path, "utf-8"))
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 text: {error}") from None


def read_labels(path: Path) -> list[str]:
    if not (labels := [line.strip() for line in read_lines(path) if line.strip()]):
        raise InputError(f"{path} is empty.")
    return labels


def read_text(path: Path, options: DataOptions, queries: bool = False) -> Rows:
    sample = list(islice(lines(path, options.encoding), _SAMPLE))
    if any("\0" in line for line in sample):
        raise UnicodeError
    if not any(line.strip(BLANK + ",;") for line in sample):
        raise InputError(f"{path} is empty.")
    try:
        layout = find_layout(sample, options, queries)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None

    def data_lines() -> Iterator[tuple[int, list[str]]]:
        """Each row's first line, and its cells. A quoted cell may run over several lines."""
        rest = islice(enumerate(lines(path, options.encoding), 1), layout.skip, None)
        for number, line in rest:
            if layout.separator != "\t" and '"' in line:
                whole = chain([line], (more for _, more in rest))
                try:
                    cells = next(csv.reader(whole, delimiter=layout.separator))
                except csv.Error:
                    raise InputError(f"{path}, line {number}: a quote is never closed.") from None
            else:
                cells = line.split(layout.separator)
            if any(cells := [cell.strip(BLANK) for cell in cells]):
                yield number, cells

    if next(data_lines(), None) is None:
        raise InputError(f"{path} has a header and no triples.")
    try:
        found = _read_columns(path, layout, options.encoding)
    except pa.ArrowInvalid as error:
        for number, cells in data_lines():
            if len(cells) != layout.width:
                raise InputError(
                    f"{path}, line {number}: {len(cells)} columns where {layout.width} were "
                    "expected: "
                    f"{layout.separator.join(cells)[:200]!r}"
                ) from None
        raise InputError(f"{path}: {error}") from None

    def place(row: int) -> str:
        return f"{path}, line {next(islice(data_lines(), row, None))[0]}"

    kind = SEPARATORS.get(layout.separator, repr(layout.separator))
    note = f"{kind}-separated, {columns.describe(layout.roles, layout.header)}"
    if above := sum(map(bool, sample[: layout.skip])) - (layout.header is not None):
        note += f"; title or comment lines skipped: {above}"
    unordered = columns.is_unordered(layout.header, layout.roles)
    return Rows(found, place, note, layout.header is not None, layout.separator == ";", unordered)


def _read_columns(path: Path, layout: Layout, encoding: str) -> dict[str, pa.ChunkedArray]:
    names = [str(i) for i in range(layout.width)]
    wanted = [names[i] for i in layout.roles.values()]
    table = pa.csv.read_csv(
        path,
        pa.csv.ReadOptions(
            skip_rows=layout.skip,
            column_names=names,
            encoding=encoding,
            block_size=1 << 22,
            use_threads=thread_count() > 1,
        ),
        pa.csv.ParseOptions(
            delimiter=layout.separator,
            quote_char=False if layout.separator == "\t" else '"',
            newlines_in_values=layout.separator != "\t",
            invalid_row_handler=lambda row: (
                "error" if row.text.strip(BLANK + layout.separator) else "skip"
            ),
        ),
        pa.csv.ConvertOptions(
            column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted
        ),
    )
    found = dict(zip(layout.roles, table.columns, strict=True))
    del table  # so that each column is freed as its trimmed copy replaces it
    for role in found:
        found[role] = pc.utf8_trim_whitespace(found[role])
    filled = reduce(pc.or_, (pc.binary_length(c).cast(pa.bool_()) for c in found.values()))
    if not pc.all(filled).as_py():
        found = {role: column.filter(filled) for role, column in found.items()}
    return _unquoted(found) if layout.separator == "\t" else found


def _unquoted(found: dict[str, pa.ChunkedArray]) -> dict[str, pa.ChunkedArray]:
    """Tab-separated files seldom quote, so quotes are kept unless a CSV writer clearly made them.

    That is: every cell with a quote is well formed, and either all heads are quoted, or only the
    cells that need it.
    """
    cells = [c.filter(pc.starts_with(c, '"')) for c in found.values()]
    quoted = pa.chunked_array([chunk for c in cells for chunk in c.chunks], pa.string())
    if not len(quoted):
        return found
    everywhere = any(len(c) == len(column) for c, column in zip(cells, found.values(), strict=True))
    form = r'^"([^"]|"")*"$' if everywhere else r'^"([^"]|"")*(""|,)([^"]|"")*"$'
    if not pc.all(pc.match_substring_regex(quoted, form)).as_py():
        return found
    return {
        role: pc.if_else(
            pc.starts_with(c, '"'),
            pc.replace_substring(pc.utf8_slice_codeunits(c, 1, -1), '""', '"'),
            c,
        )
        for role, c in found.items()
    }
