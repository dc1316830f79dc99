"""How many entities of a list are neighbours of a candidate answer."""

import numpy as np

from dglwa._kernels.jit import kernel
from dglwa._kernels.search import Lists, holds

MOST = 256  # entities looked up; between two hubs they are thinned evenly


@kernel
def overlaps(
    first: Lists, second: Lists, degree: np.ndarray, out: np.ndarray, part: int, parts: int
) -> None:
    """Fill (2, lists): the cosine of the two sets, and the sum of 1 / degree on their overlap."""
    for i in range(out.shape[1] * part // parts, out.shape[1] * (part + 1) // parts):
        few, many = first, second
        if few.stop[i] - few.start[i] > many.stop[i] - many.start[i]:
            few, many = many, few
        size = few.stop[i] - few.start[i]
        step, count, rarity = 1 + size // MOST, 0, 0.0
        for j in range(few.start[i], few.stop[i], step):
            if holds(many.ids, many.start[i], many.stop[i], few.ids[j]):
                count, rarity = count + step, rarity + step / degree[few.ids[j]]
        out[0, i] = count / np.sqrt(max(1, size * (many.stop[i] - many.start[i])))
        out[1, i] = rarity
