"""The `rules` group of settings."""

from typing import Literal

from pydantic import Field

from dglwa.settings import Settings


class RuleOptions(Settings):
    measure: Literal["freq", "hc", "cwa", "pca"] = Field(
        "pca", description="What weighs the inference graph's edges."
    )
    file: str | None = Field(None, description="Use these AMIE or AnyBURL rules, and mine none.")
    min_head_size: int = Field(100, ge=1, description="The fewest triples of a head relation.")
    min_head_coverage: float = Field(
        0.01, ge=0, le=1, description="The least support, as a share of those."
    )
    min_support: int = Field(1, ge=1, description="The least support.")
    min_pca: float = Field(0.1, ge=0, le=1, description="The least PCA confidence.")
    min_confidence: float = Field(0.0, ge=0, le=1, description="The least standard confidence.")
    max_length: int = Field(3, ge=2, le=3, description="The most atoms, the head included.")
    max_steps: float = Field(
        5e10, gt=0, description="Refuse a stage of mining that needs more join steps."
    )
    max_edges: int = Field(
        400_000_000,
        ge=1,
        lt=2**31,
        description="Refuse a larger inference graph. An edge takes 12 bytes.",
    )
    damping: float = Field(0.85, gt=0, lt=1, description="Of PageRank.")
    tolerance: float = Field(
        1e-5, gt=0, description="PageRank stops when no rank changes by a larger share of itself."
    )
