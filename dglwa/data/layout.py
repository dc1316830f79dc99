"""How a text file is laid out, judged from its first lines."""

import csv
import re
from dataclasses import dataclass
from statistics import median_high

from dglwa.data import columns
from dglwa.data.options import DataOptions
from dglwa.errors import InputError

# Labels often hold the later separators, and seldom the earlier.
SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar", " ": "space"}
BLANK = " \t\u00a0"


@dataclass(frozen=True)
class Layout:
    separator: str
    skip: int  # lines above the first row of data
    header: list[str] | None
    width: int
    roles: dict[str, int]


def split_cells(line: str, separator: str) -> list[str]:
    quoted = separator != "\t" and '"' in line
    found = next(csv.reader([line], delimiter=separator)) if quoted else line.split(separator)
    return [cell.strip(BLANK) for cell in found]


def find_layout(sample: list[str], options: DataOptions, queries: bool) -> Layout:
    separators = [options.separator] if options.separator else list(SEPARATORS)
    if queries and not options.separator:
        separators.remove(" ")  # one label with a space in it is likelier than two columns
    whole, text = [[line.strip(BLANK)] for line in sample], "".join(sample)
    tables = {
        s: [split_cells(line, s) for line in sample] if s in text else whole for s in separators
    }
    widths = {s: _usual_width(rows) if s in text else 1 for s, rows in tables.items()}
    for separator, rows in tables.items():
        if (at := _header_line(rows, widths[separator], options, queries)) is not None:
            header, below = rows[at], next(filter(any, rows[at + 1 :]), rows[at])
            # Separators that trail the header alone, or the rows alone, do not make a column.
            width = (
                len(below)
                if _used([header, below]) <= min(len(header), len(below))
                else len(header)
            )
            return Layout(
                separator, at + 1, header, width, columns.by_name(header, options, queries)
            )

    if (
        not (queries or options.separator)
        and widths[","] == 2
        and any(widths[s] > 2 and _ends_in_decimal_comma(tables[s]) for s in "| ")
    ):
        separators.remove(",")
    separator = next((s for s in separators if widths[s] > 1), "\t" * queries)
    if not separator:
        raise InputError(
            "No tab, comma, semicolon, bar or space separates its columns. Pass --separator."
        )
    rows, width = tables[separator], widths[separator]
    if queries:  # a query may well be one cell alone
        return Layout(separator, 0, None, width, columns.by_position(width, options, queries))
    skip = next((i for i, row in enumerate(rows) if not _is_title(row, width)), 0)
    return Layout(
        separator, skip, None, width, columns.by_position(min(width, _used(rows[skip:])), options)
    )


def _ends_in_decimal_comma(rows: list[list[str]]) -> bool:
    return all(re.fullmatch(r"\d+(,\d+)?", row[-1]) for row in rows if any(row))


def _usual_width(rows: list[list[str]]) -> int:
    rows = [row for row in rows if any(row)]
    return median_high(
        [len(row) for row in rows if not row[0].startswith("#")] or list(map(len, rows)) or [0]
    )


def _used(rows: list[list[str]]) -> int:
    """The columns up to the last that holds anything."""
    return max((i + 1 for row in rows for i, cell in enumerate(row) if cell), default=0)


def _is_title(row: list[str], width: int) -> bool:
    """An empty line, one cell alone, or a comment. A label may start with # too."""
    return _used([row]) <= (width > 2) or (row[0].startswith("#") and len(row) != width)


def _header_line(
    rows: list[list[str]], width: int, options: DataOptions, queries: bool
) -> int | None:
    """The first row that names the columns, unless a row of data stands above it."""
    for i, row in enumerate(rows if width > 1 else []):
        fits = 1 < _used([row]) <= width and not any("\t" in cell for cell in row)
        if fits and columns.is_header(row, options, queries):
            above = [r for r in rows[:i] if any(r) and not r[0].startswith("#")]
            return None if any(len(r) == width and _used([r]) >= _used([row]) for r in above) else i
        if _used([row]) == len(row) == width and not row[0].startswith("#"):
            break  # a whole row of data
    return None
