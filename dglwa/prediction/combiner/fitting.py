"""Fits the combiner on validation. Nothing here sees the test split, not even as a filter."""

import numpy as np

from dglwa._kernels.search import Lists
from dglwa._kernels.threads import one_torch_thread
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.leakage import newcomers
from dglwa.graph.triples import Triples
from dglwa.prediction.census import Queries, apart_from, in_classes, queries_of
from dglwa.prediction.combiner.combiner import LOWEST, Combiner, outlook_of
from dglwa.prediction.combiner.demand import Demand
from dglwa.prediction.combiner.evidence import Evidence
from dglwa.prediction.combiner.ranker import Lessons, Ranker
from dglwa.prediction.context import Context
from dglwa.prediction.sources.base import Pool, Source
from dglwa.progress import log, progress

_FEWEST_ANSWERS = 40  # in the pools, to learn a correction from
_ENOUGH_ANSWERS = 700
_MARGIN = 8.0  # between the embedding's best score and the lowest candidate's


def fit_combiner(
    context: Context, sources: dict[str, Source], valid: Triples, sample: Queries, most: int
) -> Combiner | None:
    """On up to `most` validation queries. `sample` stands for all the others.

    It comes with the answers to both remembered. None if the sources have no candidates at all.
    """
    true, every = Adjacency(context.flat.schema, valid), queries_of(context, valid)
    asked = in_classes(every, most)[0]
    log.info("Fitting the combiner on %s validation queries.", f"{len(asked.anchor):,}")
    with progress("Asking the sources", len(asked.anchor) + len(sample.anchor)) as show:
        parts: list[Evidence] = []
        for queries in (asked, sample):
            first_of_sample = len(parts)
            for part in Evidence.in_parts(sources, queries.anchor, queries.directed):
                parts.append(part)
                show(sum(len(part.anchor) for part in parts))
    held_out = parts[:first_of_sample]

    if (fitted := _fit_ranker(context, _best_first(held_out, true), true)) is None:
        return None
    sources, names, ranker = fitted
    parts = [part.of_sources(sources) for part in parts]
    pools, outlooks, counts = [], [], []
    for part in parts:
        pool, outlook = outlook_of(part, names, ranker)
        pools.append(pool.lists)
        outlooks.append(outlook)
        counts.append(
            np.bincount(pool.query[_is_true(part, pool, true)], minlength=len(part.anchor))
        )

    queries = Queries(*map(np.append, asked, sample))
    is_counted = np.append(
        np.ones(len(asked.anchor), bool), np.isin(sample.keys(), apart_from(sample, every).keys())
    )
    summary = np.concatenate([outlook.summary for outlook in outlooks])
    examples = queries.take(is_counted), summary[is_counted], np.concatenate(counts)[is_counted]
    with one_torch_thread():
        demand = Demand.fit(*examples, len(context.has_loops), context.seed)
    shift = LOWEST - _MARGIN - _highest_score(context, held_out)
    combiner = Combiner(context, sources, names, ranker, demand, shift)

    lists = [combiner.scored(*each) for each in zip(parts, pools, outlooks, strict=True)]
    combiner.remembered["sample"] = sample.keys(), Lists.join(lists[first_of_sample:])
    combiner.remembered["held out"] = asked.keys(), Lists.join(lists[:first_of_sample])
    return combiner


def _is_true(part: Evidence, pool: Pool, true: Adjacency) -> np.ndarray:
    return true.known(part.anchor, part.directed).holds(pool.query, pool.answer)


def _gains(lists: Lists, is_true: np.ndarray, is_judged: np.ndarray) -> np.ndarray:
    """For each query, the sum of its true answers' reciprocal ranks among the false ones."""
    owner = np.arange(len(lists.start)).repeat(lists.sizes)
    keys = owner * 1e3 - lists.values.clip(-400, 400)
    rivals, own, query = np.sort(keys[is_judged & ~is_true]), keys[is_true], owner[is_true]
    ahead = (np.searchsorted(rivals, own) + np.searchsorted(rivals, own, "right")) / 2
    ranks = 1 + ahead - np.searchsorted(rivals, query * 1e3 - 500)
    return np.bincount(query, 1 / ranks, len(lists.start))


def _best_first(parts: list[Evidence], true: Adjacency) -> list[Evidence]:
    """With the sources in the order of their MRR."""
    totals = dict.fromkeys(parts[0].sources, 0.0)
    for part in parts:
        held = true.known(part.anchor, part.directed)
        for name, lists in part.lists.items():
            short = lists._replace(stop=np.minimum(lists.stop, lists.start + 30)).compact()
            owner = np.arange(len(short.start)).repeat(short.sizes)
            flags = held.holds(owner, short.ids), ~part.unjudged.holds(owner, short.ids)
            totals[name] += _gains(short._replace(values=np.log(short.values)), *flags).sum()
    sources = {name: parts[0].sources[name] for name in sorted(totals, key=lambda x: -totals[x])}
    return [part.of_sources(sources) for part in parts]


def _fit_ranker(
    context: Context, parts: list[Evidence], true: Adjacency
) -> tuple[dict[str, Source], list[str], Ranker] | None:
    """It keeps the best source's order, unless its own does as well where it was not fitted."""
    # After a split by entity, it must not learn that each validation fact has one new end.
    origin = context.origin.flat
    is_held_out = newcomers(origin) & bool(origin.arriving)
    lessons, typical = [], []
    with one_torch_thread():
        for part in parts:
            names, matrix = part.features(pool := part.pool())
            is_true, is_fair = _is_true(part, pool, true), ~is_held_out[pool.answer]
            is_false = part.is_judged(pool) & ~is_true
            lessons.append(Lessons.of(pool, matrix, is_true & is_fair, is_false & is_fair))
            typical.append(matrix[:: 1 + len(matrix) // 1000].copy())
    joined, sample = (
        Lessons(*map(np.concatenate, zip(*lessons, strict=True))),
        np.concatenate(typical),
    )
    del lessons
    if not len(sample):
        return None
    if len(joined.answers) >= _FEWEST_ANSWERS:
        sample = joined.rivals[:: 1 + len(joined.rivals) // 2000].reshape(-1, len(names))
    plain, ranker = (
        Ranker.untrained(names, sample, len(context.has_loops), context.seed) for _ in range(2)
    )
    if len(joined.answers) >= _FEWEST_ANSWERS:
        plain.fit_slope(joined)
        ranker.slope = plain.slope
        ranker.fit(joined)
        lead = ranker.gains(joined) - plain.gains(joined)
        # On few answers it must prove a gain. On many, it is trusted unless it proves a loss.
        errors = np.clip(1 - len(lead) / _ENOUGH_ANSWERS, -1, 1)
        if lead.mean() < errors * lead.std() / np.sqrt(len(lead)):
            ranker = plain
    return parts[0].sources, names, ranker


def _highest_score(context: Context, parts: list[Evidence]) -> float:
    """Of the embedding, for any new answer in these queries; and at least 0."""
    if context.model is None:
        return 0.0
    highest = 0.0
    for part in parts:
        lists = part.lists["embedding"]
        rows = np.flatnonzero(lists.sizes)
        firsts = part.anchor[rows], part.directed[rows], lists.ids[lists.start[rows]]
        highest = max(highest, float(context.model.score_answers(*firsts).max(initial=0)))
    return highest
