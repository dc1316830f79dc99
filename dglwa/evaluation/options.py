"""The `evaluation` group of settings."""

from dglwa.nn.weighting.activation import Activation
from dglwa.settings import setting


class EvaluationOptions(Activation):
    """Its g is apart from training's, so that runs can be compared."""

    candidates: list[str] = setting([], "Rank against only these entities.")
    k: int = setting(
        100, "Corrupted heads, and as many tails, for each classified triple.", ge=1, le=10_000
    )
    per_relation: bool = setting(False, "Give each relation its own classification threshold.")
    strong: float = setting(
        0.85, "A fact is strong above this scaled weight. Papers use 0.70 on PPI5K."
    )
    with_false: bool = setting(
        False, "Judge weights on as many corrupted triples too, at weight 0."
    )
    share: float | None = setting(
        None, "The share of all candidate triples that probabilities take to be true.", gt=0, lt=1
    )
    monitor: int = setting(2000, "The validation triples that early stopping looks at.", ge=1)
