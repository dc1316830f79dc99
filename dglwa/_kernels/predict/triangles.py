"""Describes the neighbours that two entities share, and the weights of the links to them."""

import numpy as np

from dglwa._kernels.jit import kernel
from dglwa._kernels.predict.lookalikes import NONE
from dglwa._kernels.search import Lists, lower_bound

NAMES = ("count", "allocation", "weaker", "stronger", "gap", "best", "nearest", "head side")
_MOST = 256  # neighbours of the quieter end that are looked at; more are thinned evenly


@kernel
def describe_triangles(
    neighbours: Lists,
    degree: np.ndarray,
    head: np.ndarray,
    tail: np.ndarray,
    out: np.ndarray,
    part: int,
    parts: int,
) -> None:
    """Fills a row of `out` for each of NAMES. A link between the two ends plays no part.

    Means count a shared neighbour by 1 / its degree. `best` is the highest weaker link, and
    `nearest` the weaker link beside the strongest of all.
    """
    ids, start, stop, weight = neighbours
    for i in range(len(head) * part // parts, len(head) * (part + 1) // parts):
        is_swapped = stop[head[i]] - start[head[i]] > stop[tail[i]] - start[tail[i]]
        quiet, busy = (tail[i], head[i]) if is_swapped else (head[i], tail[i])
        step, at = 1 + (stop[quiet] - start[quiet]) // _MOST, start[busy]
        count = mass = weaker = stronger = squares = of_head = 0.0
        best = nearest = strongest = NONE
        for own in range(start[quiet], stop[quiet], step):
            at = lower_bound(ids, at, stop[busy], ids[own])
            if at < stop[busy] and ids[at] == ids[own]:
                low, high = min(weight[own], weight[at]), max(weight[own], weight[at])
                share = 1 / degree[ids[at]]
                count, mass, best = count + step, mass + share, max(best, low)
                weaker, stronger = weaker + share * low, stronger + share * high
                squares += share * (high - low) ** 2
                of_head += share * (weight[at] if is_swapped else weight[own])
                if high + 0.01 * low > strongest:
                    strongest, nearest = high + 0.01 * low, low
        out[0, i], out[1, i], out[5, i], out[6, i] = count, mass * step, best, nearest
        for row, total in ((2, weaker), (3, stronger), (4, squares), (7, of_head)):
            out[row, i] = total / mass if count else NONE
