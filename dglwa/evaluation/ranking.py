"""The rank of each answer, and the best answers to each query."""

from typing import NamedTuple

import numpy as np

from dglwa._kernels.rank.scan import WORST
from dglwa.evaluation.scanning import Bonus, tiles
from dglwa.graph.adjacency import Adjacency
from dglwa.nn.link_model import Model
from dglwa.progress import progress
from dglwa.sampling.negative_graph import QueryGraph


class Ranks(NamedTuple):
    """A tie takes the mean of its best and worst rank."""

    filtered: np.ndarray
    raw: np.ndarray


def rivals(
    model: Model,
    graph: QueryGraph,
    answer: np.ndarray,
    known: Adjacency | None,
    bonus: Bonus | None = None,
) -> np.ndarray:
    """(2, queries): the candidates that beat each answer, filtered and raw. A tie is half of one.

    `known` must hold the answers themselves. Counts over separate candidates add up.
    """
    counts, done = np.zeros((2, len(graph))), 0
    with progress("Ranking", len(graph)) as show:
        for tile in tiles(model, graph, known, bonus, answer):
            found = tile.scanner.count(
                tile.queries, tile.answers, tile.lift, tile.known, tile.bonus
            )
            above, level, known_above, known_level = found.T
            counts[0, tile.rows] = above - known_above + (level - known_level) / 2
            counts[1, tile.rows] = above + (level - (tile.answers < tile.scanner.size)) / 2
            show(done := done + len(tile.rows))
    return counts


def rank(
    model: Model,
    graph: QueryGraph,
    answer: np.ndarray,
    known: Adjacency | None,
    bonus: Bonus | None = None,
) -> Ranks:
    return Ranks(*(1 + rivals(model, graph, answer, known, bonus)))


def best_answers(
    model: Model, graph: QueryGraph, top: int, known: Adjacency | None, bonus: Bonus | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Scores and ids, (queries, top), best first. Where candidates run out the id is -1."""
    top = min(top, model.schema.num_entities)
    scores, ids = np.full((len(graph), top), WORST), np.full((len(graph), top), -1, np.int32)
    for tile in tiles(model, graph, known, bonus):
        count = min(top, len(tile.keys))
        values, places = tile.scanner.best(tile.queries, count, tile.known, tile.bonus)
        order = np.lexsort((places, -values))
        values, places = (np.take_along_axis(x, order, 1) for x in (values, places))
        scores[tile.rows, :count], ids[tile.rows, :count] = (
            values,
            np.where(values > WORST, tile.keys[places], -1),
        )
    return scores, ids
