"""All the settings of a run."""

import json
from typing import Any, Literal

import yaml
from pydantic import Field

from dglwa.data.options import DataOptions
from dglwa.evaluation.options import EvaluationOptions
from dglwa.prediction.options import PipelineOptions
from dglwa.rules.options import RuleOptions
from dglwa.settings import dotted, setting
from dglwa.training.options import TrainingOptions

# When a run is resumed. They change no parameter that has been trained.
MAY_CHANGE = (
    "epochs",
    "patience",
    "device",
    "checkpoint_seconds",
    "blend",
    "sources",
    "rerank",
    "calibrate",
    "estimate_weights",
    "refit",
)


class Config(PipelineOptions, TrainingOptions):
    """The validated settings of a run, as `run.config` holds them and `fit` takes them.

    Parameters
    ----------
    settings
        Those of the configuration page. `Config.parse` takes them as a dict, and raises
        `InputError` with one plain message.

    Examples
    --------
    >>> config = dglwa.Config.parse({"dim": 10, "epochs": 1, "data": {"seed": 1}})
    >>> run = dglwa.fit(g, config=config)
    """

    weights: Literal["given", "rules", "product"] = setting(
        "given", "Train on the graph's own weights, on rule-supported ones, or on their product."
    )
    warm_start: str | None = setting(
        None, "A run whose vectors start off the labels that it shares with this graph."
    )
    data: DataOptions = Field(default_factory=DataOptions)
    rules: RuleOptions = Field(default_factory=RuleOptions)
    evaluation: EvaluationOptions = Field(default_factory=EvaluationOptions)

    def fixed(self) -> dict[str, Any]:
        """The settings that a run keeps for good, by dotted name, as JSON holds them."""
        settings = dotted(json.loads(self.model_dump_json(exclude=set(MAY_CHANGE))))
        del settings["evaluation.share"]  # nothing is fitted to it
        return settings

    @property
    def has_embedding(self) -> bool:
        return self.model != "paths"

    def to_yaml(self) -> str:
        return yaml.dump(
            self.model_dump(), None, yaml.CSafeDumper, sort_keys=False, allow_unicode=True
        )
