"""A weighted sample of all the queries that a graph allows, for judging its answers as a whole.

Users also ask about entities that lack nothing, so held-out queries alone would flatter a model.
"""

from typing import NamedTuple

import numpy as np

from dglwa._kernels.search import locate
from dglwa.graph.triples import Triples
from dglwa.prediction.context import Context

_UNLIKELY = 0.15  # the share of a sample that is spent on queries with no sign of an answer


class Queries(NamedTuple):
    """Distinct ones, by directed relation. Each stands for `weight` of its kind."""

    anchor: np.ndarray
    directed: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, anchor: np.ndarray, directed: np.ndarray, weight: np.ndarray) -> "Queries":
        order = np.lexsort((anchor, directed))
        return cls(anchor[order].astype(np.int32), directed[order].astype(np.int32), weight[order])

    def take(self, rows: np.ndarray | slice) -> "Queries":
        return Queries(*(column[rows] for column in self))

    def keys(self) -> np.ndarray:
        """They are in ascending order."""
        return query_keys(self.anchor, self.directed)

    def joined(self, other: "Queries") -> "Queries":
        return Queries.of(*map(np.append, self, other))


def query_keys(anchor: np.ndarray, directed: np.ndarray) -> np.ndarray:
    return directed.astype(np.int64) << 32 | anchor


def queries_of(context: Context, triples: Triples) -> Queries:
    """Those that the triples answer, with a symmetric relation asked one way only."""
    anchor, directed, _ = triples.queries(context.flat.schema)
    schema, directed = context.flat.schema, context.rates.canonical[directed]
    anchor, directed, _ = schema.distinct_by_relation(anchor, directed)
    return Queries(anchor, directed, np.ones(len(anchor)))


def in_classes(queries: Queries, most: int) -> list[Queries]:
    """Random classes of about `most` queries or fewer, each of which stands for them all."""
    count = -(-len(queries.anchor) // most)
    drawn = np.random.default_rng(0).permutation(len(queries.anchor)) % max(count, 1)
    whole = queries._replace(weight=queries.weight * count)
    return [whole.take(drawn == i) for i in range(count)]


def apart_from(sample: Queries, held_out: Queries) -> Queries:
    return sample.take(locate(held_out.keys(), sample.keys()) < 0)


def draw(context: Context, size: int) -> Queries:
    """About `size` queries, or all if there are no more. No held-out triple has a say in them."""
    schema, rng = context.flat.schema, np.random.default_rng(context.seed)
    directed = np.unique(context.rates.canonical)
    low, high = (bound.astype(np.int64) for bound in schema.answer_range(schema.inverse(directed)))
    ends, likely = np.cumsum(high - low), _likely(context)

    chance = np.ones(len(likely.weight))
    for _ in range(4 * (len(chance) > size)):  # the room that certain ones leave goes to the others
        is_sure = chance > 1
        scale = ((1 - _UNLIKELY) * size - is_sure.sum()) / likely.weight[~is_sure].sum()
        chance = likely.weight * scale
    chance = chance.clip(max=1)
    kept = likely._replace(weight=1 / chance).take(rng.random(len(chance)) < chance)

    wanted, unlikely = max(_UNLIKELY * size, size - len(kept.anchor)), ends[-1] - len(chance)
    count = int(min(ends[-1], np.ceil(wanted * ends[-1] / max(1, unlikely))))
    drawn = rng.choice(ends[-1], count, replace=False)
    side = np.searchsorted(ends, drawn, "right")
    others = Queries.of(
        high[side] - (ends[side] - drawn), directed[side], np.full(count, ends[-1] / count)
    )
    return kept.joined(apart_from(others, likely))


def _likely(context: Context) -> Queries:
    """The queries with a known answer, in either direction, weighted by how many they have."""
    schema, index = context.flat.schema, context.rule_base.index
    anchor, directed, counts = index.run_entity, index.runs.relation, np.diff(index.runs.start)
    own, back = (
        query_keys(anchor, context.rates.canonical[d]) for d in (directed, schema.inverse(directed))
    )
    # Only where a relation's tails are often heads too does one role suggest the other.
    has_both = locate(np.sort(own), back) >= 0
    is_mutual = np.bincount(directed, has_both) > 0.05 * np.bincount(directed)
    is_mutual = is_mutual[directed]
    keys, place = np.unique(np.append(own, back[is_mutual]), return_inverse=True)
    weight = np.bincount(place, np.append(counts, counts[is_mutual] / 2))
    return Queries.of(keys & 0xFFFFFFFF, keys >> 32, 1 + weight)
