"""The evaluation tasks of a trained run."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from dglwa.arrays import inside
from dglwa.errors import InputError
from dglwa.evaluation.classification import Scored, by_relation, classify
from dglwa.evaluation.metrics import ndcg, weight_metrics
from dglwa.evaluation.options import EvaluationOptions
from dglwa.evaluation.ranking import rank
from dglwa.graph.triples import SPLITS, Triples
from dglwa.nn.losses.base import LOSSES
from dglwa.prediction.calibration import probability, reliability
from dglwa.sampling.negative_graph import QueryGraph, corrupt, corrupted
from dglwa.storage.state import Trained, link_task

_MOST_PAIRS = 4_000_000  # for calibration, which a sample serves as well


def link_prediction(run: Trained, split: str, options: EvaluationOptions) -> dict[str, Any]:
    task = link_task(run.flat, run.scaling, run.split(split), options)
    report = task.report(task.ranks(run.model))
    if "strength" in run.arrays or run.blend:
        report["blend"] = task.report(task.ranks(run.model, run.blend))
    return report


def _seed(run: Trained, split: str) -> int:
    return 3 * run.config.seed + SPLITS.index(split)


def _triple_scores(run: Trained, triples: Triples) -> np.ndarray:
    """A model with reciprocal relations has two opinions of a triple, and both count."""
    anchor, directed, answer = triples.queries(run.flat.schema)
    count = len(anchor) if run.config.reciprocal else len(triples)
    return (
        run.scores(anchor[:count], directed[:count], answer[:count, None], rules=False)
        .reshape(1 + run.config.reciprocal, -1)
        .mean(0)
    )


def classification(
    run: Trained,
    split: str,
    options: EvaluationOptions,
    negatives: dict[str, Triples] | None = None,
) -> dict[str, Any]:
    """`negatives` holds the user's own false triples, by split."""

    def scored(name: str) -> dict[int, Scored]:
        true, false = run.split(name), (negatives or {}).get(name)
        if false is None:
            false = corrupted(
                run.flat.schema, true, run.flat.everything(), options.k, _seed(run, name)
            )
            false = Triples.join([false, run.flat.non_links.get(name, false[:0])])
        g = options.g(run.scaling(true).astype(float))
        return by_relation(
            _triple_scores(run, true), g, true.relation, _triple_scores(run, false), false.relation
        )

    valid = scored("valid")
    return {
        "tc": classify(
            valid,
            valid if split == "valid" else scored(split),
            run.flat.schema.relations,
            options.per_relation,
        )
    }


def weight_prediction(run: Trained, split: str, options: EvaluationOptions) -> dict[str, Any]:
    true = asked = run.split(split)
    target = run.scaling(true)
    if options.with_false:
        false = corrupted(
            run.flat.schema, true, run.flat.everything(), 1, _seed(run, split)
        ).sample(len(true), run.config.seed)
        asked, target = (
            Triples.join([true, replace(false, weight=0 * false.weight)]),
            np.append(target, 0 * false.weight),
        )
    estimate = run.estimated_weights(asked)
    report: dict[str, Any] = {}
    if estimate is not None:
        if (
            options.with_false
        ):  # half are false, so the expected weight is P(true) times the weight if true
            curve, scores = (
                _curves(run)[0],
                run.scores(asked.head, asked.relation, asked.tail[:, None], rules=True),
            )
            estimate = estimate * probability(curve, scores[:, 0], 0.5)
        report |= weight_metrics(estimate, target, options.strong)
        restored = run.scaling.restore(estimate, asked.relation)
        on_file = weight_metrics(restored, asked.weight, options.strong)
        report["file_scale"] = {name: on_file[name] for name in ("mse", "mae")}
    if LOSSES[run.config.loss].fits_weights:
        loss: Any = LOSSES[run.config.loss](run.config)
        loss.load_state_dict(
            {name: torch.from_numpy(x) for name, x in inside("loss", run.arrays).items()}
        )
        own = loss.estimate(torch.from_numpy(_triple_scores(run, asked))).detach().numpy()
        report["objective"] = weight_metrics(own, target, options.strong)
    if not report:
        raise InputError("This run was trained with estimate_weights = false.")
    return {"weight": report}


def tail_prediction(run: Trained, split: str, options: EvaluationOptions) -> dict[str, Any]:
    schema, asked = run.flat.schema, run.split(split)
    known = run.flat.everything()
    known, _ = known[
        np.isin(schema.key(known.head, known.relation), schema.key(asked.head, asked.relation))
    ].merged(schema)
    query = np.unique(schema.key(known.head, known.relation), return_inverse=True)[1]
    ranks, weight = (
        rank(run.model, QueryGraph(schema, known.head, known.relation), known.tail, None).raw,
        run.scaling(known).astype(float),
    )
    if not weight.any():
        raise InputError("nDCG divides by the ideal gain, and every weight here is 0.")
    gains = {"linear": weight, "exponential": np.expm1(np.log(2) * weight)}
    return {
        "ndcg": {name: float(np.nanmean(ndcg(query, ranks, gain))) for name, gain in gains.items()}
        | {"queries": int(query.max()) + 1}
    }


def answer_scores(run: Trained, split: str, k: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """By side: (queries, 1 + k) scores, the true answer first; and the blend's lift to each."""
    triples = run.split(split).sample(_MOST_PAIRS // (2 * k), run.config.seed)
    rows, false = corrupt(run.flat.schema, triples, run.flat.everything(), k, _seed(run, split))
    anchor, directed, answer = (column[rows] for column in triples.queries(run.flat.schema))
    answers, is_tail = np.column_stack([answer, false]), rows < len(triples)
    scores, lift = (
        run.scores(anchor, directed, answers, rules=False),
        run.lift(anchor, directed, answers),
    )
    # A side with no false answers at all borrows the other's.
    sides = {
        "tail": is_tail if is_tail.any() else ~is_tail,
        "head": is_tail if is_tail.all() else ~is_tail,
    }
    return {side: (scores[own], lift[own]) for side, own in sides.items() if own.any()}


def _curves(run: Trained) -> list[np.ndarray]:
    if (curves := run.curves(rules=True)) is None:
        raise InputError(
            "This run has no probabilities: they need validation triples, and calibrate = true."
        )
    return curves


def calibration(run: Trained, split: str, options: EvaluationOptions) -> dict[str, Any]:
    curves, sides = _curves(run), answer_scores(run, split, options.k).values()

    def judged(share: float) -> dict[str, Any]:
        stated = np.concatenate(
            [
                probability(c, scores + lift, share)
                for c, (scores, lift) in zip(curves, sides, strict=True)
            ]
        )
        return reliability(stated[:, 0], stated[:, 1:].ravel(), share)

    return {"calibration": judged(options.share) | {"balanced": judged(0.5)}} if sides else {}


TASKS: dict[str, Callable[..., dict[str, Any]]] = {
    "lp": link_prediction,
    "tc": classification,
    "weight": weight_prediction,
    "ndcg": tail_prediction,
    "calibration": calibration,
}
