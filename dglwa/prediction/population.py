"""A predictor's scores over all the new triples of a graph: the held-out ones, and the rest."""

from dataclasses import dataclass

import numpy as np

from dglwa.evaluation.ranking import best_answers
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.triples import Triples
from dglwa.nn.predictor import Predictor
from dglwa.prediction.census import Queries
from dglwa.prediction.context import Context
from dglwa.sampling.negative_graph import QueryGraph

_LISTED = 40  # best answers of each query, which are all counted
_DRAWN = 4  # of the others, at random, to stand for them all
_FOR_THE_GRAIN = 5  # queries
_BEST = (100, 1000)


@dataclass(frozen=True)
class Population:
    """A row for each candidate that was looked at, which stands for `weight` like it."""

    score: np.ndarray
    is_true: np.ndarray
    weight: np.ndarray
    is_first: np.ndarray  # of its query's answers
    fact: np.ndarray  # equal for a symmetric pair's two ways round; -1 if a head was asked for
    is_mirrored: np.ndarray  # whether its relation is symmetric
    # How many triples a row stands for at the top of the order, where its query was only sampled.
    grain: float = 1.0

    @classmethod
    def of(
        cls, predictor: Predictor, context: Context, queries: Queries, true: Triples, known: Triples
    ) -> "Population":
        """`known` triples are no candidates, and nor are those that the split never holds out."""
        schema, (anchor, directed, weight) = context.flat.schema, queries
        barred = Adjacency(schema, known, anchor)
        held = Adjacency(schema, true, anchor).known(anchor, directed)
        scores, ids = best_answers(predictor, QueryGraph(schema, anchor, directed), _LISTED, barred)
        listed_for, listed = (ids >= 0).nonzero()[0], ids[ids >= 0]

        # Below the lists, every true answer counts for itself, and a few false ones for the rest.
        true_for, at = held.expand()
        low, high = schema.answer_range(directed)
        drawn_for = np.arange(len(anchor)).repeat(_DRAWN)
        drawn = np.random.default_rng(0).integers(low[drawn_for], high[drawn_for], dtype=np.int32)
        is_false = ~held.holds(drawn_for, drawn)
        query = np.append(true_for, drawn_for[is_false])
        answer = np.append(held.ids[at], drawn[is_false])
        stands_for = np.append(np.ones(len(at)), ((high - low) / _DRAWN)[drawn_for[is_false]])
        is_below = (ids[query] != answer[:, None]).all(1)
        is_below &= barred.find(anchor[query], directed[query], answer) < 0
        query, answer, stands_for = query[is_below], answer[is_below], stands_for[is_below]
        below = predictor.score_answers(anchor[query], directed[query], answer)

        query, answer = np.append(listed_for, query), np.append(listed, answer)
        is_open = ~context.unjudged(anchor, directed).holds(query, answer)
        is_open &= (answer != anchor[query]) | context.has_loops[directed[query]]
        rows = np.flatnonzero(is_open)
        query, answer, asked = query[rows], answer[rows], directed[query[rows]]
        is_mirrored = context.rates.canonical[schema.inverse(asked)] == asked
        ends = np.where(is_mirrored, np.sort([anchor[query], answer], 0), [anchor[query], answer])
        score = np.append(scores[ids >= 0], below)[rows]
        is_first = (np.diff(query, prepend=-1) != 0) & (rows < len(listed))
        sampled = np.flatnonzero(is_first & (held.sizes == 0)[query])
        surest = query[sampled[np.argsort(-score[sampled])[:_FOR_THE_GRAIN]]]
        return cls(
            score=score,
            is_true=held.holds(query, answer),
            weight=np.append(np.ones(len(listed)), stands_for)[rows] * weight[query],
            is_first=is_first,
            fact=np.where(asked < schema.num_relations, schema.key(ends[0], asked, ends[1]), -1),
            is_mirrored=is_mirrored,
            grain=float(np.median(weight[surest])) if len(surest) else 1.0,
        )

    def bests(self) -> dict[int, np.ndarray]:
        """`among_the_best`, for each count that the sample is fine enough to tell.

        Above the first sampled row there are only queries with held-out answers, which flatter it.
        """
        return {count: self.among_the_best(count) for count in _BEST if self.grain <= count}

    def among_the_best(self, count: int) -> np.ndarray:
        """How much of each row lies among the best `count` triples of the whole graph.

        Triples are scored as answers to tail queries, and a symmetric pair counts once.
        """
        order = np.argsort(-self.score, kind="stable")
        order = order[self.fact[order] >= 0]
        order = order[np.sort(np.unique(self.fact[order], return_index=True)[1])]
        weight = self.weight[order]  # either end of a symmetric pair may have been drawn
        weight = np.where(self.is_mirrored[order], np.maximum(1, weight / 2), weight)
        tie = np.unique(-self.score[order], return_inverse=True)[1]
        of_tie = np.bincount(tie, weight)
        inside = ((count - of_tie.cumsum() + of_tie) / of_tie).clip(0, 1)
        found = np.zeros(len(self.score))
        found[order] = weight * inside[tie]
        return found

    def share_true(self, weight: np.ndarray) -> float:
        return float(weight @ self.is_true / max(weight.sum(), 1e-300))
