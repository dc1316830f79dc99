"""Evaluators for any predictor: link prediction, classification and weights."""

from typing import TYPE_CHECKING

from dglwa.lazy import exports

if TYPE_CHECKING:
    from dglwa.evaluation.classification_evaluator import (
        ClassificationEvaluator as ClassificationEvaluator,
    )
    from dglwa.evaluation.link_evaluator import LinkEvaluator as LinkEvaluator
    from dglwa.evaluation.weight_evaluator import WeightEvaluator as WeightEvaluator

__all__, __getattr__ = exports(
    __name__,
    {
        "ClassificationEvaluator": "classification_evaluator",
        "LinkEvaluator": "link_evaluator",
        "WeightEvaluator": "weight_evaluator",
    },
)
