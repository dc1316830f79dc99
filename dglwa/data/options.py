"""The `data` group of settings."""

from pathlib import Path
from typing import Any, Literal

from pydantic import field_validator

from dglwa.settings import Settings, setting

Format = Literal[
    "table",
    "matrix",
    "parquet",
    "json",
    "sif",
    "mtx",
    "graphml",
    "gexf",
    "gml",
    "pajek",
    "edgelist",
    "ntriples",
    "nquads",
    "turtle",
    "rdfxml",
    "conceptnet",
]


OF_WEIGHTS = {"weight_transform", "negative_weights"}  # which hold for any further facts too


class DataOptions(Settings):
    format: Format | None = setting(
        None, "The kind of file. By default its name and its first line decide."
    )
    sheet: str | None = setting(None, "The sheet of a workbook to read, or `all`.")
    encoding: str = setting("utf-8", "The encoding of a text file.")
    separator: str | None = setting(
        None,
        "By default tab, comma, semicolon, bar, space or `::`, as the first lines show.",
        pattern=r"^[\t -~]+$",
    )
    header: bool | None = setting(
        None, "Whether the first row names the columns. By default its cells decide."
    )
    decimal: Literal[".", ","] | None = setting(
        None, "The decimal mark of weights. The other mark then separates thousands."
    )
    head_column: str | None = setting(None, "A column's name, or its number from 1.")
    relation_column: str | None = setting(None, "Likewise, or `none`.")
    tail_column: str | None = setting(None, "Likewise.")
    weight_column: str | None = setting(
        None, "Likewise, or `none`. For a DGL graph, the name of the edge feature."
    )
    time_column: str | None = setting(None, "Likewise. It holds numbers or ISO 8601 dates.")
    head_type_column: str | None = setting(None, "The column of each head's node type, or `none`.")
    tail_type_column: str | None = setting(None, "Likewise.")
    head_type: str | None = setting(None, "The node type of every head, such as `user`.")
    tail_type: str | None = setting(None, "Likewise.")
    nodes: list[str] = setting([], "Node tables. By default a folder's `nodes.*`.")
    typed: bool = setting(True, "Use the node types that the files give.")
    negative_weights: Literal["non-link", "opposite", "absolute"] | None = setting(
        None, "What a negative weight means. By default it is an error."
    )
    weight_transform: Literal["neglog10", "reciprocal"] | None = setting(
        None, "For weights where smaller is stronger: p-values, or distances."
    )
    undirected: bool | None = setting(
        None, "A triple also holds reversed. By default, if its file says so."
    )
    merge: Literal["mean", "max", "sum"] = setting(
        "mean", "The weight of a triple that repeats within a split."
    )
    scaling: Literal["auto", "max", "minmax", "log", "none"] = setting(
        "auto", "For each relation. `auto` leaves weights within 0 to 1 as they are."
    )
    split: Literal["random", "time", "entity"] = setting(
        "random", "Hold out random facts, the latest ones, or whole entities."
    )
    seed: int = setting(0, "Fixes the split.", ge=0, lt=2**32)
    valid: float = setting(0.1, "The share held out for validation.", ge=0, lt=0.5)
    test: float = setting(0.1, "The share held out for testing.", ge=0, lt=0.5)
    max_held_out: int = setting(20_000, "The most triples that a split made here holds out.", ge=1)
    relations: list[str] = setting([], "Hold out and evaluate only these relations.")

    @field_validator("nodes", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        paths = value if isinstance(value, list | tuple) else [] if value is None else [value]
        if not all(isinstance(path, str | Path) for path in paths):
            raise ValueError('it takes paths. Give a data frame as {"edges": ..., "nodes": ...}')
        return list(map(str, paths))

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str) -> str:
        try:
            "".encode(value)
        except LookupError:
            raise ValueError("there is no such text encoding") from None
        return value

    @property
    def wants_times(self) -> bool:
        return self.split == "time" or self.time_column not in (None, "none")
