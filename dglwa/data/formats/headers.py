"""Tells a header of unfamiliar names from a first row of data."""

import re
from collections.abc import Sequence

from dglwa.data.columns.conventions import KINDS, NAMES
from dglwa.data.numbers import NUMERIC

NO_EDGE = r"^(-?0*[.,]?0*([eE][+-]?0+)?|NA|[Nn]a[Nn])$"  # a cell of a matrix

_MISSING = {"na", "n/a", "nan", "null", "none", "inf", "-", "?"}
_OTHER_WORDS = """
    id ids name symbol label node vertex entity source target head tail subject object from to start
    end src dst first second sender receiver recipient parent child origin destination regulator
    regulated tf bait prey ligand receptor interactor partner follower followee citing cited person
    employee manager company word term concept category class effect side
"""
_WORDS = set(_OTHER_WORDS.split()).union(*KINDS, *NAMES.values())  # that columns are often called
_MARKS = {"a", "b", "x", "y", "1", "2"}  # as in "gene A" and "person 2"


def is_matrix(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether the first row names the same things as the first column, above a grid of numbers."""
    names = [row[0] for row in below]
    return (
        len(names) > 1
        and len(set(names)) == len(names)
        and set(names) <= set(first[1:])
        # A row of numbers could be an edge whose ends happen to come again.
        and (not first[0] or not re.fullmatch(NUMERIC, first[-1]))
        and _is_grid(below)
    )


def _is_grid(rows: Sequence[Sequence[str]]) -> bool:
    cells = (cell for row in rows[:5] for cell in row[1:])
    return all(re.fullmatch(NUMERIC, cell) or re.match(NO_EDGE, cell) for cell in cells)


def looks_like_header(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """A header's cells do not come again, and are unlike the cells under them."""
    below = [row for row in below if len(row) >= len(first)]
    if not below:
        return sum(_is_column_name(cell, set()) for cell in first) >= 2
    if is_matrix(first, below) or (
        not first[0] and all(row[0] for row in below) and _is_grid(below)
    ):
        return True
    named = list(first[not first[0] :])
    if named == list(map(str, range(len(named)))):  # as pandas writes columns that have no names
        return not first[0] or not any(re.fullmatch(NUMERIC, row[0]) for row in below)
    labels = {cell for row in below for cell in row}
    if sum(bool(cell) and cell in labels for cell in first) > len(first) // 5:
        return False
    columns = [
        (cell.strip('"#'), {row[i].strip('"') for row in below} - {""})
        for i, cell in enumerate(first)
    ]
    columns = [(cell, values) for cell, values in columns if cell and values]
    if any(_is_data(cell, values) for cell, values in columns):
        return False
    if len(below) >= 3 and any(_stands_out(cell, values) for cell, values in columns):
        return True
    return sum(_is_column_name(cell, values) for cell, values in columns) >= 2


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _is_data(cell: str, values: set[str]) -> bool:
    return (
        bool(re.fullmatch(NUMERIC, cell))
        or cell.lower() in _MISSING
        or _shape(cell) in set(map(_shape, values))
    )


def _stands_out(cell: str, values: set[str]) -> bool:
    """A word above numbers, or above identifiers."""
    if all(re.fullmatch(NUMERIC, value) for value in values):
        return True
    is_regular = len(values) >= 20 or 3 * len(set(map(_shape, values))) <= len(values)
    is_word = not re.search(r"\d", re.sub(r"[12]$", "", cell))
    has_digits = all(re.search(r"\d", value) for value in values)
    # TP1 is no word among genes, but it is among ENSG0001 and ENSG0002.
    is_like_them = cell[-1].isdigit() and 3 * len(set(map(_shape, values))) > len(values)
    return is_regular and is_word and has_digits and not is_like_them


def _words(cell: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", cell)}


def _is_column_name(cell: str, values: set[str]) -> bool:
    words = _words(cell) - _MARKS
    return bool(words) and words <= _WORDS and not any(words & _words(value) for value in values)
