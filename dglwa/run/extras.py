"""Fits what follows training: the blend, the reranker, probabilities and weights."""

import numpy as np

from dglwa.arrays import under
from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.evaluation.ranking import Ranks
from dglwa.prediction.blend import fit_blend
from dglwa.prediction.calibration import fit_curve
from dglwa.prediction.features.context import principal_axes
from dglwa.prediction.weight_regressor import WeightRegressor
from dglwa.progress import counted, log
from dglwa.rules.counting import TooMuchWork
from dglwa.rules.mining import find_rules
from dglwa.run import tasks
from dglwa.storage.state import Trained

# Mining that nobody asked for gets a smaller allowance than mining that somebody did.
_UNASKED_STEPS = 3e9
_UNASKED_TRIPLES = 10_000_000

Ranked = dict[str, tuple[LinkPrediction, Ranks]]  # the held-out splits that hold triples


def fit_extras(run: Trained, ranked: Ranked) -> None:
    """Nothing is fitted on the test split."""
    config, judged = run.config, []
    _blend(run, ranked)
    if config.calibrate and "valid" in ranked:
        for side, (scores, lift) in tasks.answer_scores(run, "valid", config.evaluation.k).items():
            for kind, values in {"plain": scores, "blend": scores + lift}.items():
                run.arrays[f"curve.{kind}.{side}"] = fit_curve(values[:, 0], values[:, 1:].ravel())
    if calibrated := run.curves(rules=False):
        judged += ["tc", "calibration"]
    if config.estimate_weights and run.has_weights:
        log.info("Fitting the weight regressor.")
        regressor = WeightRegressor.fit(run.model, run.scaled_rows, run.flat.valid, config.seed)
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
    (valid, plain), blended = ranked["valid"], {}
    if run.config.blend and run.rules:
        log.info("Blending %s with the embedding.", counted(len(run.rules), "rule"))
        fitted = fit_blend(run.model, run.index, run.rules, valid, plain)
        run.arrays["strength"], blended["valid"] = fitted
    if run.config.rerank and (ranks := _rerank(run, valid, blended.get("valid", plain))):
        blended["valid"] = ranks
    if blended and "test" in ranked:
        task, plain = ranked["test"]
        blended["test"] = task.ranks(run.model, run.blend) if run.blend else plain
    for split, ranks in blended.items():
        run.facts["metrics"][split]["blend"] = ranked[split][0].report(ranks)


def _rerank(run: Trained, valid: LinkPrediction, before: Ranks) -> Ranks | None:
    """The validation ranks under a new reranker, if one is kept."""
    log.info("Fitting the reranker.")
    reranker, seed = run.reranker(), run.config.seed
    reranker.describer.arrays = principal_axes(run.model, np.random.default_rng(seed))
    if not reranker.fit(valid.triples, seed):
        _notify(run, "This run has no reranker: it needs more validation triples.")
        return None
    after = valid.ranks(run.model, reranker)
    old, new = (valid.both(ranks.filtered) for ranks in (before, after))
    if any(new[name] < old[name] for name in ("mrr", "wa_mrr")):
        _notify(run, "This run has no reranker: validation was better without it.")
        return None
    run.arrays |= under("reranker", reranker.describer.arrays)
    for half, trees in enumerate(reranker.halves):
        run.arrays |= under(f"reranker.{half}", trees)
    return after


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
        run.arrays["rules"] = find_rules(run.index, options).to_array()
    except TooMuchWork as refusal:
        _notify(run, f"This run has no rules. {refusal}")
