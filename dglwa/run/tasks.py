"""The evaluation tasks of a trained run. Each gives an evaluator one of the run's predictors."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch

from dglwa.arrays import inside
from dglwa.errors import InputError
from dglwa.evaluation.classification_evaluator import ClassificationEvaluator
from dglwa.evaluation.link_evaluator import link_task
from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.evaluation.metrics import interval_metrics
from dglwa.evaluation.options import EvaluationOptions
from dglwa.evaluation.tail_prediction import tail_ndcg
from dglwa.evaluation.weight_evaluator import WeightEvaluator
from dglwa.graph.triples import Triples
from dglwa.nn.losses.base import LOSSES
from dglwa.nn.losses.ukge import LogisticLoss
from dglwa.nn.predictor import TriplePredictor
from dglwa.prediction.calibration import Calibrator, Lack
from dglwa.prediction.population import Population
from dglwa.prediction.verdict import judge_on_test, judge_on_validation, worth_of_weights
from dglwa.storage.state import RunState, restore
from dglwa.training.parts import build_loss

Metrics = dict[str, Any]


def link_prediction(run: RunState, split: str, options: EvaluationOptions) -> Metrics:
    task, pipeline = _task(run, split, options), run.pipeline
    alone = task.ranks(run.model)
    if split == "test":
        served = judge_on_test(pipeline, task, alone)[0]
    else:
        served = judge_on_validation(pipeline, task, alone)
        served |= worth_of_weights(pipeline, task) if split == "valid" else {}
    pipeline.forget()
    return task.report(alone) | served


def _task(run: RunState, split: str, options: EvaluationOptions) -> LinkPrediction:
    return link_task(run.start.held_out, run.start.held_out.required(split), options)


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
        predictor = pipeline.cross_validated if split == "valid" else pipeline.predictor
        scores = predictor.score_triples(triples)
        return weight * _calibrator(run).probability(scores, Lack(), share=0.5)

    def by_loss(triples: Triples) -> np.ndarray:
        loss = cast(LogisticLoss, restore(build_loss(run.config), inside("loss", run.parameters)))
        return loss.estimate(torch.from_numpy(run.model.score_triples(triples))).detach().numpy()

    fits_weights = LOSSES[run.config.loss].fits_weights and "entities" in run.parameters
    if pipeline.regressor or not (fits_weights and pipeline.has_weights):
        predictor = (
            TriplePredictor(schema, expected) if options.with_false else pipeline.weight_predictor
        )
        metrics = evaluator(predictor).metrics
    if pipeline.regressor and pipeline.regressor.intervals:
        facts = run.start.held_out.required(split)
        metrics |= interval_metrics(*pipeline.regressor.estimate(facts), run.start.scaling(facts))
    if fits_weights:
        metrics["objective"] = evaluator(TriplePredictor(schema, by_loss)).metrics
    return {"weight": metrics}


def tail_prediction(run: RunState, split: str, options: EvaluationOptions) -> Metrics:
    return {"ndcg": tail_ndcg(run.start.held_out, split, run.model)}


def relation_prediction(run: RunState, split: str, options: EvaluationOptions) -> Metrics:
    triples, facts = run.start.held_out.required(split), run.flat.everything()
    return {"relation": run.relation_ranker.judge(run.fitted.pair_evidence, triples, facts)}


def calibration(run: RunState, split: str, options: EvaluationOptions) -> Metrics:
    _calibrator(run)
    if split == "train":
        raise InputError("Probabilities are of new triples, so they are judged on valid or test.")
    task, pipeline = _task(run, split, options), run.pipeline
    if split == "test":
        population = judge_on_test(pipeline, task, task.ranks(run.model))[1]
    else:
        population = pipeline.population(pipeline.cross_validated, task.triples)
    pipeline.forget()
    return reliability(run, split, options, population)


def reliability(
    run: RunState, split: str, options: EvaluationOptions, population: Population
) -> Metrics:
    """The graph lacks that split's facts, and for test those of validation are known."""
    calibrator = _calibrator(run)
    lack = Lack(len(run.start.held_out.triples(split)) / calibrator.facts, split == "test")
    if not population.is_true.any():
        return {}
    return {"calibration": calibrator.reliability(population, lack, options.share)}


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
    "relation": relation_prediction,
    "calibration": calibration,
}
