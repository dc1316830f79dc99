"""After training: ranks the held-out splits, fits the pipeline, judges it and saves the run."""

import numpy as np
import torch

from dglwa.arrays import Arrays
from dglwa.config.memory import memory_limit
from dglwa.evaluation.link_evaluator import link_task
from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.evaluation.ranking import Ranks
from dglwa.nn.link_model import LinkModel
from dglwa.prediction.pipeline import Pipeline
from dglwa.progress import log
from dglwa.run import tasks
from dglwa.run.run import Run
from dglwa.storage.checkpoint import as_arrays
from dglwa.storage.folder import RunFolder
from dglwa.storage.start import Start
from dglwa.storage.state import Record, context_of
from dglwa.training.sharded_ranking import ranks_of
from dglwa.training.trainer import Trainer

Ranked = dict[str, tuple[LinkPrediction, Ranks]]  # by the model alone, for each held-out split


def finish(start: Start, trainer: Trainer, record: Record, folder: RunFolder | None) -> Run | None:
    """Of several ranks only the first gets the run, and only if the whole table fits there."""
    ranked: Ranked = {}
    for split in ("valid", "test"):
        if len(triples := start.held_out.triples(split)):
            task = link_task(start.held_out, triples, start.config.evaluation)
            ranked[split] = task, ranks_of(trainer, task)
            record.metrics[split] = task.report(ranked[split][1])
    parameters = as_arrays(trainer.parameters())
    if folder is None or trainer.group.size == 1:
        model = trainer.model()
    elif _gather(parameters, trainer, record, folder):
        vectors = torch.from_numpy(parameters["entities"]).to(trainer.device)
        model = LinkModel(trainer.schema, trainer.scorer, vectors)
    else:
        return None

    run = Run(start, parameters, Pipeline.empty(context_of(start, model.eval())), record)
    valid_ranks = _fit_pipeline(run, *ranked.get("valid", (None, None)))
    if run.pipeline.combines and valid_ranks:
        record.metrics["valid"]["blend"] = ranked["valid"][0].report(valid_ranks)
    if "test" in ranked:
        _judge_on_test(run, *ranked["test"])
    if folder:
        run.write(folder)
    return run


def _gather(parameters: Arrays, trainer: Trainer, record: Record, folder: RunFolder) -> bool:
    """Each rank saves its rows. Returns whether this one now has them all, in `parameters`."""
    group = trainer.group
    folder.write("model", parameters, vars(record) | {"scorer": None}, group)
    if group.rank > 0:
        return False
    if 4 * group.size * parameters["entities"].nbytes > memory_limit():
        log.warning(
            "The entity table is too large for one machine, so the run has no blend, reranker, "
            "probabilities or weights."
        )
        folder.write_json("metrics.json", record.metrics)
        return False
    parameters.update(folder.read("model")[0])
    return True


def _fit_pipeline(run: Run, valid: LinkPrediction | None, ranks: Ranks | None) -> Ranks | None:
    """Returns the validation ranks of what the run then serves."""
    config, pipeline = run.config, run.pipeline
    if config.blend:
        ranks = pipeline.fit_blend(config.sources, valid, ranks)
    if config.rerank and valid and ranks:
        ranks = pipeline.fit_reranker(valid, ranks)
    if config.calibrate and valid:
        pipeline.fit_calibrators(valid.triples, config.evaluation.k)
    if config.estimate_weights:
        pipeline.fit_regressor()
    run.record.notices += pipeline.notices
    return ranks


def _judge_on_test(run: Run, task: LinkPrediction, alone: Ranks) -> None:
    pipeline, options, metrics = run.pipeline, run.config.evaluation, run.record.metrics["test"]
    run.test_ranks = alone.filtered.astype(np.float32)
    if 2 * metrics["clean"]["triples"] < metrics["triples"]:
        run.record.notices.append(
            "Train holds most test triples, directly or reversed, so only the clean figures say "
            "how well new facts are found."
        )
        log.info(run.record.notices[-1])
    if pipeline.combines:
        served = pipeline.predictor
        metrics["blend"] = task.report(task.ranks(served) if served.bonus else alone)
    if pipeline.calibrator:
        metrics |= tasks.classification(run, "test", options) | tasks.calibration(
            run, "test", options
        )
    if pipeline.regressor and (pipeline.calibrator or not options.with_false):
        metrics |= tasks.weight_prediction(run, "test", options)
