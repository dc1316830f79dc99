"""After training: ranks the held-out splits, fits the pipeline, judges it and saves the run."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from dglwa._kernels.switch import kernels_enabled, use_kernels
from dglwa.arrays import Arrays, checksum
from dglwa.config.memory import memory_limit
from dglwa.evaluation.link_evaluator import link_task
from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.evaluation.ranking import Ranks
from dglwa.graph.leakage import newcomers
from dglwa.nn.link_model import LinkModel
from dglwa.prediction.pipeline import Pipeline
from dglwa.prediction.probe import Probe
from dglwa.prediction.sources.base import Useless
from dglwa.prediction.sources.paths import PathEvidence
from dglwa.prediction.verdict import judge_on_test, judge_on_validation, worth_of_weights
from dglwa.progress import log
from dglwa.run import refit, tasks
from dglwa.run.run import Run
from dglwa.storage.checkpoint import as_arrays
from dglwa.storage.folder import RunFolder
from dglwa.storage.stages import Result, Stages
from dglwa.storage.start import Start
from dglwa.storage.state import Record, context_of, with_vectors
from dglwa.training.group import SINGLE_PROCESS, Group
from dglwa.training.parts import build_loss, build_weighting, resolve_device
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
    config, group, parameters = start.config, trainer.group, as_arrays(trainer.parameters())
    trained = int(group.sum(np.array([checksum(parameters) if folder else 0], float))[0])
    stages, link_tasks = _stages(start, folder, group, trained), _link_tasks(start)

    def rank() -> Result:
        return {split: np.stack(ranks_of(trainer, task)) for split, task in link_tasks.items()}, {}

    ranks = stages.once("ranks", rank)[0]
    ranked = {split: (task, Ranks(*ranks[split])) for split, task in link_tasks.items()}
    record.metrics = _reports(ranked)
    is_too_large = group.any(4 * group.size * parameters["entities"].nbytes > memory_limit())[0]
    is_too_large &= group.size > 1
    sources = {}
    if "paths" in config.combined and "valid" in ranked and not is_too_large:
        sources["paths"] = _train_paths(start, stages, record.metrics["valid"]["both"]["mrr"])
    if folder is None or group.size == 1:
        model = trainer.model()
    elif _gather(parameters, trainer, record, folder, is_too_large):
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
        record.metrics = _reports(ranked)
    run = Run(start, parameters, Pipeline(context_of(start, model.eval(), trainer.device)), record)
    stages = replace(stages, group=SINGLE_PROCESS)
    _fit_and_judge(run, ranked, stages, sources)

    if config.refit and start.own_splits:
        model.packed = {}  # training needs the room
        served = refit.with_held_out_facts(start, parameters, record.best_epoch, encoder)
        parameters |= {} if served is None else {"served": served.cpu().numpy()}
    return _saved(run, stages)


def _reports(ranked: Ranked) -> dict[str, Any]:
    return {split: task.report(ranks) for split, (task, ranks) in ranked.items()}


def _stages(start: Start, folder: RunFolder | None, group: Group, trained: int = 0) -> Stages:
    settings = start.config.model_dump_json(exclude={"device", "checkpoint_seconds"})
    basis = f"{trained} {group.size} {checksum({}, settings)}"
    return Stages(folder, basis, start.config.checkpoint_seconds, group)


def _saved(run: Run, stages: Stages) -> Run:
    if stages.folder:
        run.write(stages.folder)
    stages.clear()
    return run


def _train_paths(start: Start, stages: Stages, rival: float) -> Arrays:
    """As a source, on every rank. It is given up if it lies far behind the `rival` MRR."""

    def train() -> Result:
        context = context_of(start, None, resolve_device(start.config.device))
        network, probe = PathEvidence(context), Probe(context)
        probe.best = rival
        try:
            network.fit(probe, stages.group, stages.steps_of)
        except Useless:
            return {}, {}
        return network.state(), {}

    return stages.once("path_network", train)[0]


def train_and_finish_paths(
    start: Start, notices: list[str], folder: RunFolder | None, group: Group
) -> Run | None:
    """A run whose model is the path network. It has no vectors to refit."""
    config, stages = start.config, _stages(start, folder, group)
    context = context_of(start, None, resolve_device(config.device))
    network = PathEvidence(context)

    def train() -> Result:
        began = time.monotonic()
        weighting = build_weighting(build_loss(config), config, context.origin.links.weight)
        with use_kernels(config.fused and kernels_enabled()):
            trainer = network.trainer(weighting, group, config.learning_rate)
            for _ in stages.steps_of(trainer):
                pass
        return network.state(), {"losses": trainer.losses, "seconds": time.monotonic() - began}

    state, training = stages.once("path_network", train)
    if group.rank > 0:
        return None
    network.load_state(state)
    epochs = np.array_split(training["losses"], min(config.epochs, len(training["losses"])))
    history = [{"epoch": i, "loss": float(x.mean())} for i, x in enumerate(epochs, 1)]
    record = Record(history, len(history), training["seconds"], notices)
    run, stages = (
        Run(start, {}, Pipeline(context, network), record),
        replace(stages, group=SINGLE_PROCESS),
    )
    ranked = {split: (task, task.ranks(run.model)) for split, task in _link_tasks(start).items()}
    record.metrics = _reports(ranked)
    _fit_and_judge(run, ranked, stages, {})
    return _saved(run, stages)


def _link_tasks(start: Start) -> dict[str, LinkPrediction]:
    splits = {split: start.held_out.triples(split) for split in ("valid", "test")}
    options = start.config.evaluation
    return {split: link_task(start.held_out, x, options) for split, x in splits.items() if len(x)}


def _gather(
    parameters: Arrays, trainer: Trainer, record: Record, folder: RunFolder, is_too_large: bool
) -> bool:
    """Each rank saves its rows. Returns whether this one now has them all, in `parameters`."""
    group = trainer.group
    folder.write("model", parameters, vars(record) | {"scorer": None}, group)
    if group.rank > 0:
        return False
    if is_too_large:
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


def _fit_and_judge(run: Run, ranked: Ranked, stages: Stages, sources: dict[str, Arrays]) -> None:
    config, record, valid = run.config, run.record, run.start.held_out.triples("valid")

    def fit_stage(name: str, work: Callable[[Pipeline], None]) -> None:
        def fitted() -> Result:
            work(run.fitted)
            return run.fitted.state() | run.start.rule_state(), {"notices": run.fitted.notices}

        stages.once(name, fitted, restore)

    def restore(arrays: Arrays, header: dict[str, Any]) -> None:
        run.start.load_rule_state(arrays)
        run.fitted.context.rule_base.rules = run.start.rule_base.rules
        run.fitted = Pipeline.from_state(arrays, run.fitted.context)
        run.fitted.notices = header["notices"]

    def judge() -> Result:
        record.notices += run.fitted.notices
        if "valid" in ranked:
            record.metrics["valid"] |= judge_on_validation(run.fitted, *ranked["valid"])
            record.metrics["valid"] |= worth_of_weights(run.fitted, ranked["valid"][0])
        if "test" in ranked:
            _judge_on_test(run, *ranked["test"])
        run.fitted.forget()
        return {}, {"metrics": record.metrics, "notices": record.notices}

    fit_stage("combiner", lambda pipeline: pipeline.fit_answers(config, valid, sources))
    if config.estimate_weights:
        fit_stage("weights", lambda pipeline: pipeline.fit_regressor(valid))
    vars(record).update(stages.once("figures", judge)[1])
    if "test" in ranked:
        run.test_ranks = ranked["test"][1].filtered.astype(np.float32)


def _judge_on_test(run: Run, task: LinkPrediction, alone: Ranks) -> None:
    pipeline, options, metrics = run.pipeline, run.config.evaluation, run.record.metrics["test"]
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
