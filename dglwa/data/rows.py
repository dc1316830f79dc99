"""Rows as a reader hands them over, and the checks that every format shares."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.errors import InputError

if TYPE_CHECKING:
    from dglwa.data.nodes import Nodes

ONE_RELATION = "linked_to"  # the relation of a file that names none
ENDS = ("head", "tail")


@dataclass
class Rows:
    """Columns by role: head, relation, tail, weight, time, negated, and each end's type and name.

    Weights and times are text or numbers, and the rest is text.
    """

    columns: dict[str, pa.ChunkedArray]
    place: Callable[[int], str]  # names the file and line of a row
    note: str
    header: list[str] | None = None
    roles: dict[str, int] = field(default_factory=dict)  # where each column stood in its table
    commas_are_decimal: bool = False
    undirected: bool = False  # as the file says or its header suggests
    kinds: tuple[str, str] | None = None  # the node types that the file suggests for its ends
    nodes: "Nodes | None" = None  # what the same file says of the entities
    stem: str | None = None  # the file's name, which may have to name its relation
    notices: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def refuse(self, bad: pa.ChunkedArray, role: str, reason: str) -> None:
        """Raise on the first row where `bad` holds."""
        if (row := pc.index(bad, True).as_py()) >= 0:
            value, what = self.columns[role][row].as_py(), role.replace("_", " ")
            raise InputError(
                f"{self.place(row)}: the {what} {'' if value is None else value!r} {reason}"
            )

    def labels(self, role: str) -> pa.ChunkedArray:
        if role == "relation" and role not in self.columns:
            return self.constant(ONE_RELATION)
        self.refuse(pc.equal(self.columns[role], "").fill_null(True), role, "is empty.")
        return self.columns[role]

    def constant(self, text: str) -> pa.ChunkedArray:
        return pa.chunked_array([pa.repeat(text, len(self))])

    def without(self, is_skipped: pa.ChunkedArray, reason: str) -> "Rows":
        kept, place = np.flatnonzero(~np.asarray(is_skipped.fill_null(True))), self.place
        if not len(kept):
            raise InputError(f"{place(0)}: there are only rows {reason}.")
        if len(kept) == len(self):
            return self
        return replace(
            self,
            columns={role: column.take(kept) for role, column in self.columns.items()},
            place=lambda row: place(int(kept[row])),
            note=f"{self.note}; skipped {len(self) - len(kept):,} rows {reason}",
        )


def records(table: pa.Table) -> list[dict[str, Any]]:
    """With each float32 as its shortest decimal, so that 0.7 does not turn into 0.69999999."""
    columns = [
        c.cast(pa.string()).cast(pa.float64()) if c.type == pa.float32() else c
        for c in table.columns
    ]
    return list(pa.table(columns, table.column_names).to_pylist())
