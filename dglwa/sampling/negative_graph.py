"""Negative graphs: each triple's query, joined to entities that do not answer it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dglwa._kernels.train.sampling import fill_negatives
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.schema import Schema
from dglwa.graph.triples import SPLITS, Triples


@dataclass(frozen=True)
class QueryGraph:
    """A batch of queries, each joined to every candidate of the type that answers it.

    The edges are implicit. Ranking scores them a tile at a time, and builds a tile's DGL graph only
    for a predictor that has no faster scan.
    """

    schema: Schema
    anchor: np.ndarray
    directed: np.ndarray
    allowed: np.ndarray | None = None  # sorted ids; by default every entity
    unlisted: np.ndarray | None = None  # the directed relations that `allowed` does not bind
    share: tuple[int, int] = (0, 1)  # (i, n) keeps the ids that are i modulo n, as one rank holds

    def __len__(self) -> int:
        return len(self.anchor)

    def take(self, rows: Any) -> "QueryGraph":
        return replace(self, anchor=self.anchor[rows], directed=self.directed[rows])

    def is_unlisted(self, directed: Any) -> Any:
        return self.unlisted is not None and np.isin(directed, self.unlisted)

    def admits(self, query: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """Whether each entity, if of the right type, is a candidate of the query of that number."""
        is_held = ids % self.share[1] == self.share[0]
        if self.allowed is None:
            return is_held
        return is_held & (np.isin(ids, self.allowed) | self.is_unlisted(self.directed[query]))

    def candidates(self, directed: int) -> np.ndarray:
        low, high = self.schema.answer_range(directed)
        if self.allowed is None or self.is_unlisted(directed):
            return np.arange(
                low + (self.share[0] - low) % self.share[1], high, self.share[1], dtype=np.int32
            )
        is_inside = (self.allowed >= low) & (self.allowed < high)
        return self.allowed[is_inside & (self.allowed % self.share[1] == self.share[0])]


def sides_beyond(schema: Schema, triples: Triples, listed: np.ndarray) -> np.ndarray:
    """The directed relations whose answers a list of candidates all but leaves out.

    A list of films holds no rival for a user, who would always rank first among them.
    """
    _, directed, answer = triples.queries(schema)
    pairs = np.unique(directed.astype(np.int64) * schema.num_entities + answer)
    directed, answer = np.divmod(pairs, schema.num_entities)
    count = 2 * schema.num_relations
    in_list = np.bincount(directed, np.isin(answer, listed), count)
    # A list that was drawn at random would hold twice this many.
    least = np.bincount(directed, minlength=count) * len(listed) / schema.num_entities / 2
    return np.flatnonzero(in_list < least)


def split_seed(seed: int, split: str) -> int:
    """Each split's corruptions are drawn apart from the others'."""
    return len(SPLITS) * seed + SPLITS.index(split)


def corrupt(
    schema: Schema, triples: Triples, known: Triples, k: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """`k` false answers to each of `triples.queries`, drawn with replacement.

    Returns the queries that have any false answer, and a row of `k` for each.
    """
    anchor, directed, _ = triples.queries(schema)
    lists = Adjacency(schema, known, anchor).known(anchor, directed)
    low, high = schema.answer_range(np.arange(2 * schema.num_relations))
    open_queries = np.flatnonzero(lists.stop - lists.start < (high - low)[directed])
    answers = np.empty((len(open_queries), k), np.int32)
    stream = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
    fill_negatives(answers, directed[open_queries], low, high, lists.take(open_queries), stream)
    return open_queries, answers


def corrupted(schema: Schema, triples: Triples, known: Triples, k: int, seed: int) -> Triples:
    """The edges of the negative graph that `corrupt` draws."""
    anchor, directed, _ = triples.queries(schema)
    rows, answers = corrupt(schema, triples, known, k, seed)
    return Triples.answering(
        schema, np.repeat(anchor[rows], k), np.repeat(directed[rows], k), answers.ravel()
    )
