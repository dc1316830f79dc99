"""How often a triple comes with each of its possible restatements, in the training graph."""

from dataclasses import dataclass

import numpy as np

from dglwa._kernels.search import Lists
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.restatements import Restatements
from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples
from dglwa.lazy import cached_property

_MOST_TRIPLES = 4_000_000  # beyond which a sample of the pairs serves as well
_MISSING = 0.1  # the share of its facts that a graph is taken to lack
_ODDS_RATIO = 2.0  # over chance, from which one relation implies another


@dataclass(frozen=True)
class RestatementRates:
    """A row for each two directed relations whose triples on one pair a split keeps together.

    `rate` is the share of the pairs under `given` that `asked` holds too. The rows are sorted by
    `asked`. A relation and its own inverse always have a row, however seldom they meet.
    """

    schema: Schema
    asked: np.ndarray
    given: np.ndarray
    rate: np.ndarray
    is_implied: np.ndarray  # whether that rate is clearly above chance

    @classmethod
    def find(cls, schema: Schema, train: Triples) -> "RestatementRates":
        from scipy.sparse import csr_array

        count, family = 2 * schema.num_relations, Restatements.find(schema, train).family
        thinning = 1 + len(train) // _MOST_TRIPLES
        is_used = (train.head != train.tail) & ((train.head ^ train.tail) % thinning == 0)
        anchor, directed, answer = train[is_used].queries(schema)
        keys = schema.key(anchor, np.tile(family, 2)[directed], answer)
        pairs, pair = np.unique(keys, return_inverse=True)
        holds = csr_array((np.ones(len(pair)), (pair, directed)), (len(pairs), count))
        members = csr_array((np.ones(count), (np.arange(count), np.tile(family, 2))))
        asked, given = (members @ members.T).sorted_indices().nonzero()
        types, back = schema.answer_types, schema.inverse
        fits = (types[asked] == types[given]) & (types[back(asked)] == types[back(given)])
        asked, given = asked[fits & (asked != given)], given[fits & (asked != given)]

        sizes = np.bincount(directed, minlength=count).clip(min=1)
        overlap = np.ravel((holds.T @ holds).tocsr()[asked, given]) if len(asked) else np.zeros(0)
        entities = np.diff(schema.offsets).astype(float).clip(min=1)[types]
        chance = (thinning * sizes / entities / entities[back(np.arange(count))])[asked]
        rate = overlap / sizes[given]
        is_implied = rate * (1 - chance) > _ODDS_RATIO * chance * (1 - rate)
        is_implied &= overlap - chance * sizes[given] > 2 * np.sqrt(overlap)
        return cls(schema, asked, given, rate, is_implied | (rate == 1))

    @cached_property
    def family(self) -> np.ndarray:
        """A number for each directed relation, equal where one implies the other."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        ends = self.asked[self.is_implied], self.given[self.is_implied]
        links = coo_array((np.ones(len(ends[0])), ends), (2 * self.schema.num_relations,) * 2)
        return np.asarray(connected_components(links, directed=False)[1], np.int64)

    def candidates(self, known: Adjacency, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        """The new answers that would restate a known fact, with the chance that each is true.

        A split that keeps restatements together never holds one out, so nothing that is fitted to
        it can judge them. Their chance follows from the rate alone; it is 0 where that is no higher
        than for any pair.
        """
        bounds = (np.searchsorted(self.asked, directed, side) for side in ("left", "right"))
        query, row = Lists(self.given, *bounds).expand()
        owner, at = known.known(anchor[query], self.given[row]).expand()
        query, row, answer = query[owner], row[owner], known.answers[at]
        is_new = (known.find(anchor[query], directed[query], answer) < 0) & (
            answer != anchor[query]
        )
        lacking = self.rate * _MISSING * self.is_implied
        chance = (lacking / (lacking + 1 - self.rate))[row].clip(max=0.99)
        kept = np.flatnonzero(is_new)[np.argsort(chance[is_new])]
        return Lists.of(query[kept], answer[kept], chance[kept], len(anchor))

    @cached_property
    def canonical(self) -> np.ndarray:
        """Each directed relation itself; but the heads of a symmetric one are just its tails."""
        directed = np.arange(2 * self.schema.num_relations, dtype=np.int32)
        is_mirror = (self.rate == 1) & (self.asked == self.given + self.schema.num_relations)
        directed[self.asked[is_mirror]] = self.given[is_mirror]
        return directed
