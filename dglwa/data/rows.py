"""Rows as a reader hands them over, and the checks that every format shares."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.errors import InputError
from dglwa.graph.triples import as_weights

ONE_RELATION = "linked_to"  # the relation of a file that names none

_AMBIGUOUS = "is ambiguous. Give the decimal mark with --decimal."
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


@dataclass
class Rows:
    columns: dict[str, pa.ChunkedArray]  # by role; labels are text, weights text or numbers
    place: Callable[[int], str]  # names the file and line of a row
    note: str
    has_header: bool = True
    commas_are_decimal: bool = False
    unordered: bool = False  # whether the header suggests that direction means nothing

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def refuse(self, bad: pa.ChunkedArray, role: str, reason: str) -> None:
        """Raise on the first row where `bad` holds."""
        if (row := pc.index(bad, True).as_py()) >= 0:
            value = self.columns[role][row].as_py()
            raise InputError(
                f"{self.place(row)}: the {role} {'' if value is None else value!r} {reason}"
            )

    def labels(self, role: str) -> pa.ChunkedArray:
        if role == "relation" and role not in self.columns:
            return pa.chunked_array([pa.repeat(ONE_RELATION, len(self))])
        self.refuse(pc.equal(self.columns[role], "").fill_null(True), role, "is empty.")
        return self.columns[role]

    def weights(self, decimal: str | None) -> np.ndarray | None:
        if (column := self.columns.get("weight")) is None:
            return None
        text = None
        if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            text = column.cast(pa.string())
            column = self._parse(text, decimal)
        column = column.cast(pa.float64(), safe=False)
        fine = pc.and_(pc.less(column, 3e38), pc.greater_equal(column, 0)).fill_null(False)
        self.refuse(pc.invert(fine), "weight", "is not a number from 0 to 3e38.")
        weights = np.abs(column.to_numpy())  # -0 is 0
        if text is not None and not weights.all():
            # A number such as 1e-400 is below the range of any float, and yet it is not 0.
            is_positive = np.asarray(pc.match_substring_regex(text, r"^[^eE]*[1-9]"))
            weights[is_positive & (weights == 0)] = np.finfo(float).tiny
        return as_weights(weights)

    def _parse(self, text: pa.ChunkedArray, decimal: str | None) -> pa.ChunkedArray:
        commas, points = (pc.match_substring(text, mark) for mark in ",.")
        if decimal is None and pc.any(commas).as_py():
            unclear = _all_grouped(text.filter(commas), ",") and not self.commas_are_decimal
            if unclear or pc.any(points).as_py():
                self.refuse(commas, "weight", _AMBIGUOUS)
            decimal = ","
        # Among whole numbers in the hundreds, 2.500 may well be two and a half thousand.
        if (
            decimal is None
            and _all_grouped(text.filter(points), r"\.")
            and pc.any(pc.match_substring_regex(text, r"^\d{3}$")).as_py()
        ):
            self.refuse(points, "weight", _AMBIGUOUS)
        if decimal:
            thousands = ",."[decimal == ","]
            grouped = pc.match_substring_regex(
                text, rf"^[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d*)?$"
            )
            stray = pc.and_not(pc.match_substring(text, thousands), grouped)
            self.refuse(
                stray, "weight", f"has the other decimal mark than {decimal!r}. Use one throughout."
            )
            text = pc.replace_substring(text, thousands, "")
            text = pc.replace_substring(text, ",", ".")
        try:
            return text.cast(pa.float64())
        except pa.ArrowInvalid:
            bad = pc.invert(pc.match_substring_regex(text, _NUMBER))
            hint = " If that row is a header, name the columns with --head-column and the like."
            self.refuse(
                bad,
                "weight",
                "is not a number." + (hint if bad[0].as_py() and not self.has_header else ""),
            )
            raise


def _all_grouped(numbers: pa.ChunkedArray, mark: str) -> bool:
    """Whether there are some, and in each the mark could separate thousands."""
    return bool(
        pc.all(pc.match_substring_regex(numbers, rf"^[1-9]\d{{0,2}}({mark}\d{{3}})+$")).as_py()
    )


def records(table: pa.Table) -> list[dict[str, Any]]:
    """With each float32 as its shortest decimal, so that 0.7 does not turn into 0.69999999."""
    columns = [
        c.cast(pa.string()).cast(pa.float64()) if c.type == pa.float32() else c
        for c in table.columns
    ]
    return list(pa.table(columns, table.column_names).to_pylist())
