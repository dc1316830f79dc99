"""Picks out the best of each query's candidates, and finds entities in such lists."""

import numpy as np

from dglwa._kernels.jit import kernel
from dglwa._kernels.search import Lists

MOST_QUERIES = 256  # in one call of `best_first`, whose sort keys give them 8 bits
_PLACE_BITS = 24
_BUCKETS, _BUCKET_SHIFT = 1 << 11, 20  # by a positive float's exponent and first three bits


def best_first(found: Lists, known: Lists, bounds: np.ndarray, sizes: np.ndarray) -> Lists:
    """The `sizes` highest positive values of each list, in order, without the `known` entities.

    `bounds` has a row for each query: the range of its answers, and one entity to leave out.
    """
    room = np.minimum(found.stop - found.start, 1 << _PLACE_BITS).sum()
    keys, ids = np.empty(room + 1, np.uint64), np.empty(room + 1, np.int32)
    counts, is_barred = np.zeros(len(sizes), np.int64), np.zeros(bounds.max() + 1, np.int8)
    bits = np.ascontiguousarray(found.values, np.float32).view(np.int32)
    scratch = is_barred, np.empty(_BUCKETS, np.int64)
    _sort_keys(found._replace(values=bits), known, bounds, sizes, scratch, keys, ids, counts)
    first = np.cumsum(counts) - counts
    owner, at = Lists(ids, first, first + np.minimum(counts, sizes)).expand()
    keys = np.sort(keys[: counts.sum()])[at]  # NumPy's vectorised sort beats a heap by far
    values = (~(keys >> np.uint64(_PLACE_BITS)).astype(np.uint32)).view(np.float32)
    place = (keys & np.uint64((1 << _PLACE_BITS) - 1)).astype(np.int64)
    return Lists.packed(ids[first[owner] + place], np.minimum(counts, sizes), values)


@kernel
def _sort_keys(
    found: Lists,
    known: Lists,
    bounds: np.ndarray,
    sizes: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray],
    keys: np.ndarray,
    ids: np.ndarray,
    counts: np.ndarray,
) -> None:
    """A key of query, value and place for each candidate in the buckets that hold the best."""
    (is_barred, histogram), used = scratch, 0
    for i in range(len(sizes)):
        low, high, barred = bounds[i, 0], bounds[i, 1], bounds[i, 2]
        wanted, least = sizes[i] + 1 + known.stop[i] - known.start[i], 1
        if found.stop[i] - found.start[i] > 2 * wanted:
            histogram[:] = 0
            for at in range(found.start[i], found.stop[i]):
                bucket = max(found.values[at], 0) >> _BUCKET_SHIFT
                histogram[bucket] += low <= found.ids[at] < high
            bucket = _BUCKETS
            while wanted > 0 and bucket > 0:
                bucket -= 1
                wanted -= histogram[bucket]
            least = max(1, bucket << _BUCKET_SHIFT)
        for entity in known.ids[known.start[i] : known.stop[i]]:
            is_barred[entity] = 1
        count = 0
        for at in range(found.start[i], found.stop[i]):
            entity, value = found.ids[at], found.values[at]
            if value >= least and low <= entity < high and entity != barred:
                descending = np.uint64(np.uint32(~value)) << np.uint64(_PLACE_BITS)
                keys[used + count] = np.uint64(i) << np.uint64(56) | descending | np.uint64(count)
                ids[used + count] = entity
                count += (not is_barred[entity]) & (count < (1 << _PLACE_BITS) - 1)
        for entity in known.ids[known.start[i] : known.stop[i]]:
            is_barred[entity] = 0
        counts[i], used = count, used + count


def positions(lists: Lists, wanted: Lists, entities: int) -> np.ndarray:
    """For each element of `wanted`, end to end: its position in `lists.ids`, or -1.

    Neither needs to be sorted.
    """
    out = np.empty((wanted.stop - wanted.start).sum(), np.int64)
    _positions(lists, wanted, np.zeros(entities, np.int64), out)
    return out


@kernel
def _positions(lists: Lists, wanted: Lists, after: np.ndarray, out: np.ndarray) -> None:
    used = 0
    for i in range(len(lists.start)):
        for at in range(lists.start[i], lists.stop[i]):
            after[lists.ids[at]] = at + 1
        for entity in wanted.ids[wanted.start[i] : wanted.stop[i]]:
            out[used] = after[entity] - 1
            used += 1
        for at in range(lists.start[i], lists.stop[i]):
            after[lists.ids[at]] = 0
