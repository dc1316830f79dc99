"""How a text file is laid out, judged from its first lines."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, takewhile
from statistics import median_high

from dglwa.data.formats.headers import looks_like_header
from dglwa.data.options import DataOptions
from dglwa.data.table import Expected, NamesColumns
from dglwa.errors import InputError

# Labels often hold the later separators, and seldom the earlier.
SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar", " ": "space"}
SPACES = " \t"  # as a separator: any run of them
BLANK = " \t\u00a0"
COMMENT = r"[#%]+( |$)|%%|##"  # a label may start with # too, but hardly with these

Row = list[str]


@dataclass(frozen=True)
class Layout:
    separator: str
    skip: int  # lines above the first row of data
    header: Row | None
    width: int
    sample: list[Row]
    header_line: int = -1


def split_rows(lines: Iterable[tuple[int, str]], separator: str) -> Iterator[tuple[int, Row]]:
    """Each row's first line, and its cells. A quoted cell may run over several lines."""
    lines = iter(lines)
    for number, line in lines:
        if separator == SPACES:
            cells = line.split() or [""]
        elif len(separator) == 1 and separator != "\t" and '"' in line:
            whole = (f"{text}\n" for text in chain([line], (more for _, more in lines)))
            try:
                cells = next(csv.reader(whole, delimiter=separator))
            except csv.Error:  # a quote that is never closed
                cells = [line]
        else:
            cells = line.split(separator)
        yield number, [cell.strip(BLANK) for cell in cells]


def find_layout(
    sample: list[str], options: DataOptions, names_columns: NamesColumns, expected: Expected
) -> Layout:
    queries = expected.queries
    top = len(list(takewhile(lambda line: not line or re.match(COMMENT, line), sample)))
    body = list(enumerate(sample))[top:]
    if not body:
        raise InputError("it has only comments.")
    separators = [options.separator] if options.separator else _separators(sample[top:], queries)
    text = "".join(sample[top:])
    tables = {s: list(split_rows(body, s)) for s in separators if s in text or s == SPACES}
    widths = {s: _usual_width([row for _, row in rows]) for s, rows in tables.items()}
    for separator, rows in tables.items() if options.header is not False else ():
        # The last comment may be the header.
        comments = [
            (i, bare) for i, line in enumerate(sample[:top]) if (bare := line.lstrip("#% "))
        ]
        commented = [
            r for r in split_rows(comments[-1:], separator) if len(r[1]) == widths[separator]
        ]
        for listed in (rows, commented + rows):
            cells = [row for _, row in listed]
            if (at := _header_row(cells, widths[separator], names_columns)) is not None:
                return _under_header(separator, listed, at)

    if (
        not (queries or options.separator)
        and widths.get(",") == 2
        and any(widths.get(s, 0) > 2 and _ends_in_decimal_comma(tables[s]) for s in "| ")
    ):
        del widths[","]
    separator = next((s for s in widths if widths[s] > 1), "\t" * queries)
    if not separator:
        raise InputError(
            "no tab, comma, semicolon, bar or space separates its columns. Pass --separator."
        )
    rows = tables.get(separator) or list(split_rows(body, separator))
    width = widths.get(separator, 1)
    if queries and not options.header:  # a query may well be one cell alone
        return Layout(separator, top, None, width, [row for _, row in rows if any(row)])
    return _without_known_header(separator, rows, width, options.header, expected)


def _separators(lines: list[str], queries: bool) -> list[str]:
    lines = [line for line in lines if line.strip(BLANK)]
    if all(re.match(r"\d+::[^\t]*$", line) for line in lines):  # other labels hold :: themselves
        return ["::"]
    if queries:  # one label with a space in it is likelier than two columns
        return list(SEPARATORS)[:-1]
    is_ragged = any(re.search(r"^ | {2}\S", line) for line in lines)
    if is_ragged and not any('"' in line for line in lines):
        return [*list(SEPARATORS)[:-1], SPACES]
    # Numbers hold no spaces, so a file of them may mix those with tabs.
    is_mixed = any(re.search(r"\d \d", line) for line in lines) and "\t" in "".join(lines)
    if is_mixed and all(re.fullmatch(r"[\d.eE+\- \t]+", line) for line in lines):
        return [SPACES]
    return list(SEPARATORS)


def _without_known_header(
    separator: str,
    rows: list[tuple[int, Row]],
    width: int,
    has_header: bool | None,
    expected: Expected,
) -> Layout:
    cells = [row for _, row in rows]
    used = median_high([used_width([row]) for row in cells if any(row)])
    # R leaves out the name of the first column.
    is_short = width > 2 and len(cells[0]) == width - 1 and _has_row_names(cells[0], cells[1:])
    at = next((i for i, row in enumerate(cells) if used_width([row]) >= used - is_short), 0)
    below = [row for row in cells[at + 1 :] if any(row)]
    first = [""] * is_short + cells[at]
    if has_header is None and not expected.is_data(first):
        has_header = looks_like_header(first, below)
    if has_header:
        return _under_header(separator, rows, at)
    at = next((i for i, row in enumerate(cells) if not _is_title(row, width)), 0)
    return Layout(separator, rows[at][0], None, width, list(filter(any, cells[at:])))


def _under_header(separator: str, rows: list[tuple[int, Row]], at: int) -> Layout:
    line, header = rows[at]
    below = [row for _, row in rows[at + 1 :] if any(row)]
    header = [cell.strip('"') for cell in header]
    if used_width(below) == len(header) + 1 and _has_row_names(header, below):
        header = ["", *header]
    first = below[0] if below else header
    # Separators that trail the header alone, or the rows alone, do not make a column.
    is_padded = used_width([header, first]) <= min(len(header), len(first))
    width = len(first) if is_padded else len(header)
    skip = rows[at + 1][0] if at + 1 < len(rows) else line + 1
    return Layout(separator, skip, header[:width], width, below, line)


def _has_row_names(header: Row, below: list[Row]) -> bool:
    """R starts each row with its number or, in a matrix, with its column's name."""
    names = [row[0].strip('"') for row in below[:3]]
    wanted = (["1", "2", "3"], [cell.strip('"') for cell in header])
    return len(names) > 1 and any(names == start[: len(names)] for start in wanted)


def _ends_in_decimal_comma(rows: list[tuple[int, Row]]) -> bool:
    filled = [row for _, row in rows if any(row)]
    return all(re.fullmatch(r"\d+(,\d+)?", row[-1]) for row in filled[len(filled) > 1 :])


def _usual_width(rows: list[Row]) -> int:
    rows = [row for row in rows if any(row)]
    return median_high(
        [len(row) for row in rows if not row[0].startswith("#")] or list(map(len, rows)) or [0]
    )


def used_width(rows: list[Row]) -> int:
    """The columns up to the last that holds anything."""
    return max((i + 1 for row in rows for i, cell in enumerate(row) if cell), default=0)


def _is_title(row: Row, width: int) -> bool:
    """An empty line, one cell alone, or a comment."""
    return used_width([row]) <= (width > 2) or (row[0].startswith(("#", "%")) and len(row) != width)


def _header_row(rows: list[Row], width: int, names_columns: NamesColumns) -> int | None:
    """The first row that names the columns, unless a row of data stands above it."""
    for i, row in enumerate(rows if width > 1 else []):
        fits = 1 < used_width([row]) <= width and not any("\t" in cell for cell in row)
        if fits and names_columns(row):
            above = [r for r in rows[:i] if any(r) and not r[0].startswith("#")]
            return (
                None
                if any(len(r) == width and used_width([r]) >= used_width([row]) for r in above)
                else i
            )
        if used_width([row]) == len(row) == width and not row[0].startswith("#"):
            break  # a whole row of data
    return None
