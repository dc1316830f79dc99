"""The `rules` group of settings."""

from typing import Literal

from dglwa.settings import Settings, setting


class RuleOptions(Settings):
    measure: Literal["freq", "hc", "cwa", "pca"] = setting(
        "pca", "What weighs the inference graph's edges."
    )
    file: str | None = setting(None, "Use these AMIE or AnyBURL rules, and mine none.")
    min_head_size: int = setting(100, "The fewest triples of a head relation.", ge=1)
    min_head_coverage: float = setting(0.01, "The least support, as a share of those.", ge=0, le=1)
    min_support: int = setting(1, "The least support.", ge=1)
    min_pca: float = setting(0.1, "The least PCA confidence.", ge=0, le=1)
    min_confidence: float = setting(0.0, "The least standard confidence.", ge=0, le=1)
    max_length: int = setting(3, "The most atoms, the head included.", ge=2, le=3)
    max_steps: float | None = setting(
        None,
        "Refuse a longer stage of mining. By default 5e10 join steps; 3e9 for the blend.",
        gt=0,
    )
    max_edges: int = setting(
        400_000_000, "Refuse a larger inference graph. An edge takes 12 bytes.", ge=1, lt=2**31
    )
    damping: float = setting(0.85, "Of PageRank.", gt=0, lt=1)
    tolerance: float = setting(
        1e-5, "PageRank stops when no rank changes by a larger share of itself.", gt=0
    )

    @property
    def step_limit(self) -> float:
        return self.max_steps or 5e10
