"""The options of prediction."""

from dglwa.settings import Settings, setting


class PredictOptions(Settings):
    top: int = setting(10, "How many answers.", ge=1)
    candidates: list[str] | None = setting(None, "Offer only these entities.", min_length=1)
    include_known: bool = setting(False, "Offer triples of the train, valid and test splits too.")
    rules: bool = setting(True, "Use the blend, if the run has one.")
    weights: bool = setting(True, "Predict each triple's weight.")
    share: float | None = setting(
        None, "The share of true triples that probabilities assume.", gt=0, lt=1
    )
