"""The evaluation tasks of a trained run. Each gives an evaluator one of the run's predictors."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch

from dglwa.arrays import inside
from dglwa.errors import InputError
from dglwa.evaluation.classification_evaluator import ClassificationEvaluator
from dglwa.evaluation.link_evaluator import LinkEvaluator
from dglwa.evaluation.options import EvaluationOptions
from dglwa.evaluation.tail_prediction import tail_ndcg
from dglwa.evaluation.weight_evaluator import WeightEvaluator
from dglwa.graph.triples import Triples
from dglwa.nn.losses.base import LOSSES
from dglwa.nn.losses.ukge import LogisticLoss
from dglwa.nn.predictor import TriplePredictor
from dglwa.prediction.calibration import Calibrator, score_with_false_answers
from dglwa.storage.state import RunState, restore
from dglwa.training.parts import build_loss

Metrics = dict[str, Any]


def link_prediction(run: RunState, split: str, options: EvaluationOptions) -> Metrics:
    evaluator = LinkEvaluator(run.start.held_out, split, **dict(options))
    metrics = evaluator(run.model).metrics
    if run.pipeline.combines:
        metrics["blend"] = evaluator(run.pipeline.predictor).metrics
    return metrics


def classification(
    run: RunState, split: str, options: EvaluationOptions, **negatives: Any
) -> Metrics:
    evaluator = ClassificationEvaluator(
        run.start.held_out, split, seed=run.config.seed, **negatives, **dict(options)
    )
    return {"tc": evaluator(run.model).metrics}


def weight_prediction(run: RunState, split: str, options: EvaluationOptions) -> Metrics:
    pipeline, schema, metrics = run.pipeline, run.flat.schema, {}
    evaluator = WeightEvaluator(run.start.held_out, split, run.config.seed, **dict(options))

    def expected(triples: Triples) -> Any:
        """Half are false, so that is P(true) times the weight if true."""
        weight = pipeline.weight_predictor.score_triples(triples)
        scores = pipeline.predictor.score_triples(triples)
        return weight * _calibrator(run).probability(scores, asks_head=False, share=0.5)

    def by_loss(triples: Triples) -> np.ndarray:
        loss = cast(LogisticLoss, restore(build_loss(run.config), inside("loss", run.parameters)))
        return loss.estimate(torch.from_numpy(run.model.score_triples(triples))).detach().numpy()

    fits_weights = LOSSES[run.config.loss].fits_weights
    if pipeline.regressor or not (fits_weights and pipeline.has_weights):
        predictor = (
            TriplePredictor(schema, expected) if options.with_false else pipeline.weight_predictor
        )
        metrics = evaluator(predictor).metrics
    if fits_weights:
        metrics["objective"] = evaluator(TriplePredictor(schema, by_loss)).metrics
    return {"weight": metrics}


def tail_prediction(run: RunState, split: str, options: EvaluationOptions) -> Metrics:
    return {"ndcg": tail_ndcg(run.start.held_out, split, run.model)}


def calibration(run: RunState, split: str, options: EvaluationOptions) -> Metrics:
    calibrator, triples = _calibrator(run), run.start.held_out.required(split)
    _, scored = score_with_false_answers(
        run.pipeline.predictor, run.flat, triples, split, options.k, run.config.seed
    )
    if not scored:
        return {}
    balanced = {"balanced": calibrator.reliability(scored, 0.5)}
    return {"calibration": calibrator.reliability(scored, options.share) | balanced}


def _calibrator(run: RunState) -> Calibrator:
    if run.pipeline.calibrator is None:
        raise InputError(
            "This run has no probabilities: they need validation triples, and calibrate = true."
        )
    return run.pipeline.calibrator


TASKS: dict[str, Callable[..., Metrics]] = {
    "lp": link_prediction,
    "tc": classification,
    "weight": weight_prediction,
    "ndcg": tail_prediction,
    "calibration": calibration,
}
