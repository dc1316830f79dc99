"""A graph's facts, and the false ones that an audit plants among them to learn from."""

from dataclasses import dataclass, replace

import numpy as np

from dglwa._kernels.search import Lists, locate
from dglwa.graph.restatement_rates import RestatementRates
from dglwa.graph.restatements import Restatements
from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples
from dglwa.lazy import cached_property
from dglwa.prediction.features.weights import FOLDS, Folds

_WELL_TYPED = 0.7  # the share of decoys whose new end plays that role elsewhere


@dataclass(frozen=True)
class Facts:
    """Distinct triples, where a triple and its restatements are one fact."""

    rows: Triples
    restatements: Restatements

    @classmethod
    def of(cls, schema: Schema, rows: Triples) -> "Facts":
        return cls(rows, Restatements.find(schema, rows))

    @property
    def schema(self) -> Schema:
        return self.restatements.schema

    @cached_property
    def _grouped(self) -> tuple[np.ndarray, ...]:
        return np.unique(self.restatements.keys(self.rows), True, True, True)

    @property
    def first(self) -> np.ndarray:
        """Each fact's first row, which stands for it."""
        return self._grouped[1]

    @property
    def of_row(self) -> np.ndarray:
        return self._grouped[2]

    @property
    def sizes(self) -> np.ndarray:
        return self._grouped[3]

    def folds(self, rng: np.random.Generator) -> Folds:
        """Of the facts and of the rows, so that a fact is described without its own rows."""
        fold = rng.integers(FOLDS, size=len(self.first), dtype=np.int8)
        return fold, fold[self.of_row]

    def other_links(self) -> np.ndarray:
        """(2, facts): in how many other facts each one's head and tail take part."""
        own = self.rows[self.first]
        return np.asarray(own.degrees(self.schema)[np.stack([own.head, own.tail])] - 1)

    def decoys(self, count: int, rng: np.random.Generator) -> Triples:
        """The rows of about so many new facts. Each is a real one with one end exchanged.

        Ends are drawn as often as they occur, so degrees and weights do not give a decoy away. Half
        are restated as the real fact was, and so are all those of a symmetric relation.
        """
        schema, copied = self.schema, rng.integers(len(self.first), size=count)
        real, is_tail = self.rows[self.first[copied]], rng.random(count) < 0.5
        directed = np.where(is_tail, real.relation, schema.inverse(real.relation))
        _, asked, answer = self.rows.queries(schema)
        of_type = _by_kind(answer, schema.answer_types[asked]).take(schema.answer_types[directed])
        usual, others = self.usual_answers(directed, rng), _one_of_each(of_type, rng)
        new = np.where(rng.random(count) < _WELL_TYPED, usual, others)
        old = np.where(is_tail, real.tail, real.head)
        fake = replace(
            real, head=np.where(is_tail, real.head, new), tail=np.where(is_tail, new, real.tail)
        )
        keys = self.restatements.keys(fake)
        is_kept = np.isin(np.arange(count), np.unique(keys, return_index=True)[1])
        is_kept &= (locate(self._grouped[0], keys) < 0) & (fake.head != fake.tail)
        is_kept &= real.head != real.tail

        canonical = RestatementRates.find(schema, self.rows).canonical
        is_restated = (rng.random(count) < 0.5) | (
            canonical[schema.inverse(real.relation)] == real.relation
        )
        members = _by_kind(np.arange(len(self.rows)), self.of_row).take(copied)
        sizes = is_kept * np.where(is_restated, members.sizes, 1)
        owner, at = members._replace(stop=members.start + sizes).expand()
        rows = self.rows[members.ids[at]]
        head, tail = (
            np.where(end == old[owner], new[owner], end) for end in (rows.head, rows.tail)
        )
        return replace(rows, head=head, tail=tail)

    def usual_answers(self, directed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each directed relation given, the answer of one of its triples."""
        return _one_of_each(self._answers.take(directed), rng)

    @cached_property
    def _answers(self) -> Lists:
        _, directed, answer = self.rows.queries(self.schema)
        return _by_kind(answer, directed)


def _by_kind(values: np.ndarray, kinds: np.ndarray) -> Lists:
    return Lists.packed(values[np.argsort(kinds, kind="stable")], np.bincount(kinds))


def _one_of_each(lists: Lists, rng: np.random.Generator) -> np.ndarray:
    return np.asarray(lists.ids[rng.integers(lists.start, lists.stop)])
