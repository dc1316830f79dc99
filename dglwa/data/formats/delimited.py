"""Reads delimited text as people save it."""

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dglwa._kernels.threads import thread_count
from dglwa.data.formats.layout import (
    BLANK,
    COMMENT,
    SEPARATORS,
    SPACES,
    Layout,
    find_layout,
    split_rows,
    used_width,
)
from dglwa.data.options import DataOptions
from dglwa.data.table import Expected, NamesColumns, Table
from dglwa.data.text import File
from dglwa.errors import InputError

_SAMPLE = 200  # lines that decide the layout, after any comments
_Columns = dict[int, pa.ChunkedArray]


def text_table(
    file: File, options: DataOptions, names_columns: NamesColumns, expected: Expected
) -> Table:
    sample, layout = _layout(file, options, names_columns, expected)

    def data_lines() -> Iterator[tuple[int, list[str]]]:
        rest = islice(enumerate(file.lines(options.encoding), 1), layout.skip, None)
        for number, cells in split_rows(rest, layout.separator):
            is_comment = len(cells) != layout.width and re.match(COMMENT, cells[0])
            if any(cells) and not is_comment:
                yield number, cells

    def read(wanted: Sequence[int]) -> list[pa.ChunkedArray]:
        try:
            found = _read_columns(file, layout, options.encoding, wanted)
        except pa.ArrowInvalid as error:
            for number, cells in data_lines():
                if len(cells) != layout.width:
                    raise InputError(
                        f"{file.name}, line {number}: {len(cells)} columns where {layout.width} "
                        f"were expected: {layout.separator[0].join(cells)[:200]!r}"
                    ) from None
            raise InputError(f"{file.name}: {error}") from None
        return [found[i] for i in wanted]

    if (first := next(data_lines(), None)) is None:
        raise InputError(f"{file.name} has a header and no triples.")
    rows = layout.sample or [first[1]]
    above = [line for i, line in enumerate(sample[: layout.skip]) if i != layout.header_line]
    kind = (SEPARATORS | {SPACES: "space"}).get(layout.separator, repr(layout.separator))
    return Table(
        file.name,
        layout.header,
        rows,
        layout.width if layout.header or expected.queries else min(layout.width, used_width(rows)),
        read,
        lambda row: f"{file.name}, line {next(islice(data_lines(), row, None))[0]}",
        f"{file.name}, line {layout.header_line + 1}",
        "a sheet" if file.separator else f"{kind}-separated",
        tuple(line.strip(BLANK) for line in above if line.strip(BLANK + layout.separator)),
        layout.separator,
    )


def _layout(
    file: File, options: DataOptions, names_columns: NamesColumns, expected: Expected
) -> tuple[list[str], Layout]:
    sample, wanted = [], _SAMPLE
    for line in file.lines(options.encoding):
        if "\0" in line:
            raise UnicodeError
        sample.append(line)
        wanted -= not re.match(COMMENT, line)
        if not wanted:
            break
    if not any(line.strip(BLANK + ",;") for line in sample):
        raise InputError(f"{file.name} is empty.")
    if file.separator:
        options = options.model_copy(update={"separator": file.separator})
    try:
        return sample, find_layout(sample, options, names_columns, expected)
    except InputError as error:
        raise InputError(f"{file.name}: {error}") from None


def _read_columns(file: File, layout: Layout, encoding: str, wanted: Sequence[int]) -> _Columns:
    read = _read_csv if len(layout.separator) == 1 else _read_split
    found = read(file, layout, file.encoding(encoding), wanted)
    for number in found:  # each column is freed as its trimmed copy replaces it
        found[number] = pc.utf8_trim_whitespace(found[number])
    filled = reduce(pc.or_, (pc.binary_length(c).cast(pa.bool_()) for c in found.values()))
    if not pc.all(filled).as_py():
        found = {number: column.filter(filled) for number, column in found.items()}
    return _unquoted(found) if layout.separator == "\t" else found


def _read_csv(file: File, layout: Layout, encoding: str, wanted: Sequence[int]) -> _Columns:
    names, is_quoted = list(map(str, wanted)), layout.separator not in "\t\x1f"

    def on_odd_row(row: pa.csv.InvalidRow) -> str:
        is_idle = not row.text.strip(BLANK + layout.separator) or re.match(COMMENT, row.text)
        return "skip" if is_idle else "error"

    table = pa.csv.read_csv(
        file.path,
        pa.csv.ReadOptions(
            skip_rows=layout.skip,
            column_names=list(map(str, range(layout.width))),
            encoding=encoding,
            block_size=1 << 22,
            use_threads=thread_count() > 1,
        ),
        pa.csv.ParseOptions(
            delimiter=layout.separator,
            quote_char='"' if is_quoted else False,
            newlines_in_values=is_quoted,
            invalid_row_handler=on_odd_row,
        ),
        pa.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), include_columns=names
        ),
    )
    return dict(zip(wanted, table.columns, strict=True))


def _read_split(file: File, layout: Layout, encoding: str, wanted: Sequence[int]) -> _Columns:
    """Arrow's separator is one character, so others are applied to whole lines."""
    whole = Layout("\x1f", layout.skip, None, 1, [])
    lines = pc.utf8_trim_whitespace(_read_csv(file, whole, encoding, [0])[0])
    lines = lines.filter(pc.invert(pc.match_substring_regex(lines, f"^($|{COMMENT})")))
    is_spaced = layout.separator == SPACES
    cells = (
        pc.utf8_split_whitespace(lines) if is_spaced else pc.split_pattern(lines, layout.separator)
    )
    if pc.any(pc.not_equal(pc.list_value_length(cells), layout.width)).as_py():
        raise pa.ArrowInvalid("the rows differ in length")
    return {number: pc.list_element(cells, number) for number in wanted}


def _unquoted(found: _Columns) -> _Columns:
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
        number: pc.if_else(
            pc.starts_with(c, '"'),
            pc.replace_substring(pc.utf8_slice_codeunits(c, 1, -1), '""', '"'),
            c,
        )
        for number, c in found.items()
    }
