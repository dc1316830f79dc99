"""New triples by label, with scores, probabilities and weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from dglwa.errors import InputError
from dglwa.evaluation.ranking import best_answers
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.triples import Triples
from dglwa.prediction.ensemble import Ensemble
from dglwa.prediction.options import PredictOptions
from dglwa.prediction.pipeline import Pipeline
from dglwa.progress import log, progress
from dglwa.sampling.negative_graph import QueryGraph

_ROWS_AT_ONCE = 1 << 16
_MOST_PAIRS = 2e11  # that a search of a whole relation may score


class Answerer:
    """`share` is the share of true triples that probabilities assume, unless the options say."""

    def __init__(self, pipeline: Pipeline, options: PredictOptions, share: float) -> None:
        self.pipeline, self.options, self.share = pipeline, options, options.share or share
        self.flat, self.schema = pipeline.context.flat, pipeline.context.flat.schema
        if options.rules:
            self.predictor, self.calibrator = pipeline.predictor, pipeline.calibrator
        else:
            self.predictor = Ensemble(pipeline.context.model)
            self.calibrator = pipeline.model_calibrator

    def table(
        self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray, scores: np.ndarray
    ) -> pa.Table:
        triples = Triples.answering(self.schema, anchor, directed, answer)
        probability, weight = None, None
        if self.calibrator:
            asks_head = directed >= self.schema.num_relations
            probability = self.calibrator.probability(scores, asks_head, self.share).astype(
                np.float32
            )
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
        return pa.table(triples.labelled(self.schema) | figures)

    def score(self, triples: Triples) -> Iterator[pa.Table]:
        """Each is scored as the answer to its tail query."""
        for first in range(0, len(triples), _ROWS_AT_ONCE):
            head, relation, tail, _ = triples[first : first + _ROWS_AT_ONCE].columns
            yield self.table(
                head, relation, tail, self.predictor.score_answers(head, relation, tail)
            )

    def _best(
        self, anchor: np.ndarray, directed: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For some queries at a time: each result's query, answer and score."""
        schema, options, facts = self.schema, self.options, self.flat.everything()
        allowed = np.unique(schema.entity_ids(options.candidates)) if options.candidates else None
        listed = (
            Triples.join([facts, *self.flat.non_links.values()]) if self.flat.non_links else facts
        )
        known = None if options.include_known else Adjacency(schema, listed, anchor)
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
        for query, ids, scores in self._best(anchor, directed):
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

    def _is_symmetric(self, relation: int) -> bool:
        schema, train = self.schema, self.flat.train
        own = train[train.relation == relation]
        return np.array_equal(np.sort(own.keys(schema)), np.sort(own.reversed().keys(schema)))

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
        is_symmetric = self._is_symmetric(relation)
        for found in self._best(heads, directed):
            both = [np.append(*pair) for pair in zip(kept, found, strict=True)]
            best = np.argsort(-both[2], kind="stable")
            if is_symmetric:  # each pair once, the way round that scores higher
                ends = np.sort([heads[both[0][best]], both[1][best]], 0)
                best = best[np.sort(np.unique(schema.key(ends[0], 0, ends[1]), True)[1])]
            best = best[: self.options.top]
            kept = [column[best] for column in both]
        return self.table(heads[kept[0]], directed[kept[0]], kept[1], kept[2])
