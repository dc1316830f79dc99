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
            entity = match_entities(old, schema)
            relation = match_relations(old, schema)
            yield Triples.of(entity[triples.head], relation[triples.relation], entity[triples.tail])

    def _between_entities_of(self, schema: Schema) -> Triples:
        moved = Triples.join(self._moved(schema))
        return moved[(moved.head >= 0) & (moved.tail >= 0)]

    def restated_by(self, triples: Triples, restatements: Restatements) -> np.ndarray:
        """Which of a graph's triples state a fact that was seen."""
        schema, facts = restatements.schema, restatements.keys(triples)
        seen = self._between_entities_of(schema)
        named = seen[seen.relation >= 0]
        # A fact that is gone may be here under any other relation, and either way round.
        gone = Triples.join(
            [seen[seen.relation < 0], named[~np.isin(restatements.keys(named), facts)]]
        )
        pairs = np.append(gone.pair_keys(schema), gone.reversed().pair_keys(schema))
        return np.isin(facts, restatements.keys(named)) | np.isin(triples.pair_keys(schema), pairs)

    def flattering(self, graph: FlatGraph) -> Iterator[str]:
        """A notice for each given split that holds facts that were seen."""
        if not graph.is_split:
            return
        triples = graph.everything()
        is_seen = self.restated_by(triples, Restatements.find(graph.schema, triples))
        _, *held_out = np.split(is_seen, np.cumsum([len(graph.train), len(graph.valid)]))
        for name, part in zip(("valid", "test"), held_out, strict=True):
            if part.any():
                yield (
                    f"An earlier run trained on {part.sum():,} of the {name} triples, or on their "
                    "restatements, which flatters their figures."
                )
