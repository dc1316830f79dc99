"""The rank of each answer, and the best answers to each query, under any predictor."""

from typing import NamedTuple

import numpy as np

from dglwa._kernels.rank.scan import WORST
from dglwa.evaluation.leaders import parts_of
from dglwa.evaluation.tiles import tiles
from dglwa.graph.adjacency import Adjacency
from dglwa.nn.predictor import Predictor, evaluating
from dglwa.progress import progress
from dglwa.sampling.negative_graph import QueryGraph

# How much of a rival a candidate is whose score equals the answer's.
TIES = {"mean": 0.5, "optimistic": 0.0, "pessimistic": 1.0}


class Ranks(NamedTuple):
    filtered: np.ndarray
    raw: np.ndarray


def count_rivals(
    predictor: Predictor,
    graph: QueryGraph,
    answer: np.ndarray,
    known: Adjacency | None,
    ties: str = "mean",
) -> np.ndarray:
    """(2, queries): the candidates that beat each answer, filtered and raw.

    `known` must hold the answers themselves. Counts over separate candidates add up.
    """
    counts, done = np.zeros((2, len(graph))), 0
    with evaluating(predictor), progress("Ranking", len(graph)) as show:
        for part in parts_of(predictor, graph, known):
            counts[:, part.rows], rest = part.count(answer[part.rows], TIES[ties])
            show(done := done + len(part.rows) - len(rest.rows))
            for tile in tiles(predictor, rest.graph, rest.known, rest.leaders, answer[rest.rows]):
                found = tile.scanner.count(tile.queries, tile.answers, tile.known, tile.leaders)
                (above, level, known_above, known_level), rows = found.T, rest.rows[tile.rows]
                is_candidate = tile.answers < tile.scanner.size  # and so level with itself
                counts[0, rows] += above - known_above + (level - known_level) * TIES[ties]
                counts[1, rows] += above + (level - is_candidate) * TIES[ties]
                show(done := done + len(rows))
    return counts


def rank(
    predictor: Predictor,
    graph: QueryGraph,
    answer: np.ndarray,
    known: Adjacency | None,
    ties: str = "mean",
) -> Ranks:
    return Ranks(*(1 + count_rivals(predictor, graph, answer, known, ties)))


def best_answers(
    predictor: Predictor, graph: QueryGraph, top: int, known: Adjacency | None
) -> tuple[np.ndarray, np.ndarray]:
    """Scores and ids, (queries, top), best first. Where candidates run out the id is -1."""
    top = min(top, graph.schema.num_entities)
    scores = np.full((len(graph), top), WORST)
    ids = np.full((len(graph), top), -1, np.int32)
    with evaluating(predictor):
        for part in parts_of(predictor, graph, known):
            rest = part.fill(scores, ids)
            for tile in tiles(predictor, rest.graph, rest.known, rest.leaders):
                count, rows = min(top, len(tile.entities)), rest.rows[tile.rows]
                values, places = tile.scanner.best(tile.queries, count, tile.known, tile.leaders)
                order = np.lexsort((places, -values))
                values, places = (np.take_along_axis(x, order, 1) for x in (values, places))
                place = (ids[rows] >= 0).sum(1, keepdims=True) + np.arange(count)  # after leaders
                fits = (values > WORST) & (place < top)
                cells = rows.repeat(fits.sum(1)), place[fits]
                scores[cells] = values[fits] + np.float32(predictor.shift)
                ids[cells] = tile.entities[places[fits]]
    return scores, ids
