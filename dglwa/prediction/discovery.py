"""The best new facts of a whole graph, from a bounded number of its queries."""

from typing import NamedTuple

import numpy as np

from dglwa.graph.adjacency import Neighbours
from dglwa.graph.restatements import ordered_ends
from dglwa.graph.triples import Triples
from dglwa.prediction.answers import Answerer
from dglwa.prediction.census import Census, Queries, apart_from, at_most
from dglwa.prediction.context import Context
from dglwa.prediction.pipeline import Pipeline

_PAIRS = 30_000_000  # to score, which sets the number of queries within the next bounds
_FEWEST, _MOST = 200, 3000
_SCOUTED = 100  # queries that the rules look at, for each one that is asked in full


class Discoveries(NamedTuple):
    """Each list has the best first, and no pair of entities comes twice."""

    unlinked: Triples  # between entities that no known fact joins
    linked: Triples  # between the others, unless they only restate what joins them
    asked: int  # queries
    possible: int


def discover(answerer: Answerer, relations: np.ndarray) -> Discoveries:
    """Up to `top` of each kind, under these relations. The same run always gives the same ones.

    Only tails are asked for, since that is how `explain` scores a triple.
    """
    context, schema = answerer.pipeline.context, answerer.schema
    low, high = schema.answer_range(schema.inverse(relations))
    most = int(np.clip(_PAIRS // schema.num_entities, _FEWEST, _MOST))
    if (possible := int((high - low).sum(dtype=np.int64))) <= most:
        heads = np.concatenate([np.arange(*bounds) for bounds in zip(low, high, strict=True)])
        queries = Queries.of(heads, relations.repeat(high - low), np.ones(possible))
    else:
        queries = _promising(answerer.pipeline, relations, most // 2)
        others = apart_from(_likely(context, relations, most), queries)
        queries = queries.joined(at_most(others, most - len(queries.anchor)))

    anchor, directed, _ = queries
    query, tail, score = map(np.concatenate, zip(*answerer.best(anchor, directed), strict=True))
    restating = context.rates.candidates(context.known, anchor, directed)
    rows = np.flatnonzero(restating.value_of(query, tail) == 0)
    rows = rows[np.argsort(-score[rows], kind="stable")]
    found = Triples.of(anchor[query[rows]], directed[query[rows]], tail[rows])
    # A pair's reverse, or its copy under an inverse relation, would be the same news again.
    first, second = ordered_ends(found)
    found = found[np.sort(np.unique(schema.key(first, 0, second), return_index=True)[1])]
    is_linked, top = _is_linked(context, found.head, found.tail), answerer.options.top
    return Discoveries(found[~is_linked][:top], found[is_linked][:top], len(anchor), possible)


def _is_linked(context: Context, head: np.ndarray, tail: np.ndarray) -> np.ndarray:
    neighbours = Neighbours(context.flat.schema, context.flat.everything(), head)
    return neighbours.find(head, np.zeros_like(head), tail) >= 0


def _likely(context: Context, relations: np.ndarray, most: int) -> Queries:
    """Up to `most` tail queries of these relations, favouring those with many known answers."""
    share = len(relations) / len(np.unique(context.rates.canonical))
    drawn = Census(context).first(int(min(most / share, _SCOUTED * _MOST)))
    return at_most(drawn.take(np.isin(drawn.directed, relations)), most)


def _promising(pipeline: Pipeline, relations: np.ndarray, most: int) -> Queries:
    """Those for which the rules, which are far quicker than the rest, are surest of a new link."""
    if "rules" not in pipeline.sources:
        return Queries.of(*np.zeros((3, 0)))
    scouted = _likely(pipeline.context, relations, _SCOUTED * most)
    lists = pipeline.sources["rules"].shortlists(scouted.anchor, scouted.directed)
    query, at = lists.expand()
    head, tail = scouted.anchor[query], lists.ids[at]
    is_new = (head != tail) & ~_is_linked(pipeline.context, head, tail)
    surest = np.zeros(len(scouted.anchor))
    np.maximum.at(surest, query[is_new], lists.values[at[is_new]])
    best = np.argsort(-surest, kind="stable")[: min(most, np.count_nonzero(surest))]
    return scouted.take(np.sort(best))
