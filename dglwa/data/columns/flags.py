"""The columns that the user's flags name."""

import re

from dglwa.data.columns.conventions import plain
from dglwa.data.numbers import NUMERIC
from dglwa.data.options import DataOptions
from dglwa.data.table import Expected, Table
from dglwa.errors import InputError, unknown

ROLES = ("head", "relation", "tail", "weight")
FLAGS = "--head-column, --relation-column, --tail-column and --weight-column"


def requested(options: DataOptions) -> dict[str, str]:
    """By role: a column's name, its number, or `none`."""
    roles = (*ROLES, "time", "head_type", "tail_type")
    return {role: name for role in roles if (name := getattr(options, f"{role}_column"))}


def flagged(table: Table, options: DataOptions, expected: Expected) -> dict[str, int]:
    header = table.header or [""] * table.width
    found, names = {}, [plain(cell) for cell in header]
    for role, name in requested(options).items():
        if name.isdigit() and 1 <= int(name) <= len(header):
            found[role] = int(name) - 1
        elif name in header or plain(name) in names:
            found[role] = header.index(name) if name in header else names.index(plain(name))
        elif name != "none" and not (expected.one_of_several and role in ("weight", "time")):
            known = [cell or str(i + 1) for i, cell in enumerate(header)]
            raise InputError(f"{table.name}: {unknown(f'{role} column', name, known)}")
    if len(set(found.values())) < len(found):
        raise InputError("One column is named for two roles.")
    return found


def matrix_hint(table: Table) -> str:
    """For the end of a refusal, if the table could be a grid of weights."""
    cells = (cell for row in table.sample for cell in row[1:] if cell)
    is_grid = table.width > 3 and all(re.fullmatch(NUMERIC, cell) for cell in cells)
    return " If each cell is the weight of an edge, pass --format matrix." * is_grid
