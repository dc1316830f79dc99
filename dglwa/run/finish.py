"""After training: ranks the held-out splits, fits the pipeline, judges it and saves the run."""

import time

import numpy as np
import torch
from torch import nn

from dglwa.arrays import Arrays
from dglwa.config.memory import memory_limit
from dglwa.evaluation.link_evaluator import link_task
from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.evaluation.ranking import Ranks
from dglwa.graph.leakage import newcomers
from dglwa.nn.link_model import LinkModel
from dglwa.prediction.pipeline import Pipeline
from dglwa.prediction.sources.paths import PathEvidence
from dglwa.prediction.verdict import judge_on_test, judge_on_validation
from dglwa.progress import log
from dglwa.run import refit, tasks
from dglwa.run.run import Run
from dglwa.storage.checkpoint import as_arrays
from dglwa.storage.folder import RunFolder
from dglwa.storage.start import Start
from dglwa.storage.state import Record, context_of, with_vectors
from dglwa.training.parts import build_loss, build_weighting
from dglwa.training.sharded_ranking import ranks_of
from dglwa.training.trainer import Trainer

Ranked = dict[str, tuple[LinkPrediction, Ranks]]  # by the model alone, for each held-out split


def finish(
    start: Start,
    trainer: Trainer,
    record: Record,
    folder: RunFolder | None,
    encoder: nn.Module | None,
) -> Run | None:
    """Of several ranks only the first gets the run, and only if the whole table fits there."""
    link_tasks = _link_tasks(start)
    ranked = {split: (task, ranks_of(trainer, task)) for split, task in link_tasks.items()}
    record.metrics = {split: task.report(ranks) for split, (task, ranks) in ranked.items()}
    parameters = as_arrays(trainer.parameters())
    if folder is None or trainer.group.size == 1:
        model = trainer.model()
    elif _gather(parameters, trainer, record, folder):
        vectors = torch.from_numpy(parameters["entities"]).to(trainer.device)
        model = LinkModel(trainer.schema, trainer.scorer, vectors)
    else:
        return None

    if start.flat.arriving:  # the held-out entities get vectors as `predict --add` gives them
        is_new = newcomers(start.flat)
        vectors = refit.with_newcomers(start, start.graph_with(), parameters, is_new, encoder)
        model = with_vectors(model, model.schema, vectors.to(trainer.device))
        parameters |= {} if start.config.encoder else {"entities": vectors.numpy()}
        ranked = {split: (task, task.ranks(model)) for split, task in link_tasks.items()}
    run = Run(start, parameters, Pipeline(context_of(start, model.eval())), record)
    _fit_and_judge(run, ranked)
    if start.config.refit and start.own_splits:
        served = refit.with_held_out_facts(start, parameters, record.best_epoch, encoder)
        parameters |= {} if served is None else {"served": served.cpu().numpy()}
    if folder:
        run.write(folder)
    return run


def train_and_finish_paths(start: Start, notices: list[str], folder: RunFolder | None) -> Run:
    """A run whose model is the path network. It has no checkpoints, and no vectors to refit."""
    config, began = start.config, time.monotonic()
    context = context_of(start, None)
    weight = context.origin.train.weight if start.rule_weight is None else start.rule_weight
    weighting, network = build_weighting(build_loss(config), config, weight), PathEvidence(context)
    losses = network.learn(weighting, weight, learning_rate=config.learning_rate)
    epochs = np.array_split(losses, min(config.epochs, len(losses)))
    history = [{"epoch": i, "loss": float(x.mean())} for i, x in enumerate(epochs, 1)]
    record = Record(history, len(history), time.monotonic() - began, notices)
    run = Run(start, {}, Pipeline(context, network), record)
    ranked = {split: (task, task.ranks(run.model)) for split, task in _link_tasks(start).items()}
    _fit_and_judge(run, ranked)
    if folder:
        run.write(folder)
    return run


def _link_tasks(start: Start) -> dict[str, LinkPrediction]:
    splits = {split: start.held_out.triples(split) for split in ("valid", "test")}
    options = start.config.evaluation
    return {split: link_task(start.held_out, x, options) for split, x in splits.items() if len(x)}


def _gather(parameters: Arrays, trainer: Trainer, record: Record, folder: RunFolder) -> bool:
    """Each rank saves its rows. Returns whether this one now has them all, in `parameters`."""
    group = trainer.group
    folder.write("model", parameters, vars(record) | {"scorer": None}, group)
    if group.rank > 0:
        return False
    if 4 * group.size * parameters["entities"].nbytes > memory_limit():
        log.warning(
            "The entity table is too large for one machine, so the run has no other sources, "
            "probabilities or weights."
        )
        served = {split: found | {"blend": found} for split, found in record.metrics.items()}
        record.metrics = served
        folder.write_json("metrics.json", served)
        return False
    parameters.update(folder.read("model")[0])
    return True


def _fit_and_judge(run: Run, ranked: Ranked) -> None:
    config, pipeline, metrics = run.config, run.pipeline, run.record.metrics
    pipeline.fit_answers(config, run.start.held_out.triples("valid"))
    if config.estimate_weights:
        pipeline.fit_regressor()
    run.record.notices += pipeline.notices
    for split, (task, ranks) in ranked.items():
        metrics[split] = task.report(ranks)
    if "valid" in ranked:
        metrics["valid"] |= judge_on_validation(pipeline, *ranked["valid"])
    if "test" in ranked:
        _judge_on_test(run, *ranked["test"])
    pipeline.forget()


def _judge_on_test(run: Run, task: LinkPrediction, alone: Ranks) -> None:
    pipeline, options, metrics = run.pipeline, run.config.evaluation, run.record.metrics["test"]
    run.test_ranks = alone.filtered.astype(np.float32)
    if 2 * metrics["clean"]["triples"] < metrics["triples"]:
        run.record.notices.append(
            "Train holds most test triples, directly or reversed, so only the clean figures say "
            "how well new facts are found."
        )
        log.info(run.record.notices[-1])
    served, population = judge_on_test(pipeline, task, alone)
    metrics |= served
    if pipeline.calibrator:
        metrics |= tasks.classification(run, "test", options)
        metrics |= tasks.reliability(run, "test", options, population)
    if pipeline.regressor and (pipeline.calibrator or not options.with_false):
        metrics |= tasks.weight_prediction(run, "test", options)
