"""New triples by label, with scores, probabilities and weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dglwa.errors import InputError
from dglwa.evaluation.ranking import best_answers
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.triples import Triples
from dglwa.prediction.calibration import probability
from dglwa.prediction.options import PredictOptions
from dglwa.progress import log, progress
from dglwa.sampling.negative_graph import QueryGraph, oriented
from dglwa.storage.state import Trained

_ROWS_AT_ONCE = 1 << 16
_MOST_PAIRS = 2e11  # that a search of a whole relation may score


@dataclass
class Predictor:
    run: Trained
    options: PredictOptions

    def table(
        self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray, scores: np.ndarray
    ) -> pa.Table:
        run, schema = self.run, self.run.flat.schema
        triples, curves = oriented(schema, anchor, directed, answer), run.curves(self.options.rules)
        columns = {
            **triples.labelled(schema),
            "score": scores,
            "probability": pa.nulls(len(scores), pa.float32()),
            "weight": pa.nulls(len(scores), pa.from_numpy_dtype(run.flat.train.weight.dtype)),
        }
        if curves:
            tails, heads = (
                probability(curve, scores, self.options.share or run.config.evaluation.share)
                for curve in curves
            )
            columns["probability"] = np.where(directed < schema.num_relations, tails, heads).astype(
                np.float32
            )
        if (
            self.options.weights
            and len(scores)
            and (weights := run.shown_weights(triples)) is not None
        ):
            columns["weight"] = weights
        return pa.table(columns)

    def score(self, triples: Triples) -> Iterator[pa.Table]:
        """Each is scored as the answer to its tail query."""
        for first in range(0, len(triples), _ROWS_AT_ONCE):
            head, relation, tail, _ = triples[first : first + _ROWS_AT_ONCE].columns
            yield self.table(
                head,
                relation,
                tail,
                self.run.scores(head, relation, tail[:, None], self.options.rules)[:, 0],
            )

    def _best(
        self, anchor: np.ndarray, directed: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For some queries at a time: each result's query, answer and score."""
        run, schema, options = self.run, self.run.flat.schema, self.options
        allowed = (
            None if options.candidates is None else np.unique(schema.entity_ids(options.candidates))
        )
        everything = run.flat.everything()
        known = None if options.include_known else Adjacency(schema, run.flat.listed(), anchor)
        # Many scorers favour (a, r, a), so it is offered only for relations that have such triples.
        reflexive = np.isin(
            directed % schema.num_relations, everything.relation[everything.head == everything.tail]
        )
        step = max(1, _ROWS_AT_ONCE // min(options.top, schema.num_entities))
        with progress("Predicting", len(anchor)) as show:
            for first in range(0, len(anchor), step):
                rows = slice(first, first + step)
                queries = QueryGraph(schema, anchor[rows], directed[rows], allowed)
                scores, ids = best_answers(
                    run.model, queries, options.top + 1, known, run.blend if options.rules else None
                )
                wanted = (ids >= 0) & ((ids != anchor[rows, None]) | reflexive[rows, None])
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
        schema, train = self.run.flat.schema, self.run.flat.train
        own = train[train.relation == relation]
        return np.array_equal(np.sort(own.keys(schema)), np.sort(own.reversed().keys(schema)))

    def search(self, relation: int) -> pa.Table:
        """The best triples of a whole relation."""
        schema = self.run.flat.schema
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
