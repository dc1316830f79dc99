"""New triples by label, with scores, probabilities and weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from dglwa.errors import InputError
from dglwa.evaluation.ranking import best_answers
from dglwa.graph.adjacency import Neighbours
from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples
from dglwa.prediction.options import PredictOptions
from dglwa.prediction.pipeline import Pipeline
from dglwa.prediction.relation_ranker import RelationRanker
from dglwa.progress import log, progress
from dglwa.sampling.negative_graph import QueryGraph

_ROWS_AT_ONCE = 1 << 16
_WEIGHED = 50  # of the likeliest answers, beyond twice those asked for, that can lead by weight
_MOST_PAIRS = 2e11  # that a search of a whole relation may score


def named(schema: Schema, triples: Triples) -> dict[str, pa.Array]:
    """The names of both ends, where the graph has names."""
    if schema.names is None:
        return {}
    return {f"{end}_name": schema.entity_names(getattr(triples, end)) for end in ("head", "tail")}


def with_names(schema: Schema, reasons: Any) -> Any:
    """Nested lists and dicts, in which every triple also has the names of its ends."""
    if schema.names is None or not isinstance(reasons, list | dict):
        return reasons
    if isinstance(reasons, list):
        return [with_names(schema, part) for part in reasons]
    if reasons.keys() >= {"head", "tail"}:
        head, tail = schema.entity_names(schema.entity_ids([reasons["head"], reasons["tail"]]))
        return reasons | {"head_name": head.as_py(), "tail_name": tail.as_py()}
    return {key: with_names(schema, part) for key, part in reasons.items()}


class Answerer:
    """`share` is the run's own setting of that name, which the options override."""

    def __init__(self, pipeline: Pipeline, options: PredictOptions, share: float | None) -> None:
        if options.share and options.missing:
            raise InputError("share and missing say the same thing, so give only one.")
        self.pipeline, self.options, self.share = pipeline, options, options.share or share
        self.flat, self.schema = pipeline.context.flat, pipeline.context.flat.schema
        if options.rules:
            self.predictor, self.calibrator = pipeline.predictor, pipeline.calibrator
        else:
            self.predictor, self.calibrator = pipeline.model, pipeline.model_calibrator
        if options.by == "weight":
            pipeline.require_regressor()
            if self.calibrator is None:
                raise InputError("Ordering by weight needs probabilities, and this run has none.")
        if options.missing and self.calibrator:
            self.share = self.calibrator.share_of(options.missing)

    def table(
        self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray, scores: np.ndarray
    ) -> pa.Table:
        triples = Triples.answering(self.schema, anchor, directed, answer)
        weights = np.full((3, len(scores)), np.nan, self.flat.train.weight.dtype)
        if self.options.weights and len(scores):
            weights[:] = self.pipeline.shown_weights(triples)
        estimates = {"probability": self._probability(triples, scores)}
        estimates |= zip(("weight", "weight_low", "weight_high"), weights, strict=True)
        figures = {"score": scores} | {
            n: pa.array(x, from_pandas=True) for n, x in estimates.items()
        }
        return pa.table(triples.labelled(self.schema) | named(self.schema, triples) | figures)

    def _probability(self, triples: Triples, scores: np.ndarray) -> np.ndarray:
        if self.calibrator is None:
            return np.full(len(scores), np.nan, np.float32)
        chance = self.calibrator.probability(scores, self.pipeline.lack, self.share)
        return np.where(self.pipeline.is_fact(triples), 1, chance).astype(np.float32)

    def merit(self, triples: Triples, scores: np.ndarray) -> np.ndarray:
        """What the answers are ordered by."""
        if self.options.by == "probability" or not len(scores):
            return scores
        return np.asarray(
            self._probability(triples, scores) * self.pipeline.shown_weights(triples).weight
        )

    def score(self, triples: Triples) -> Iterator[pa.Table]:
        """Each is scored as the answer to its tail query."""
        for first in range(0, len(triples), _ROWS_AT_ONCE):
            head, relation, tail, _ = triples[first : first + _ROWS_AT_ONCE].columns
            scores = self.predictor.score_answers(head, relation, tail)
            if not np.isfinite(scores).all():
                raise InputError("The model gives scores that are not finite.")
            yield self.table(head, relation, tail, scores)

    def best(
        self, anchor: np.ndarray, directed: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For some queries at a time: each result's query, answer and score."""
        schema, options = self.schema, self.options
        allowed = np.unique(schema.entity_ids(options.candidates)) if options.candidates else None
        known = None if options.include_known else self.pipeline.listed(anchor)
        if options.unlinked:
            known = Neighbours(schema, self.flat.rows(), anchor)
        # Many scorers favour (a, r, a), so it is offered only for relations that have such triples.
        is_reflexive = self.pipeline.has_loops[directed]
        top = options.top if options.by == "probability" else _WEIGHED + 2 * options.top
        step = max(1, _ROWS_AT_ONCE // min(top, schema.num_entities))
        with progress("Predicting", len(anchor)) as show:
            for first in range(0, len(anchor), step):
                rows = slice(first, first + step)
                queries = QueryGraph(schema, anchor[rows], directed[rows], allowed)
                scores, ids = best_answers(self.predictor, queries, top + 1, known)
                wanted = (ids >= 0) & ((ids != anchor[rows, None]) | is_reflexive[rows, None])
                wanted &= wanted.cumsum(1) <= top
                query, ids, scores = first + wanted.nonzero()[0], ids[wanted], scores[wanted]
                if options.by == "weight":
                    merit = self.merit(
                        Triples.answering(schema, anchor[query], directed[query], ids), scores
                    )
                    place = np.arange(len(query)) - np.searchsorted(query, query)
                    kept = np.lexsort((-merit, query))[place < options.top]
                    query, ids, scores = query[kept], ids[kept], scores[kept]
                yield query, ids, scores
                show(first + len(queries))

    def answer(self, anchor: np.ndarray, directed: np.ndarray) -> Iterator[pa.Table]:
        """The best answers to each query in turn. `query` counts the queries from 1."""
        answered = np.zeros(len(anchor), bool)
        for query, ids, scores in self.best(anchor, directed):
            answered[query] = True
            yield self.table(anchor[query], directed[query], ids, scores).append_column(
                "query", [query + 1]
            )
        if not answered.all():
            log.warning(
                "Queries with no candidate left: %d, the first being number %d.",
                (~answered).sum(),
                answered.argmin() + 1,
            )

    def relations(self, ranker: RelationRanker, head: np.ndarray, tail: np.ndarray) -> pa.Table:
        """The likeliest new relations of one pair.

        `chance` is each one's, if the pair lacks some link; `probability` does not assume that.
        """
        if self.options.by == "weight":
            raise InputError("A pair's relations cannot be ordered by weight. Name a relation.")
        logs = ranker.log_shares(self.pipeline.pair_evidence, head, tail)[0]
        listed = self.flat.rows()
        if not self.options.include_known:
            logs[listed.relation[(listed.head == head) & (listed.tail == tail)]] = -np.inf
        best = np.argsort(-logs, kind="stable")[: min(self.options.top, np.isfinite(logs).sum())]
        asked = head.repeat(len(best)), best.astype(np.int32), tail.repeat(len(best))
        table = self.table(*asked, self.predictor.score_answers(*asked))
        chance = np.exp(logs[best]) / max(np.exp(logs).sum(), 1e-300)
        return table.append_column("chance", [chance.astype(np.float32)])

    def search(self, relation: int) -> pa.Table:
        """The best triples of a whole relation."""
        schema = self.schema
        heads = np.arange(*schema.answer_range(schema.inverse(relation)), dtype=np.int32)
        tails = len(self.options.candidates or range(*schema.answer_range(relation)))
        if len(heads) * tails > _MOST_PAIRS:
            raise InputError(
                f"That relation has {len(heads) * tails:.1e} possible triples, and the limit is "
                f"{_MOST_PAIRS:.0e}. "
                "Restrict the tails with --candidates, or list the heads with --queries."
            )
        directed = np.full(len(heads), relation, np.int32)
        kept: Any = (np.zeros(0, int), np.zeros(0, np.int32), *np.zeros((2, 0), np.float32))
        is_symmetric = self.pipeline.context.rates.canonical[schema.inverse(relation)] == relation
        for found in self.best(heads, directed):
            merit = self.merit(Triples.of(heads[found[0]], directed[found[0]], found[1]), found[2])
            both = [np.append(*pair) for pair in zip(kept, (*found, merit), strict=True)]
            best = np.lexsort((-both[2], -both[3]))
            if is_symmetric:  # each pair once, the way round that scores higher
                ends = np.sort([heads[both[0][best]], both[1][best]], 0)
                best = best[np.sort(np.unique(schema.key(ends[0], 0, ends[1]), True)[1])]
            best = best[: self.options.top]
            kept = [column[best] for column in both]
        return self.table(heads[kept[0]], directed[kept[0]], kept[1], kept[2])
