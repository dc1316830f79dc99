"""Seeded shuffles and negatives."""

from typing import Any

import numpy as np
from numpy import uint64 as u64

from dglwa._kernels.jit import inline, kernel
from dglwa._kernels.row import prefetch
from dglwa._kernels.search import Lists, holds


@inline
def _draw(seed: Any, counter: int, size: int) -> int:
    """Number `counter` of a SplitMix64 stream, brought into range(size)."""
    z = u64(seed) + u64(counter) * u64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
    return int(np.int64(np.int64(z >> u64(11)) * 2.0**-53 * size))


@kernel
def fill_shuffled(order: np.ndarray, seed: int) -> None:
    for i in range(len(order)):
        j = _draw(seed, i, i + 1)
        order[i] = order[j]
        order[j] = i


@kernel
def fill_examples(
    out: np.ndarray,
    triples: np.ndarray,
    order: np.ndarray,
    both: bool,
    head_share: np.ndarray,
    seed: int,
) -> None:
    """Write the anchor, directed relation, answer and weight of each triple in `order`.

    With `both`, a number's last bit says which side is asked. Otherwise the side is drawn.
    """
    for i in range(len(order)):
        prefetch(triples, 4 * (order[min(i + 16, len(order) - 1)] >> both), 4)
        triple = triples[order[i] >> both]
        drawn = _draw(seed, i, 1 << 24) < head_share[triple[1]] * (1 << 24)
        asks_head = order[i] & 1 if both else np.int64(drawn)
        out[0, i], out[2, i] = triple[2 * asks_head], triple[2 - 2 * asks_head]
        out[1, i], out[3, i] = triple[1] + asks_head * len(head_share), triple[3]


@kernel
def fill_negatives(
    out: np.ndarray,
    directed: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    lists: Lists,
    seed: int,
) -> bool:
    """Fill row i from its relation's range of entities, less those in list i.

    It draws a place among the free entities and finds that entity, so it never retries.
    Returns False if some row has none free.
    """
    k, (known, start, stop, _) = out.shape[1], lists
    for i in range(len(out)):
        first, taken = low[directed[i]], stop[i] - start[i]
        if high[directed[i]] - first <= taken:
            return False
        for j in range(k):
            free = first + _draw(seed, i * k + j, high[directed[i]] - first - taken)
            skipped, size = np.int64(0), np.int64(taken)
            while size > 0:  # count the known entities that come before it
                half = size >> 1
                before = known[start[i] + skipped + half] - skipped - half <= free
                skipped = skipped + half + 1 if before else skipped
                size = size - half - 1 if before else half
            out[i, j] = free + skipped
    return True


@kernel
def put_nearby(
    out: np.ndarray,
    count: int,
    anchor: np.ndarray,
    directed: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    known: Lists,
    starts: np.ndarray,
    seed: int,
) -> None:
    """Overwrite `count` columns with the anchor, then with the ends of walks of 1 and 2 steps.

    Entity e's neighbours start at `known.ids[starts[e]]`. A known answer, or an entity of another
    type, leaves the negative that was there.
    """
    for i in range(len(out)):
        for j in range(count):
            at = anchor[i]
            for step in range(min(j, 2 - j % 2)):
                degree = starts[at + 1] - starts[at]
                at = known.ids[starts[at] + _draw(seed, 2 * (i * count + j) + step, degree)]
            fits = low[directed[i]] <= at < high[directed[i]]
            if fits and not holds(known.ids, known.start[i], known.stop[i], at):
                out[i, j] = at
