"""After training: blends in the rules, calibrates, fits the weight regressor, and evaluates."""

from typing import Any

import numpy as np
import torch

from dglwa.evaluation.blend import fit_blend
from dglwa.evaluation.calibration import fit_curve
from dglwa.evaluation.describer import principal_axes
from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.evaluation.ranking import Ranks
from dglwa.evaluation.weight_regressor import WeightRegressor
from dglwa.nn.model import Model
from dglwa.progress import log
from dglwa.rules.counting import TooMuchWork
from dglwa.rules.mining import find_rules
from dglwa.run import tasks
from dglwa.run.checkpoint import as_arrays
from dglwa.run.checks import memory_limit
from dglwa.run.folder import RunFolder, under
from dglwa.run.prepare import Setup
from dglwa.run.run import Run
from dglwa.run.trained import Trained, evaluated, link_task, rules_as_array
from dglwa.training.learner import Learner
from dglwa.training.sharded_ranking import ranks_of

# Mining that nobody asked for gets a smaller allowance than mining that somebody did.
_UNASKED_STEPS = 3e9
_UNASKED_TRIPLES = 10_000_000

Ranked = dict[str, tuple[LinkPrediction, Ranks]]  # the held-out splits that hold triples


def conclude(
    setup: Setup, learner: Learner, facts: dict[str, Any], folder: RunFolder | None
) -> Run | None:
    """Evaluate and save. Of several ranks only the first gets the run, and only if it fits."""
    config, team, ranked = setup.config, learner.team, {}
    arrays = setup.arrays | as_arrays(learner.parameters())
    for split in ("valid", "test"):
        if len(triples := evaluated(setup.flat, config, split)):
            task = link_task(setup.flat, setup.scaling, triples, config.evaluation)
            ranked[split] = task, ranks_of(learner, task)
            facts["metrics"][split] = task.report(ranked[split][1])
    if "test" in ranked:
        arrays["ranks"] = ranked["test"][1].filtered.astype(np.float32)
    model = learner.model()
    if folder and team.size > 1:
        folder.write("model", arrays, facts, team)
        if team.rank > 0:
            return None
        if 4 * team.size * arrays["entities"].nbytes > memory_limit():
            log.warning(
                "The entity table is too large for one machine, so the run has no blend, "
                "probabilities or weights."
            )
            folder.write_json("metrics.json", facts["metrics"])
            return None
        arrays = folder.read("model")[0]
        model = Model(
            model.schema, model.scorer, torch.from_numpy(arrays["entities"]).to(learner.device)
        )
    if config.encoder:
        arrays["encoded"] = model.entities.cpu().numpy()
    run = Run(config, setup.flat, setup.scaling, model, arrays, facts)
    _fit_the_rest(run, ranked)
    if folder:
        run.write_results(folder)
    return run


def _fit_the_rest(run: Trained, ranked: Ranked) -> None:
    """Nothing is fitted on the test split."""
    config, judged = run.config, []
    _blend(run, ranked)
    if config.calibrate and "valid" in ranked:
        for side, (scores, lift) in tasks.answer_scores(run, "valid", config.evaluation.k).items():
            for kind, values in {"plain": scores, "blend": scores + lift}.items():
                run.arrays[f"curve.{kind}.{side}"] = fit_curve(values[:, 0], values[:, 1:].ravel())
    if calibrated := run.curves(rules=False):
        judged += ["tc", "calibration"]
    if config.estimate_weights and run.scaling.low < run.scaling.high:
        log.info("Fitting the weight regressor.")
        regressor = WeightRegressor.fit(run.model, run.scaled_rows, config.seed)
        run.arrays |= under("regressor", regressor.arrays)
        if calibrated or not config.evaluation.with_false:
            judged.append("weight")
    for name in judged if "test" in ranked else []:
        run.facts["metrics"]["test"] |= tasks.TASKS[name](run, "test", config.evaluation)


def _blend(run: Trained, ranked: Ranked) -> None:
    if run.config.blend and run.rules is None:
        _mine(run)
    if "valid" not in ranked:
        return
    blended = {}
    if run.config.blend and run.rules:
        log.info("Blending %s rules with the embedding.", f"{len(run.rules):,}")
        fitted = fit_blend(run.model, run.index, run.rules, *ranked["valid"])
        run.arrays["strength"], blended["valid"] = fitted
    if run.config.rerank and _fit_reranker(run):
        blended["valid"] = ranked["valid"][0].ranks(run.model, run.blend)
    if blended and "test" in ranked:
        task, plain = ranked["test"]
        blended["test"] = task.ranks(run.model, run.blend) if run.blend else plain
    for split, ranks in blended.items():
        run.facts["metrics"][split]["blend"] = ranked[split][0].report(ranks)


def _fit_reranker(run: Trained) -> bool:
    log.info("Fitting the reranker.")
    reranker, seed = run.reranker(), run.config.seed
    reranker.describer.arrays = principal_axes(run.model, np.random.default_rng(seed))
    if not reranker.fit(run.split("valid"), seed):
        _notify(run, "This run has no reranker: it needs more validation triples.")
        return False
    run.arrays |= under("reranker", reranker.describer.arrays)
    for half, trees in enumerate(reranker.halves):
        run.arrays |= under(f"reranker.{half}", trees)
    return True


def _notify(run: Trained, notice: str) -> None:
    run.facts["notices"].append(notice)
    log.warning(notice)


def _mine(run: Trained) -> None:
    options = run.config.rules
    try:
        if options.max_steps is None:
            if len(run.flat.train) > _UNASKED_TRIPLES:
                raise TooMuchWork(
                    f"The graph has over {_UNASKED_TRIPLES:,} triples. Set rules.max_steps to "
                    "mine it."
                )
            options = options.model_copy(update={"max_steps": _UNASKED_STEPS})
        run.arrays["rules"] = rules_as_array(find_rules(run.index, options))
    except TooMuchWork as refusal:
        _notify(run, f"This run has no rules. {refusal}")
