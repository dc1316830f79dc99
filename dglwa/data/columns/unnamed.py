"""Which column plays which role, by its place and its content, where names do not say."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.data.columns import conventions
from dglwa.data.columns.conventions import Convention
from dglwa.data.columns.flags import FLAGS, ROLES, flagged, matrix_hint, requested
from dglwa.data.numbers import NUMERIC
from dglwa.data.options import DataOptions
from dglwa.data.table import Expected, Table
from dglwa.errors import InputError
from dglwa.lazy import cached_property

_SAMPLE = 8000  # rows, spread over the whole table since files are often sorted
_FEW = 10  # among fewer rows, counts of labels show nothing
_DATE = r"\d{4}-\d\d-\d\d([T ].*)?"
_UNIX_TIME = r"([5-9]\d{8}|[12]\d{9}(\d{3})?)(\.\d+)?"  # from 1985, in seconds or milliseconds
_YEAR = r"19\d\d|20[0-4]\d"
_AS_EDGE_LIST = "--head-column 1 --tail-column 2 --weight-column 3"
_APART = " If heads and tails are numbered apart, add --head-type user --tail-type item."


class _Column:
    """The distinct cells among a sample of a column."""

    def __init__(self, table: Table, number: int) -> None:
        self.number, (self.cells,) = number, table.read([number])
        step = 1 + len(self.cells) // _SAMPLE
        some = [chunk.take(np.arange(0, len(chunk), step)) for chunk in self.cells.chunks]
        self.values = pa.chunked_array(some).cast(pa.string()).unique()

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def is_numeric(self) -> bool:
        """One bad cell must not make labels of a column of scores, so nearly all will do."""
        count = pc.sum(pc.match_substring_regex(self.values, f"^{NUMERIC}$")).as_py() or 0
        return count > 0 and count >= len(self) - (len(self) >= 5) - len(self) // 20

    @cached_property
    def has_fractions(self) -> bool:
        fractions = pc.match_substring_regex(self.values, r"^-|[.,]\d*[1-9]|[eE]-")
        return self.is_numeric and bool(pc.any(fractions).as_py())

    def shared(self, other: "_Column") -> int:
        return int(pc.sum(pc.is_in(self.values, other.values)).as_py() or 0)


def convention_of(table: Table) -> Convention | None:
    first = table.sample[0]
    text = "\n".join([*table.preamble, table.separator, first[0], table.name, " ".join(first)])
    for convention in conventions.UNNAMED:
        needed = max(int(convention.tail), int(convention.relation or 0))
        if table.width >= needed and re.search(convention.mark or "", text):
            return convention
    return None


def by_convention(
    table: Table, convention: Convention, options: DataOptions, expected: Expected
) -> dict[str, int]:
    found = flagged(table, options, expected)
    for role in (*ROLES, "time", "negated"):
        column = int(getattr(convention, role) or 0) - 1
        is_free = role not in requested(options) and column not in found.values()
        if 0 <= column < table.width and is_free:
            found[role] = column
    return found


def by_position(table: Table, options: DataOptions, expected: Expected) -> dict[str, int]:
    """Columns that no flag numbers take the remaining roles in order."""
    found, asked, count = flagged(table, options, expected), requested(options), table.width
    last, says_columns = count - 1, bool(asked.keys() & set(ROLES))
    if count > 2 and "time" not in asked and last not in found.values() and not expected.queries:
        is_timed = _is_all(table, last, _UNIX_TIME)
        if count > 3 and (_is_all(table, last, _DATE) or (is_timed and says_columns)):
            found["time"] = last
        elif count == 4 and not says_columns and (is_timed or _is_all(table, last, _YEAR)):
            raise _time_or_weight(table)
    if {"head", "tail"} <= found.keys() and (count > 4 or options.relation_column == "none"):
        return found
    roles = [role for role in ROLES if role not in asked]
    free = [i for i in range(count) if i not in found.values()]
    if len(free) > len(roles) and options.weight_column != "none":
        raise InputError(
            f"{table.name}: there are {count} columns and no header that names them. Number them "
            f"with {FLAGS}.{matrix_hint(table)}"
        )
    ends = {"head", "tail"} & set(roles)
    if "relation" in roles and len(free) <= len(ends) and not expected.queries:
        roles.remove("relation")
    found |= dict(zip(roles, free, strict=False))
    if not expected.queries and not {"head", "tail"} <= found.keys():
        raise InputError(
            f"{table.name}: a triple needs at least two columns, for its head and its tail."
        )
    return found


def _is_all(table: Table, column: int, pattern: str) -> bool:
    values = table.first_values(column)
    return bool(values) and all(re.fullmatch(pattern, value) for value in values)


def _time_or_weight(table: Table) -> InputError:
    if _is_all(table, 1, r"\d+") and _is_all(table, 2, NUMERIC):
        advice = f"For head, tail, weight and time, pass {_AS_EDGE_LIST} --time-column 4.{_APART}"
    else:
        advice = "If it is, pass --time-column 4."
    return InputError(
        f"{table.place(0)}: the last column, {table.sample[0][3]!r}, looks like a time. {advice} "
        "If it is the weight of a head, a relation and a tail, pass --weight-column 4."
    )


def by_content(
    table: Table, numbers: Sequence[int], has_weight: bool, expected: Expected
) -> dict[str, int]:
    """Three columns: head, relation and tail, unless their labels show another order."""
    first, second, third = columns = [_Column(table, number) for number in numbers]

    def reading(*roles: str) -> dict[str, int]:
        return dict(zip(roles, numbers, strict=True))

    if expected.relations and set(second.values.to_pylist()) <= set(expected.relations):
        return reading("head", "relation", "tail")
    is_timed = _is_all(table, third.number, _UNIX_TIME) or _is_all(table, third.number, _DATE)
    if is_timed and first.shared(second) >= 2 and not first.shared(third):
        return reading("head", "tail", "time")
    if third.is_numeric and not _are_ids(first, second, third, has_weight):
        are_integers = first.is_numeric and second.is_numeric and not third.has_fractions
        if table.header:
            names = (table.header[number] for number in numbers[:2])
            is_sure = not are_integers or conventions.kinds_of(*names) is not None
        else:
            is_sure = not are_integers and first.shared(second) >= 2
        if is_sure and not (has_weight or is_timed or first.has_fractions or second.has_fractions):
            return reading("head", "tail", "weight")
        raise _weight_or_tail(table, first, second, third)
    if first.has_fractions or second.has_fractions:
        raise _unknown_order(table, second if second.has_fractions else first, "holds fractions")
    if not third.is_numeric:
        # The ends of a graph share labels with each other, and none with its relations.
        for place, (one, other) in ((2, (first, second)), (0, (second, third))):
            apart = columns[place]
            is_apart = not apart.shared(one) and not apart.shared(other)
            if is_apart and one.shared(other) >= 2 and len(apart) < max(len(one), len(other)):
                if has_weight and not table.header:  # the last column may then be anything
                    raise _unknown_order(table, apart, "looks like the relation")
                roles = ["head", "tail"]
                roles.insert(place, "relation")
                return reading(*roles)
    is_few = len(second) == 1 or 2 * len(second) <= min(len(first), len(third))
    joins_like_things = first.shared(third) >= 2 and not first.shared(second)
    # Without a header the usual order is taken on trust, unless it is clearly wrong.
    is_doubted = table.header or len(second) > max(_FEW, 2 * len(third))
    if is_doubted and not (is_few or joins_like_things):
        raise _unknown_order(table, second, "has too many labels to be the relation")
    return reading("head", "relation", "tail")


def _are_ids(first: _Column, second: _Column, third: _Column, has_weight: bool) -> bool:
    """Whether a third column of numbers holds tails."""
    if third.has_fractions:
        return False
    if not first.is_numeric:
        return has_weight and first.shared(second) < 2
    if not second.is_numeric:
        return len(second) <= len(third) or first.shared(third) >= 2
    is_small = has_weight and len(first.cells) < _FEW
    return is_small or len(second) == 1 or 2 * len(second) <= min(len(first), len(third))


def _weight_or_tail(table: Table, *columns: _Column) -> InputError:
    a, b, c = (column.number + 1 for column in columns)
    pair = f"--head-column {a} --tail-column {b}"
    as_weight, as_tail = f"--weight-column {c}", f"--tail-column {c}"
    if table.width > 3 or table.header:
        as_weight = f"{pair} {as_weight} --relation-column none"
        as_tail = f"--head-column {a} --relation-column {b} {as_tail}"
    apart = _APART * (columns[0].is_numeric and columns[1].is_numeric)
    return InputError(
        f"{table.place(0)}: {table.title(c - 1)}, which holds {columns[2].cells[0].as_py()!r}, "
        f"looks like a weight. If it is, pass {as_weight}; if it is the tail, {as_tail}; if the "
        f"relation, {pair} --relation-column {c}.{apart}{matrix_hint(table)}"
    )


def _unknown_order(table: Table, column: _Column, reason: str) -> InputError:
    return InputError(
        f"{table.name}: {table.title(column.number)} {reason}, so the order of the columns is "
        f"unclear. Give it with {FLAGS}, each a name, a number from 1, or none."
    )
