"""The `evaluation` group of settings."""

from pydantic import Field

from dglwa.objectives.activation import Activation


class EvaluationOptions(Activation):
    """Its g is apart from training's, so that runs can be compared."""

    candidates: list[str] = Field([], description="Rank against only these entities.")
    k: int = Field(
        100,
        ge=1,
        le=10_000,
        description="Corrupted heads, and as many tails, for each classified triple.",
    )
    per_relation: bool = Field(
        False, description="Give each relation its own classification threshold."
    )
    strong: float = Field(
        0.85, description="A fact is strong above this scaled weight. Papers use 0.70 on PPI5K."
    )
    with_false: bool = Field(
        False, description="Judge weights on as many corrupted triples too, at weight 0."
    )
    share: float = Field(
        0.01, gt=0, lt=1, description="The share of true triples that probabilities assume."
    )
    monitor: int = Field(
        2000, ge=1, description="The validation triples that early stopping looks at."
    )
