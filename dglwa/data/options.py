"""The `data` group of settings."""

from typing import Literal

from pydantic import Field

from dglwa.settings import Settings


class DataOptions(Settings):
    format: Literal["table", "parquet", "ntriples", "conceptnet"] | None = Field(
        None, description="The kind of file. By default its name decides."
    )
    encoding: str = Field("utf-8", description="The encoding of a text file.")
    separator: str | None = Field(
        None,
        min_length=1,
        max_length=1,
        description="By default tab, comma, semicolon, bar or space, as the first lines show.",
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark of weights. The other mark then separates thousands."
    )
    head_column: str | None = Field(None, description="A column's name, or its number from 1.")
    relation_column: str | None = Field(None, description="Likewise, or `none`.")
    tail_column: str | None = Field(None, description="Likewise.")
    weight_column: str | None = Field(
        None, description="Likewise, or `none`. For a DGL graph, the name of the edge feature."
    )
    merge: Literal["mean", "max", "sum"] = Field(
        "mean", description="The weight of a triple that repeats within a split."
    )
    scaling: Literal["auto", "max", "minmax", "log", "none"] = Field(
        "auto", description="`auto` divides by the training maximum if that is above 1."
    )
    valid: float = Field(0.1, ge=0, lt=0.5, description="The share held out for validation.")
    test: float = Field(0.1, ge=0, lt=0.5, description="The share held out for testing.")
    max_held_out: int = Field(
        20_000, ge=1, description="The most triples that a split made here holds out."
    )
    relations: list[str] = Field([], description="Hold out and evaluate only these relations.")
