"""How a text file is laid out, judged from its first lines."""

import csv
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
    found = line.split("\t") if separator == "\t" else next(csv.reader([line], delimiter=separator))
    return [cell.strip(BLANK) for cell in found]


def find_layout(sample: list[str], options: DataOptions, queries: bool) -> Layout:
    separators = [options.separator] if options.separator else list(SEPARATORS)
    tables = {s: [split_cells(line, s) for line in sample] for s in separators}
    widths = {
        s: median_high([len(row) for row in rows if any(row)] or [0]) for s, rows in tables.items()
    }
    for separator, rows in tables.items():
        if (at := _header_line(rows, options, queries)) is not None:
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

    separator = next((s for s in separators if widths[s] > 1), "")
    if not separator:
        raise InputError(
            "No tab, comma, semicolon, bar or space separates its columns. Pass --separator."
        )
    rows, width = tables[separator], widths[separator]
    skip = next((i for i, row in enumerate(rows) if not _is_title(row, width)), 0)
    count = width if queries else min(width, _used(rows[skip:]))
    return Layout(separator, skip, None, width, columns.by_position(count, options, queries))


def _used(rows: list[list[str]]) -> int:
    """The columns up to the last that holds anything."""
    return max((i + 1 for row in rows for i, cell in enumerate(row) if cell), default=0)


def _is_title(row: list[str], width: int) -> bool:
    """An empty line, one cell alone, or a comment. A label may start with # too."""
    return _used([row]) <= (width > 2) or (row[0].startswith("#") and len(row) != width)


def _header_line(rows: list[list[str]], options: DataOptions, queries: bool) -> int | None:
    """The first row that names columns, unless a row of data stands above it."""
    for i, row in enumerate(rows):
        if len(row) > 1 and columns.is_header(row, options, queries):
            above = [r for r in rows[:i] if any(r) and not r[0].startswith("#")]
            below = next(filter(any, rows[i + 1 :]), row)
            if len(below) > 1 and not any(
                len(r) == len(row) and _used([r]) >= _used([row]) for r in above
            ):
                return i
    return None
