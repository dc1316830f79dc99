"""Judges what a pipeline serves on a held-out split, beside each of its sources alone."""

from dataclasses import replace
from typing import Any

import numpy as np

from dglwa._kernels.search import Lists, locate
from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.evaluation.list_ranking import ranks_in_lists
from dglwa.evaluation.ranking import Ranks
from dglwa.prediction.census import at_most, queries_of, query_keys
from dglwa.prediction.combiner.evidence import Evidence
from dglwa.prediction.pipeline import Pipeline
from dglwa.prediction.population import Population
from dglwa.prediction.sources.base import Source
from dglwa.prediction.sources.popularity import Popularity
from dglwa.progress import progress

_QUICK_TRIPLES = 1500

Metrics = dict[str, Any]


def judge_on_validation(pipeline: Pipeline, task: LinkPrediction, alone: Ranks) -> Metrics:
    """Each query is answered by the part of the combiner that was not fitted on it."""
    if pipeline.combiner is None:
        return {"blend": task.report(alone)}
    every = queries_of(pipeline.context, task.triples)
    # As fitting leaves them, to the last bit.
    pipeline.combiner.cross_validated.remember("held out", at_most(every, pipeline.most_queries))
    if pipeline.context.effort == "quick":
        task = task.sample(_QUICK_TRIPLES)
    return {"blend": task.report(task.ranks(pipeline.cross_validated))}


def worth_of_weights(pipeline: Pipeline, task: LinkPrediction) -> Metrics:
    """WaMRR as it is, and when every link has its relation's mean weight, with no refitting."""
    context = pipeline.context
    if not (pipeline.combiner and context.has_link_weights):
        return {}
    task = task.sample(_QUICK_TRIPLES // (3 if context.effort == "quick" else 1))
    blind = pipeline.moved(context.without_weights())
    real, even = (task.ranks(each.cross_validated).filtered for each in (pipeline, blind))
    lead = (1 / real - 1 / even).reshape(2, -1).mean(0) * task.g / task.g.mean()
    found = {"with": task.both(real)["wa_mrr"], "without": task.both(even)["wa_mrr"]}
    found["error"] = float(lead.std() / np.sqrt(len(lead)))
    sharpness = {name: getattr(x, "sharpness", None) for name, x in pipeline.sources.items()}
    found["sharpness"] = {name: x for name, x in sharpness.items() if x is not None}
    return {"worth_of_weights": found}


def judge_on_test(
    pipeline: Pipeline, task: LinkPrediction, alone: Ranks
) -> tuple[Metrics, Population]:
    """The figures of `blend` and `baselines`; and the scores of the whole graph's new triples."""
    if pipeline.combiner:
        pipeline.combiner.remember("sample", pipeline.sample)
    ranks = _ranks_of_sources(pipeline, task)
    if pipeline.context.model is not None:
        ranks["embedding"] = alone.filtered
    served = task.ranks(pipeline.combiner) if pipeline.combiner else alone
    valid = pipeline.context.flat.valid
    population = pipeline.population(pipeline.predictor, task.triples, known=valid)
    precision = {
        f"precision@{count}": population.share_true(x) for count, x in population.bests().items()
    }
    precision["precision_is_exact"] = bool((pipeline.sample.weight == 1).all())
    baselines = {name: task.summary(found) for name, found in ranks.items()}
    baselines = dict(sorted(baselines.items(), key=lambda item: -item[1]["both"]["mrr"]))
    return {"blend": task.report(served) | precision, "baselines": baselines}, population


def _ranks_of_sources(pipeline: Pipeline, task: LinkPrediction) -> dict[str, np.ndarray]:
    """Each source is asked once, for its own ranks and for the answers that the combiner keeps."""
    context, combiner = pipeline.context, pipeline.combiner
    sources: dict[str, Source] = (
        combiner.sources if combiner else {"popularity": Popularity(context)}
    )
    queries, (anchor, directed) = (
        queries_of(context, task.triples),
        (task.queries.anchor, task.queries.directed),
    )
    query = locate(queries.keys(), query_keys(anchor, context.rates.canonical[directed]))
    # A source ranks the training facts first, so it ranks a held-out repeat of one first too.
    is_new = context.known.find(anchor, directed, task.answer) < 0
    ranks, answers, first = {name: np.ones(len(query)) for name in sources}, [], 0
    with progress("Asking the sources", len(queries.anchor)) as show:
        for part in Evidence.in_parts(sources, queries.anchor, queries.directed):
            rows = np.flatnonzero(is_new & (first <= query) & (query < first + len(part.anchor)))
            graph = replace(task.queries, anchor=part.anchor, directed=part.directed)
            known = task.known.known(part.anchor, part.directed)
            for name, lists in part.lists.items():
                ranks[name][rows] = ranks_in_lists(
                    lists, graph, known, query[rows] - first, task.answer[rows]
                )
            answers += [combiner.answers(part)] if combiner else []
            show(first := first + len(part.anchor))
    if combiner:
        combiner.remember("held out", queries, Lists.join(answers))
    return ranks
