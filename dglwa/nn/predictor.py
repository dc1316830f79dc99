"""The one contract: a predictor scores the edges of a graph."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import dgl
import numpy as np
import torch
from torch import nn

from dglwa._kernels.search import Lists
from dglwa.graph.edge_graphs import read_edges
from dglwa.graph.edges import EdgeValues, by_edge_type
from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples
from dglwa.nn.scans import EdgeScan, Scan


class Leaders(Protocol):
    """A few answers to each query that come before all the others, and so need no scan."""

    def propose(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        """Those answers, with their scores."""

    def sizes(self, anchor: np.ndarray, directed: np.ndarray) -> np.ndarray:
        """An upper bound on the length of each of those lists."""


class Predictor:
    """The base of dglwa's own predictors. Evaluation and prediction know nothing else about them.

    A subclass gives `schema` and `score_answers`. It may offer a faster `scan` for ranking, to
    whose scores its `shift` is added, and `leaders` that take the scan's place for some answers.
    """

    schema: Schema
    shift: float = 0.0
    trained_on: Triples | None = None  # if known, so that an evaluator can warn of judging on them

    def __call__(self, graph: dgl.DGLGraph) -> EdgeValues:
        """The score of each edge of a graph on the schema's nodes."""
        columns = (ids.int().numpy() for ids in read_edges(graph, self.schema))
        return by_edge_type(graph, torch.from_numpy(self.score_answers(*columns)))

    def score_answers(
        self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray
    ) -> np.ndarray:
        """The score of each answer to its own query."""
        raise NotImplementedError

    def score_triples(self, triples: Triples) -> np.ndarray:
        """How plausible each triple is, whichever end one might ask for."""
        return self.score_answers(triples.head, triples.relation, triples.tail)

    def scan(self) -> Scan:
        """A way to score queries against all their candidates."""
        return EdgeScan(self.score_answers, self.schema)

    @property
    def leaders(self) -> Leaders | None:
        return None


class TriplePredictor(Predictor):
    """A function from triples to a number for each, such as its weight."""

    def __init__(self, schema: Schema, function: Callable[[Triples], Any]) -> None:
        self.schema, self.function = schema, function

    def score_answers(self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray) -> Any:
        return self.function(Triples.answering(self.schema, anchor, directed, answer))


@contextmanager
def evaluating(module: Any) -> Iterator[None]:
    """Within it a module is in eval mode, so that dropout and batch statistics change no score."""
    training = [m for m in module.modules() if m.training] if isinstance(module, nn.Module) else []
    for part in training:
        part.training = False
    try:
        with torch.no_grad():
            yield
    finally:
        for part in training:
            part.training = True
