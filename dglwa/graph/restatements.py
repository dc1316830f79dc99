"""Finds the triples that state one fact, so that no split parts them.

A triple is restated by its reverse, and by its copy under an inverse or a duplicate relation.
Other triples about the same pair are facts of their own.
"""

from dataclasses import dataclass

import numpy as np

from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples

# The share of the larger relation's pairs that the other must hold, beyond chance. Relations often
# agree on a pair in their own right, and seldom on its reverse.
_DUPLICATE, _INVERSE = 0.7, 0.45
# An inverse may also be listed for just some facts, or stand for the inverses of several relations.
_PARTIAL_INVERSE, _FEWEST_PARTIAL = 0.6, 10
_UNIVERSAL = 0.8  # the share of a relation's entities that have a loop


@dataclass(frozen=True)
class Restatements:
    """Which of a graph's relations restate each other."""

    schema: Schema
    family: np.ndarray  # relations that restate each other have the same number here
    found: list[tuple[int, int, bool]]  # two relations, and whether one is the other's inverse

    @classmethod
    def find(cls, schema: Schema, triples: Triples) -> "Restatements":
        family, found = np.arange(schema.num_relations), _overlapping(schema, triples)
        found = sorted({*found, *_named_reverses(schema)})
        if found:
            from scipy.sparse import coo_array
            from scipy.sparse.csgraph import connected_components

            first, second, _ = np.array(found, np.int32).T
            links = coo_array((np.ones(len(found)), (first, second)), (len(family),) * 2)
            family = connected_components(links, directed=False)[1]
        return cls(schema, family, found)

    def keys(self, triples: Triples) -> np.ndarray:
        """One integer for each fact. A triple and its restatements share theirs."""
        low, high = ordered_ends(triples)
        return self.schema.key(low, self.family[triples.relation], high)

    def describe(self, most: int = 3) -> str:
        names = self.schema.relations
        parts = [
            f"{names[second]} is {'the inverse' if is_inverse else 'a duplicate'} of {names[first]}"
            for first, second, is_inverse in self.found[:most]
        ]
        parts += [f"and {len(self.found) - most:,} more like these"] * (len(self.found) > most)
        return "; ".join(parts)


def ordered_ends(triples: Triples) -> tuple[np.ndarray, np.ndarray]:
    return np.minimum(triples.head, triples.tail), np.maximum(triples.head, triples.tail)


def _named_reverses(schema: Schema) -> list[tuple[int, int, bool]]:
    """The types that `dgl.AddReverse` made, however few of their edges are left."""
    number = {edge_type: i for i, edge_type in enumerate(schema.edge_types)}
    reverses = {(v, name[4:], u): i for (u, name, v), i in number.items() if name[:4] == "rev_"}
    pairs = [(number[edge_type], reverses[edge_type]) for edge_type in number.keys() & reverses]
    return [(min(pair), max(pair), True) for pair in pairs]


def _overlapping(schema: Schema, triples: Triples) -> list[tuple[int, int, bool]]:
    """The relations that hold nearly the same pairs, the same way round or reversed."""
    if schema.num_relations == 1:
        return []
    triples = triples[triples.head != triples.tail]
    sizes, first, second, overlap, agreement = _pair_overlaps(schema, triples)
    larger, smaller = (pick(sizes[first], sizes[second]) for pick in (np.maximum, np.minimum))
    type_sizes = np.diff(schema.offsets).astype(float)[schema.answer_types]
    possible = type_sizes[first] * type_sizes[schema.inverse(first)]
    possible /= 1 + (schema.answer_types[first] == schema.answer_types[schema.inverse(first)])
    chance = larger * (smaller / possible)

    def reaches(share: float, size: np.ndarray) -> np.ndarray:
        return overlap - chance >= share * (size - chance)

    is_inverse = agreement < -overlap / 2
    is_partial = reaches(_PARTIAL_INVERSE, smaller) & (smaller >= _FEWEST_PARTIAL)
    tied = reaches(_DUPLICATE, larger) | is_inverse & (reaches(_INVERSE, larger) | is_partial)
    return sorted(zip(*(x[tied].tolist() for x in (first, second, is_inverse)), strict=True))


def _pair_overlaps(schema: Schema, triples: Triples) -> tuple[np.ndarray, ...]:
    """Each relation's count of unordered pairs. Then, for each two relations that share pairs: the
    two, how many they share, and how many more of those point the same way than the opposite.
    """
    from scipy.sparse import csr_array, triu

    count, (low, high) = schema.num_relations, ordered_ends(triples)
    # The key holds all that is needed, since a plain sort is far quicker than an indirect one.
    keys = (low.astype(np.int64) * schema.num_entities + high) * count + triples.relation
    keys = keys * 2 + (triples.head == low)
    keys.sort()
    pair = keys // (2 * count)
    repeats_pair = pair[1:] == pair[:-1]
    is_shared = np.zeros(len(keys), bool)
    is_shared[1:] = repeats_pair
    is_shared[:-1] |= repeats_pair
    keys, pair = keys[is_shared], pair[is_shared]
    row, relation = np.cumsum(np.diff(pair, prepend=-1) > 0), keys // 2 % count
    shape = (len(keys) + 1, count)
    direction = csr_array((keys % 2 * 2.0 - 1, (row, relation)), shape).sign()
    holds = csr_array((np.ones(len(keys)), (row, relation)), shape).sign()
    listed_again = np.bincount(relation, minlength=count) - holds.sum(0)
    sizes = np.bincount(triples.relation, minlength=count) - listed_again
    overlap = triu(holds.T @ holds, 1).tocoo()
    if not overlap.nnz:
        return sizes, *np.zeros((4, 0), int)
    agreement = (direction.T @ direction).tocsr()[overlap.row, overlap.col]
    return sizes, overlap.row, overlap.col, overlap.data, np.ravel(agreement)


def universal_loops(schema: Schema, triples: Triples) -> np.ndarray:
    """Which triples are loops under a relation where nearly every entity has one."""
    is_loop, count = triples.head == triples.tail, schema.num_relations
    if not is_loop.any():
        return is_loop
    loops = np.bincount(triples.relation[is_loop], minlength=count)
    looped = triples[loops[triples.relation] > 0]
    ends = np.append(looped.head, looped.tail).astype(np.int64) * count
    ends += np.tile(looped.relation, 2)
    ends.sort()
    entities = np.bincount(ends[np.diff(ends, prepend=-1) > 0] % count, minlength=count)
    return is_loop & (loops >= _UNIVERSAL * entities)[triples.relation]
