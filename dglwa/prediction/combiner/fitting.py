"""Fits the combiner on validation. Nothing here sees the test split, not even as a filter."""

from typing import NamedTuple

import numpy as np

from dglwa._kernels.search import Lists, locate
from dglwa._kernels.threads import one_torch_thread
from dglwa.evaluation.list_ranking import count_higher
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.leakage import newcomers
from dglwa.graph.triples import Triples
from dglwa.prediction.census import Census, Queries, apart_from, at_most, queries_of
from dglwa.prediction.combiner.combiner import LOWEST, Combiner, outlook_of
from dglwa.prediction.combiner.demand import Demand, Outlook
from dglwa.prediction.combiner.evidence import Evidence
from dglwa.prediction.combiner.ranker import Lessons, Ranker
from dglwa.prediction.context import Context
from dglwa.prediction.sources.base import Pool, Source
from dglwa.progress import log, progress

_FEWEST_ANSWERS = 40  # in the pools, to learn a correction from
_ENOUGH_ANSWERS = 700
_MARGIN = 8.0  # between the embedding's best score and the lowest candidate's
_WEIGHED = 200_000  # of the highest scores; the rest add nothing to any promise
_BEST, _STEEPNESS = 500, 3  # a score counts as among the best, or this steeply less below them


class _View(NamedTuple):
    """Some queries, once the ranker has ordered their pools."""

    evidence: Evidence
    pools: Lists
    outlook: Outlook
    found: np.ndarray  # how many held-out answers each pool has

    @classmethod
    def of(cls, part: Evidence, names: list[str], ranker: Ranker, true: Adjacency) -> "_View":
        pool, outlook = outlook_of(part, names, ranker, is_cross_validated=True)
        found = np.bincount(pool.query[_is_true(part, pool, true)], minlength=len(part.anchor))
        return cls(part, pool.lists, outlook, found)


def fit_combiner(
    context: Context, sources: dict[str, Source], valid: Triples, most: int, sampled: int
) -> tuple[Combiner, Queries] | None:
    """On up to `most` validation queries; with a sample of about `sampled` that stands for all.

    It comes with its answers remembered. None if the sources have no candidates at all.
    """
    true, every = Adjacency(context.flat.schema, valid), queries_of(context, valid)
    asked, census = at_most(every, most), Census(context)
    log.info("Fitting the combiner on %s validation queries.", f"{len(asked.anchor):,}")
    if (
        fitted := _fit_ranker(context, _best_first(_ask(sources, asked), true), true, valid)
    ) is None:
        return None
    held_out, names, ranker = fitted
    sources, shift = held_out[0].sources, LOWEST - _MARGIN - _highest_score(context, held_out)

    def viewed(parts: list[Evidence]) -> list[_View]:
        return [_View.of(part, names, ranker, true) for part in parts]

    def fitted_with(sample: Queries, views: list[_View]) -> Combiner:
        both = Queries(*map(np.append, asked, sample))
        is_counted = np.append(
            np.ones(len(asked.anchor), bool), locate(every.keys(), sample.keys()) < 0
        )
        demand = _fit_demand(context, both, of_held_out + views, is_counted)
        combiner = Combiner(context, sources, names, ranker, demand, shift)
        for name, queries, own in (("sample", sample, views), ("held out", asked, of_held_out)):
            lists = [combiner.cross_validated.scored(x.evidence, x.pools, x.outlook) for x in own]
            combiner.cross_validated.remember(name, queries, Lists.join(lists))
        return combiner

    # The first sample shows which queries have the surest answers, and the second seeks those.
    of_held_out, first = viewed(held_out), census.first(sampled // 2)
    parts = _ask(sources, first)
    combiner = fitted_with(first, viewed(parts))
    sample = first
    if (first.weight != 1).any():
        seen = asked.joined(apart_from(first, every))
        sample = census.further(_promise(combiner.cross_validated, census, seen), sampled // 2)
        combiner.forget()
        more = apart_from(sample, first)
        order = np.argsort(np.append(first.keys(), more.keys()))
        parts = Evidence.regrouped(parts + _ask(sources, more), order)
        combiner = fitted_with(sample, viewed(parts))
    combiner.remember("sample", sample, Lists.join([*map(combiner.answers, parts)]))
    return combiner, sample


def _ask(sources: dict[str, Source], queries: Queries) -> list[Evidence]:
    parts: list[Evidence] = []
    with progress("Asking the sources", len(queries.anchor)) as show:
        for part in Evidence.in_parts(sources, queries.anchor, queries.directed):
            parts.append(part)
            show(sum(len(part.anchor) for part in parts))
    return parts


def _fit_demand(
    context: Context, queries: Queries, views: list[_View], is_counted: np.ndarray
) -> Demand:
    summary = np.concatenate([view.outlook.summary for view in views])
    counts = np.concatenate([view.found for view in views])
    examples = queries.take(is_counted), summary[is_counted], counts[is_counted]
    return Demand.fit(*examples, len(context.has_loops), context.seed)


def _promise(combiner: Combiner, census: Census, seen: Queries) -> np.ndarray:
    """For each likely query, the root of how many of the graph's best answers it may have."""
    context, lists = combiner.context, combiner.candidates(seen.anchor, seen.directed)
    query, at = lists.expand()
    is_high = lists.values[at] >= np.sort(lists.values)[-_WEIGHED:].min(initial=0)
    query, at = query[is_high], at[is_high]
    is_judged = ~context.unjudged(seen.anchor, seen.directed).holds(query, lists.ids[at])
    query, scores = query[is_judged], lists.values[at[is_judged]]
    bar = np.sort(scores)[-_BEST:].min(initial=0)
    counts = np.bincount(query, np.exp(_STEEPNESS * (scores - bar).clip(max=0)), len(seen.anchor))
    model = Demand.fit(seen, census.signs(seen), counts, len(context.has_loops), context.seed)
    likely = census.likely
    logs = model.log_counts(census.signs(likely), likely.directed, likely.anchor)
    return np.exp(logs.clip(-20, 3) / 2, dtype=float)


def _is_true(part: Evidence, pool: Pool, true: Adjacency) -> np.ndarray:
    return true.known(part.anchor, part.directed).holds(pool.query, pool.answer)


def _best_first(parts: list[Evidence], true: Adjacency) -> list[Evidence]:
    """With the sources in the order of their MRR."""
    totals = dict.fromkeys(parts[0].sources, 0.0)
    for part in parts:
        held = true.known(part.anchor, part.directed)
        for name, lists in part.lists.items():
            short = lists._replace(stop=np.minimum(lists.stop, lists.start + 30)).compact()
            owner = np.arange(len(short.start)).repeat(short.sizes)
            is_true = held.holds(owner, short.ids)
            is_rival = ~(is_true | part.unjudged.holds(owner, short.ids))
            rivals, own = ((owner[rows], short.values[rows]) for rows in (is_rival, is_true))
            higher, level = count_higher(*rivals, *own)
            totals[name] += (1 / (1 + higher + level / 2)).sum()
    sources = {name: parts[0].sources[name] for name in sorted(totals, key=lambda x: -totals[x])}
    return [part.of_sources(sources) for part in parts]


def _fit_ranker(
    context: Context, parts: list[Evidence], true: Adjacency, valid: Triples
) -> tuple[list[Evidence], list[str], Ranker] | None:
    """It keeps the best source's order, unless its own does as well where it was not fitted."""
    # After a split by entity, it must not learn that each validation fact has one new end.
    origin = context.origin.flat
    is_held_out = newcomers(origin) & bool(origin.arriving)
    keys = context.flat.schema.key(*valid.queries(context.flat.schema))
    weight = np.tile(context.scaling(valid), 2)[np.unique(keys, return_index=True)[1]]
    worth, lessons, typical = np.exp(weight.clip(max=1)), [], []  # as WaMRR has it
    with one_torch_thread():
        for part in parts:
            names, matrix = part.features(pool := part.pool())
            is_true, is_fair = _is_true(part, pool, true), ~is_held_out[pool.answer]
            is_false = part.is_judged(pool) & ~is_true
            worths, rows = np.zeros(len(is_true), np.float32), np.flatnonzero(is_true & is_fair)
            worths[rows] = worth[
                true.find(pool.anchor[rows], pool.directed[rows], pool.answer[rows])
            ]
            lessons.append(Lessons.of(pool, matrix, worths, is_false & is_fair))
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
        lead = (ranker.gains(joined) - plain.gains(joined)) * joined.worth
        # On few answers it must prove a gain. On many, it is trusted unless it proves a loss.
        errors = np.clip(1 - len(lead) / _ENOUGH_ANSWERS, -1, 1)
        if lead.mean() < errors * lead.std() / np.sqrt(len(lead)):
            ranker = plain
    return parts, names, ranker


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
