"""The `data` group of settings."""

from typing import Literal

from dglwa.settings import Settings, setting


class DataOptions(Settings):
    format: Literal["table", "parquet", "ntriples", "conceptnet"] | None = setting(
        None, "The kind of file. By default its name decides."
    )
    encoding: str = setting("utf-8", "The encoding of a text file.")
    separator: str | None = setting(
        None,
        "By default tab, comma, semicolon, bar or space, as the first lines show.",
        pattern=r"^[\t -~]$",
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
    undirected: bool | None = setting(
        None, "A triple also holds reversed. By default, if one file's header says so."
    )
    merge: Literal["mean", "max", "sum"] = setting(
        "mean", "The weight of a triple that repeats within a split."
    )
    scaling: Literal["auto", "max", "minmax", "log", "none"] = setting(
        "auto", "For each relation. `auto` leaves weights within 0 to 1 as they are."
    )
    seed: int = setting(0, "Fixes the split.", ge=0, lt=2**32)
    valid: float = setting(0.1, "The share held out for validation.", ge=0, lt=0.5)
    test: float = setting(0.1, "The share held out for testing.", ge=0, lt=0.5)
    max_held_out: int = setting(20_000, "The most triples that a split made here holds out.", ge=1)
    relations: list[str] = setting([], "Hold out and evaluate only these relations.")
