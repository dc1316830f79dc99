"""The base of every source of evidence."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from dglwa._kernels.search import Lists
from dglwa.arrays import Arrays
from dglwa.errors import InputError
from dglwa.evaluation.tiles import by_size
from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples
from dglwa.nn.predictor import Bonus, Predictor
from dglwa.nn.scans import Scan, ZeroScan
from dglwa.prediction.context import Context
from dglwa.registry import Registry

SOURCES: Registry["Source"] = Registry("source")


class Unavailable(InputError):
    """A source cannot serve this graph. The run goes on without it, and says why."""


class Source(Predictor):
    """Evidence for some answers to each query, which the blend adds to the model's scores.

    A subclass gives `evidence`, and defining it registers it for the setting `sources`. Validation
    then chooses its strength for each relation. It is a predictor too, and can be evaluated alone.

    Parameters
    ----------
    context : Context
        `fit` and `load` give it. A source needs only `self.train`, whose `head`, `relation`, `tail`
        and scaled `weight` are arrays; `self.schema`; and perhaps `self.model`.

    Examples
    --------
    >>> class Popularity(dglwa.prediction.Source):
    ...     def evidence(self, anchor, directed):
    ...         _, asked, answer = self.train.queries(self.schema)
    ...         counts = np.zeros((2 * self.schema.num_relations, self.schema.num_entities))
    ...         np.add.at(counts, (asked, answer), 1)
    ...         return (counts / counts.max(1, keepdims=True))[directed]
    >>> run = dglwa.fit(g, sources=["rules", Popularity], dim=10, epochs=1)
    """

    def __init_subclass__(cls, name: str | None = None) -> None:
        SOURCES.add(cls, name)

    def __init__(self, context: Context) -> None:
        self.context, self.schema, self.model = context, context.flat.schema, context.model

    @cached_property
    def train(self) -> Triples:
        triples = self.context.flat.train
        return replace(triples, weight=self.context.scaling(triples))

    def fit(self) -> None:
        """Learn from the training triples, if there is anything to learn. `state` must keep it."""

    @property
    def is_empty(self) -> bool:
        """Whether, once fitted, it has no evidence to give, so that the blend can pass it over."""
        return False

    def evidence(self, anchor: np.ndarray, directed: np.ndarray) -> Any:
        """A dense or SciPy sparse (queries, entities) matrix, from 0 for no evidence to about 1.

        Query i asks for the tails of `anchor[i]` under the relation `directed[i]`. Relation
        r + `schema.num_relations` asks for the heads under r.
        """
        raise NotImplementedError

    def explain(self, triple: Triples, examples: int) -> list[Any]:
        """The reasons for one triple, as plain values. `Run.explain` has them under its name."""
        return []

    def state(self) -> Arrays:
        """What `fit` learned, as named arrays for the run folder."""
        return {}

    def load_state(self, arrays: Arrays) -> None:
        """Takes the place of `fit` when a run is opened. Raise ValueError if they do not fit."""

    def propose(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        """`evidence`, as a sorted list for each query."""
        from scipy.sparse import csr_array

        matrix = csr_array(self.evidence(anchor, directed), dtype=np.float32, copy=True)
        if (
            matrix.shape != (len(anchor), self.schema.num_entities)
            or not np.isfinite(matrix.data).all()
        ):
            raise InputError(
                f"{type(self).__name__}.evidence must give finite values, with a row for each "
                f"query and a column for each entity. It gave the shape {matrix.shape}."
            )
        matrix.sum_duplicates()
        return Lists.packed(matrix.indices, np.diff(matrix.indptr), matrix.data)

    def sizes(self, anchor: np.ndarray, directed: np.ndarray) -> np.ndarray:
        """At most how many answers each query gets. A tighter bound lets more be asked at once."""
        return np.full(len(anchor), self.schema.num_entities)

    def score_answers(
        self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray
    ) -> np.ndarray:
        return bonus_of(self, self.schema, anchor, directed, answer[:, None])[:, 0]

    def scan(self) -> Scan:
        return ZeroScan(self.score_answers, self.schema)

    @property
    def bonus(self) -> Bonus:
        return self


def bonus_of(
    bonus: Bonus, schema: Schema, anchor: np.ndarray, directed: np.ndarray, answers: np.ndarray
) -> np.ndarray:
    """What is added to each of a row of answers to each query."""
    added = np.zeros_like(answers, np.float32)
    order = np.argsort(schema.key(anchor, directed))  # so that each query is answered once
    for span in by_size(bonus.sizes(anchor[order], directed[order]), schema.num_entities):
        rows = order[span]
        owner = np.arange(len(rows)).repeat(answers.shape[1])
        lists = bonus.propose(anchor[rows], directed[rows])
        added[rows] = lists.value_of(owner, answers[rows].ravel()).reshape(len(rows), -1)
    return added
