"""A grid of cells, before anything is known of what its columns mean."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

# Tells whether a row names the columns, from its cells alone.
NamesColumns = Callable[[Sequence[str]], bool]


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str] | None
    sample: list[list[str]]  # the first rows of data, as text
    width: int
    read: Callable[[Sequence[int]], list[pa.ChunkedArray]]  # these columns, whole
    place: Callable[[int], str]  # names the file and line of a row
    header_place: str = ""
    note: str = ""  # how it was laid out
    preamble: tuple[str, ...] = ()  # the titles and comments above the data
    separator: str = ""

    def loaded(self) -> "Table":
        """With every column in memory, so that reading some of them again costs nothing."""
        columns = self.read(range(self.width))
        return replace(self, read=lambda wanted: [columns[i] for i in wanted])

    def first_values(self, column: int) -> set[str]:
        return {row[column] for row in self.sample if column < len(row) and row[column]}

    def title(self, column: int) -> str:
        is_named = self.header and column < len(self.header) and self.header[column]
        return repr(self.header[column]) if self.header and is_named else f"column {column + 1}"


@dataclass(frozen=True)
class Expected:
    """What is known of a table before it is read."""

    queries: bool = False  # a row needs only a relation and one of its ends
    relations: Collection[str] = ()  # those of the graph that its rows refer to
    one_of_several: bool = False  # so a flag may name a column that only other files have
    # An earlier split of the same graph, which small later ones follow:
    header: list[str] | None = None
    roles: dict[str, int] | None = None

    def is_data(self, row: Sequence[str]) -> bool:
        """Whether a first row of unfamiliar cells is known not to be a header."""
        follows_bare_split = bool(self.roles) and self.header is None
        return follows_bare_split or any(cell in self.relations for cell in row)
