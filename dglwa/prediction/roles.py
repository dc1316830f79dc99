"""The roles that entities play: the directed relations under which they have answers."""

from typing import Any

import numpy as np

from dglwa._kernels.search import Lists
from dglwa.lazy import cached_property
from dglwa.rules.index import JoinIndex

_MOST_ROLES = 200  # an entity with more says little of which go together, and costs their square
_MOST_ENTITIES = 200_000
_AT_ONCE = 1 << 13  # queries


class Roles:
    def __init__(self, index: JoinIndex) -> None:
        runs = index.runs
        sizes = np.diff(runs.start).astype(np.float32)
        # For each entity: its roles, with its count of answers under each.
        self.counts = Lists.packed(runs.relation, np.diff(runs.of_entity), sizes)
        self._shape = index.schema.num_entities, 2 * index.schema.num_relations

    @cached_property
    def matrix(self) -> Any:
        """The same counts, by entity and role."""
        from scipy.sparse import csr_array

        ids, start, _, values = self.counts
        return csr_array((values, ids, np.append(start, len(ids))), self._shape)

    @cached_property
    def rates(self) -> Any:
        """Of the entities that play one role, the share that play another."""
        usable = np.flatnonzero(self.counts.sizes <= _MOST_ROLES)
        return rates_of(self.matrix[usable[:: 1 + len(usable) // _MOST_ENTITIES]].sign())

    def affinity(self, anchor: np.ndarray, directed: np.ndarray) -> np.ndarray:
        """How often each query's role comes with those of its anchor, on average over them."""
        if len(anchor) > _AT_ONCE:
            parts = (slice(at, at + _AT_ONCE) for at in range(0, len(anchor), _AT_ONCE))
            return np.concatenate([self.affinity(anchor[rows], directed[rows]) for rows in parts])
        own = self.counts.take(anchor)
        own = own._replace(stop=np.minimum(own.stop, own.start + _MOST_ROLES))
        query, at = own.expand()
        found = self._rate_lists.value_of(own.ids[at], directed[query])
        return np.bincount(query, found, len(anchor)) / own.sizes.clip(min=1)

    @cached_property
    def _rate_lists(self) -> Lists:
        return Lists.packed(self.rates.indices, np.diff(self.rates.indptr), self.rates.data)


def rates_of(holds: Any) -> Any:
    """Of the rows that hold one column, the share that hold another."""
    rates = (holds.T @ holds).multiply(1 / (1 + holds.sum(0))[:, None]).tocsr()
    return rates.astype(np.float32).sorted_indices()
