"""After training: blends in the rules, calibrates, fits the weight regressor, and evaluates."""

from typing import Any

import numpy as np
import torch

from dglwa.evaluation.blend import fit_blend
from dglwa.evaluation.calibration import fit_curve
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


def _fit_the_rest(run: Trained, ranked: dict[str, tuple[LinkPrediction, Ranks]]) -> None:
    """`ranked` has the held-out splits that hold triples. Nothing is fitted on the test split."""
    config, metrics = run.config, run.facts["metrics"]
    if config.blend:
        _mine(run)
    if config.blend and run.rules and "valid" in ranked:
        log.info("Blending %s rules with the embedding.", f"{len(run.rules):,}")
        run.arrays["strength"], blended = fit_blend(
            run.model, run.index, run.rules, *ranked["valid"]
        )
        for split, (task, plain) in ranked.items():
            ranks = (
                blended
                if split == "valid"
                else task.ranks(run.model, run.blend)
                if run.blend
                else plain
            )
            metrics[split]["blend"] = task.report(ranks)
    more: list[Any] = []
    if config.calibrate and "valid" in ranked:
        for side, (scores, lift) in tasks.answer_scores(run, "valid", config.evaluation.k).items():
            for kind, values in {"plain": scores, "blend": scores + lift}.items():
                run.arrays[f"curve.{kind}.{side}"] = fit_curve(values[:, 0], values[:, 1:].ravel())
        if run.curves(rules=False) and "test" in ranked:
            more += [tasks.classification, tasks.calibration]
    if config.estimate_weights and run.scaling.low < run.scaling.high:
        log.info("Fitting the weight regressor.")
        run.arrays |= under(
            "regressor", WeightRegressor.fit(run.model, run.scaled_rows, config.seed).arrays
        )
        more += [tasks.weight_prediction] * (
            "test" in ranked and (bool(more) or not config.evaluation.with_false)
        )
    for task in more:
        metrics["test"] |= task(run, "test", config.evaluation)


def _mine(run: Trained) -> None:
    if run.rules is not None:
        return
    options = run.config.rules
    unasked = options.max_steps == type(options)().max_steps and not options.file
    try:
        if unasked and len(run.flat.train) > _UNASKED_TRIPLES:
            raise TooMuchWork(
                f"The graph has over {_UNASKED_TRIPLES:,} triples. Raise rules.max_steps to mine "
                "it."
            )
        options = options.model_copy(update={"max_steps": _UNASKED_STEPS}) if unasked else options
        run.arrays["rules"] = rules_as_array(find_rules(run.index, options))
    except TooMuchWork as refusal:
        run.facts["notices"].append(f"This run has no rules. {refusal}")
        log.warning(run.facts["notices"][-1])
