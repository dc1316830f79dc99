"""The base of every source of evidence."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from dglwa._kernels.predict.shortlists import MOST_QUERIES, best_first, positions
from dglwa._kernels.search import Lists
from dglwa._kernels.threads import share_out
from dglwa.arrays import Arrays
from dglwa.errors import InputError
from dglwa.evaluation.list_ranking import tie_groups
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.triples import Triples
from dglwa.nn.list_predictor import ListPredictor, shortlist_sizes
from dglwa.prediction.context import Context
from dglwa.prediction.forest import Features
from dglwa.prediction.probe import Probe
from dglwa.registry import Registry

SOURCES: Registry["Source"] = Registry("source")

_VALUES_AT_ONCE = 1 << 23
_UNLISTED = 2000  # the place of a candidate that a source does not list


class Unavailable(InputError):
    """A source cannot serve this graph. The run goes on without it, and says why."""


class Useless(Exception):
    """Validation shows that a source is not worth finishing."""


class Pool(NamedTuple):
    """The candidates of some queries, end to end."""

    lists: Lists
    query: np.ndarray  # and so on, for each candidate
    anchor: np.ndarray
    directed: np.ndarray
    answer: np.ndarray

    def best(self, values: np.ndarray) -> np.ndarray:
        """For each candidate, the highest of these values in its query."""
        sizes = self.lists.sizes
        return np.maximum.reduceat(values, self.lists.start[sizes > 0]).repeat(sizes[sizes > 0])


class Source(ListPredictor):
    """Evidence for some answers to each query, which the combiner weighs against all the rest.

    A subclass gives `evidence`, and defining it registers it for the setting `sources`. It is a
    predictor too, and can be evaluated alone. A run makes one for each graph that it answers from,
    and passes what was learned between them by `state` and `load_state`.

    Parameters
    ----------
    context : Context
        `fit` and `load` give it. A source needs only `self.train`, whose `head`, `relation`, `tail`
        and scaled `weight` are arrays, and `self.schema`.

    Examples
    --------
    >>> class Heaviest(dglwa.prediction.Source):
    ...     def evidence(self, anchor, directed):
    ...         _, asked, answer = self.train.queries(self.schema)
    ...         most = np.zeros((2 * self.schema.num_relations, self.schema.num_entities))
    ...         np.maximum.at(most, (asked, answer), np.tile(self.train.weight, 2))
    ...         return most[directed]
    >>> run = dglwa.fit(g, sources=["rules", Heaviest], dim=10, epochs=1)
    """

    is_inductive: ClassVar[bool] = True  # whether its `state` serves a graph of other entities

    def __init_subclass__(cls, name: str | None = None) -> None:
        SOURCES.add(cls, name)

    def __init__(self, context: Context) -> None:
        self.context, self.schema = context, context.flat.schema

    @property
    def train(self) -> Triples:
        return self.context.train

    @property
    def known(self) -> Adjacency:  # type: ignore[override]
        return self.context.known

    @property
    def applies(self) -> bool:
        """Whether this graph has what it needs, such as weights. If not, it is passed over."""
        return True

    def fit(self, probe: Probe) -> None:
        """Learn from the training triples, if there is anything to learn. `state` must keep it.

        `probe.gains(self.shortlists)` gives reciprocal ranks on validation, to choose settings by.
        """

    def evidence(self, anchor: np.ndarray, directed: np.ndarray) -> Any:
        """A dense or SciPy sparse (queries, entities) matrix, in which 0 is no evidence.

        Query i asks for the tails of `anchor[i]` under the relation `directed[i]`. Relation
        r + `schema.num_relations` asks for the heads under r. Several threads may call it at once.
        """
        raise NotImplementedError

    def explain(self, triple: Triples, examples: int) -> list[Any]:
        """The reasons for one triple, as plain values. `Run.explain` has them under its name."""
        return []

    def state(self) -> Arrays:
        """What `fit` learned, as named arrays for the run folder."""
        return {}

    def load_state(self, arrays: Arrays) -> None:
        """Takes the place of `fit`. Raise ValueError if the arrays do not fit."""

    def find(self, anchor: np.ndarray, directed: np.ndarray, scratch: Any) -> Lists:
        """`evidence`, as a list in any order for each query."""
        from scipy.sparse import csr_array

        matrix = csr_array(self.evidence(anchor, directed), dtype=np.float32, copy=True)
        is_whole = matrix.shape == (len(anchor), self.schema.num_entities)
        if not is_whole or not np.isfinite(matrix.data).all():
            raise InputError(
                f"{type(self).__name__}.evidence must give finite values, with a row for each "
                f"query and a column for each entity. It gave the shape {matrix.shape}."
            )
        matrix.sum_duplicates()
        return Lists.packed(matrix.indices, np.diff(matrix.indptr), matrix.data)

    def scratch(self) -> Any:
        """Working memory for one thread's calls of `find`."""

    def shortlists(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        known, schema = self.known.known(anchor, directed), self.schema
        barred = np.where(self.context.has_loops[directed], -1, anchor)
        bounds = np.column_stack([*schema.answer_range(directed), barred]).astype(np.int64)
        sizes, order = shortlist_sizes(known), np.argsort(directed, kind="stable")

        def answer(rows: np.ndarray, scratch: Any) -> Lists:
            found = self.find(anchor[rows], directed[rows], scratch)
            return best_first(found, known.take(rows), bounds[rows], sizes[rows])

        step = int(np.clip(_VALUES_AT_ONCE // schema.num_entities, 32, MOST_QUERIES // 2))
        jobs = [order[first : first + step] for first in range(0, len(order), step)]
        return Lists.join([*share_out(answer, jobs, self.scratch)]).take(np.argsort(order))

    def features(self, pool: Pool, own: Lists) -> Features:
        """What the combiner learns of the candidates, given this source's compact shortlists.

        `place` must be among them, and must fall as the source's opinion does.
        """
        at = positions(own, pool.lists, self.schema.num_entities)
        owner, best = np.arange(len(own.start)).repeat(own.sizes), own.firsts()
        ratio = np.append(own.values / best[owner], np.float32(0))
        place = np.append(tie_groups(own)[0] - own.start[owner], _UNLISTED).astype(np.float32)
        spread = np.bincount(owner, ratio[:-1], len(best)).astype(np.float32)
        return {
            "place": -np.log1p(place[at]),
            "ratio": ratio[at],
            "log ratio": np.log(ratio[at] + np.float32(1e-4)),
            "best": np.log(best + np.float32(1e-5))[pool.query],
            "spread": np.log1p(spread)[pool.query],
        }


def in_room(work: Any, anchor: np.ndarray, directed: np.ndarray, room: Any) -> Lists:
    """Calls a kernel that lists as many queries as `room` holds, until all are done."""
    parts, (ids, values) = [], room
    while len(anchor):
        sizes = np.zeros(len(anchor), np.int64)
        done, used = work(anchor, directed, sizes, ids, values), sizes.sum()
        parts.append(Lists.packed(ids[:used].copy(), sizes[:done], values[:used].copy()))
        anchor, directed = anchor[done:], directed[done:]
    return Lists.join(parts)


def new_room(entities: int) -> tuple[np.ndarray, np.ndarray]:
    size = 2 * entities + (1 << 20)
    return np.empty(size, np.int32), np.empty(size, np.float32)
