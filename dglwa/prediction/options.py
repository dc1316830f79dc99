"""The settings of all that is fitted after the model, and the options of a prediction."""

from typing import Literal

from pydantic import Field

from dglwa.settings import Settings, setting
from dglwa.training.options import PathOptions

# Cheap ones come first, so that a costly one can be judged against them.
QUICK_SOURCES = ["rules", "resource_allocation", "l3", "similar_anchors"]
QUICK_SOURCES += ["words", "node_features", "text"]
ALL_SOURCES = [*QUICK_SOURCES, "similar_answers", "ease", "paths"]


class PipelineOptions(Settings):
    effort: Literal["quick", "default", "best"] = setting(
        "default", "How much work to spend. It chooses the settings that you leave out."
    )
    blend: bool = setting(True, "After training, combine the model with the `sources`.")
    sources: list[str] = setting(ALL_SOURCES, "Evidence beside the embedding and popularity.")
    text: str | None = setting(
        None, "A sentence encoder for names and texts: a hub model or a folder."
    )
    rerank: bool = setting(False, "Fit the combiner even with `blend = false`, but without rules.")
    calibrate: bool = setting(True, "After training, fit probabilities and judge classification.")
    estimate_weights: bool = setting(True, "After training, fit the weight regressor.")
    refit: bool = setting(True, "Answer from the facts that the run itself held out, too.")
    paths: PathOptions = Field(default_factory=PathOptions)

    @property
    def combined(self) -> list[str]:
        """The sources that the combiner is to try. With none, there is no combiner."""
        names = [name for name in self.sources if self.blend or name != "rules"]
        return ["embedding", "popularity", *names] if self.blend or self.rerank else []


class PredictOptions(Settings):
    top: int = setting(10, "How many answers.", ge=1)
    candidates: list[str] | None = setting(None, "Offer only these entities.", min_length=1)
    include_known: bool = setting(False, "Offer triples of the train, valid and test splits too.")
    unlinked: bool = setting(False, "Offer only entities that have no link at all to the anchor.")
    rules: bool = setting(True, "Use every source that the run has, and not the model alone.")
    by: Literal["probability", "weight"] = setting(
        "probability", "`weight` orders the answers by probability times predicted weight."
    )
    weights: bool = setting(True, "Predict each triple's weight.")
    missing: float | None = setting(None, "How many facts the graph is taken to lack.", gt=0)
    share: float | None = setting(
        None, "The same, as the share of all candidate triples that is true.", gt=0, lt=1
    )
