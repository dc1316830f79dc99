"""The triples that a chain of warm starts has trained on. Holding one out would leak."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dglwa.graph.matching import match_entities, match_relations
from dglwa.graph.restatements import Restatements
from dglwa.graph.schema import Schema
from dglwa.graph.triples import FlatGraph, Triples


@dataclass(frozen=True)
class SeenTriples:
    """The training triples of each earlier run, under its own schema."""

    runs: tuple[tuple[Schema, Triples], ...] = ()

    def __len__(self) -> int:
        return len(self.runs)

    def adding(self, schema: Schema, train: Triples) -> "SeenTriples":
        """With one more run. Earlier triples that it holds too need no record of their own."""
        known, runs = train.keys(schema), []
        for (old, triples), moved in zip(self.runs, self._moved(schema), strict=True):
            is_new = (np.min(moved.columns[:3], 0) < 0) | ~np.isin(moved.keys(schema), known)
            runs += [(old, triples[is_new])] * bool(is_new.any())
        return SeenTriples((*runs, (schema, train)))

    def _moved(self, schema: Schema) -> Iterator[Triples]:
        """Each run's triples in another schema's ids, which are -1 where it has none."""
        for old, triples in self.runs:
            entity, relation = match_entities(old, schema), match_relations(old, schema)
            yield Triples.of(entity[triples.head], relation[triples.relation], entity[triples.tail])

    def _between_entities_of(self, schema: Schema) -> Triples:
        moved = Triples.join(self._moved(schema))
        return moved[(moved.head >= 0) & (moved.tail >= 0)]

    def restated_by(self, triples: Triples, restatements: Restatements) -> np.ndarray:
        """Which triples state a fact that was seen."""
        schema = restatements.schema
        seen = self._between_entities_of(schema)
        is_seen = np.isin(restatements.keys(triples), restatements.keys(seen[seen.relation >= 0]))
        # A relation that is gone may be here under any other name, and either way round.
        gone = seen[seen.relation < 0]
        pairs = np.append(gone.pair_keys(schema), gone.reversed().pair_keys(schema))
        return is_seen | np.isin(triples.pair_keys(schema), pairs)

    def flattering(self, graph: FlatGraph) -> Iterator[str]:
        """A notice for each given split that holds triples that were seen."""
        seen = self._between_entities_of(graph.schema)
        keys = seen[seen.relation >= 0].keys(graph.schema)
        for name in ("valid", "test"):
            if count := np.isin(graph.splits[name].keys(graph.schema), keys).sum():
                yield (
                    f"An earlier run trained on {count:,} of the {name} triples, which flatters "
                    "their figures."
                )
