"""The options of prediction."""

from pydantic import Field

from dglwa.settings import Settings


class PredictOptions(Settings):
    top: int = Field(10, ge=1, description="How many answers.")
    candidates: list[str] | None = Field(
        None, min_length=1, description="Offer only these entities."
    )
    include_known: bool = Field(
        False, description="Offer triples of the train, valid and test splits too."
    )
    rules: bool = Field(True, description="Use the blend, if the run has one.")
    weights: bool = Field(True, description="Predict each triple's weight.")
    share: float | None = Field(
        None, gt=0, lt=1, description="The share of true triples that probabilities assume."
    )
