"""New triples by label, with scores, probabilities and weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from dglwa.errors import InputError
from dglwa.evaluation.ranking import best_answers
from dglwa.graph.adjacency import Adjacency, Neighbours
from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples
from dglwa.prediction.options import PredictOptions
from dglwa.prediction.pipeline import Pipeline
from dglwa.prediction.relation_ranker import RelationRanker
from dglwa.progress import log, progress
from dglwa.sampling.negative_graph import QueryGraph

_ROWS_AT_ONCE = 1 << 16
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
        if options.missing and self.calibrator:
            self.share = self.calibrator.share_of(options.missing)

    def table(
        self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray, scores: np.ndarray
    ) -> pa.Table:
        triples = Triples.answering(self.schema, anchor, directed, answer)
        probability, weight = None, None
        if self.calibrator:
            chance = self.calibrator.probability(scores, self.pipeline.lack, self.share)
            probability = np.where(self.pipeline.is_fact(triples), 1, chance).astype(np.float32)
        if self.options.weights and len(scores):
            weight = self.pipeline.shown_weights(triples)
        weight_type = pa.from_numpy_dtype(self.flat.train.weight.dtype)
        figures = {
            "score": scores,
            "probability": pa.nulls(len(scores), pa.float32())
            if probability is None
            else probability,
            "weight": pa.nulls(len(scores), weight_type) if weight is None else weight,
        }
        return pa.table(triples.labelled(self.schema) | named(self.schema, triples) | figures)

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
        schema, options, facts = self.schema, self.options, self.flat.everything()
        allowed = np.unique(schema.entity_ids(options.candidates)) if options.candidates else None
        listed = (
            Triples.join([facts, *self.flat.non_links.values()]) if self.flat.non_links else facts
        )
        barring = Neighbours if options.unlinked else Adjacency
        is_open = options.include_known and not options.unlinked
        known = None if is_open else barring(schema, listed, anchor)
        # Many scorers favour (a, r, a), so it is offered only for relations that have such triples.
        is_reflexive = np.isin(
            directed % schema.num_relations, facts.relation[facts.head == facts.tail]
        )
        step = max(1, _ROWS_AT_ONCE // min(options.top, schema.num_entities))
        with progress("Predicting", len(anchor)) as show:
            for first in range(0, len(anchor), step):
                rows = slice(first, first + step)
                queries = QueryGraph(schema, anchor[rows], directed[rows], allowed)
                scores, ids = best_answers(self.predictor, queries, options.top + 1, known)
                wanted = (ids >= 0) & ((ids != anchor[rows, None]) | is_reflexive[rows, None])
                wanted &= wanted.cumsum(1) <= options.top
                yield first + wanted.nonzero()[0], ids[wanted], scores[wanted]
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
        logs = ranker.log_shares(self.pipeline.pair_evidence, head, tail)[0]
        listed = Triples.join([self.flat.everything(), *self.flat.non_links.values()])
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
        kept: Any = (np.zeros(0, int), np.zeros(0, np.int32), np.zeros(0, np.float32))
        is_symmetric = self.pipeline.context.rates.canonical[schema.inverse(relation)] == relation
        for found in self.best(heads, directed):
            both = [np.append(*pair) for pair in zip(kept, found, strict=True)]
            best = np.argsort(-both[2], kind="stable")
            if is_symmetric:  # each pair once, the way round that scores higher
                ends = np.sort([heads[both[0][best]], both[1][best]], 0)
                best = best[np.sort(np.unique(schema.key(ends[0], 0, ends[1]), True)[1])]
            best = best[: self.options.top]
            kept = [column[best] for column in both]
        return self.table(heads[kept[0]], directed[kept[0]], kept[1], kept[2])
