"""The weights of a query's known answers, by how much each resembles the answer asked about."""

import numpy as np

from dglwa._kernels.jit import kernel
from dglwa._kernels.row import load, total
from dglwa._kernels.search import Lists

WIDTH = 32  # of the unit vectors that are compared
MOST = 128  # answers looked at; a hub's are thinned evenly
NONE = -2.0


@kernel
def lookalike_weights(
    vectors: np.ndarray,
    answer: np.ndarray,
    known: Lists,
    own_fold: np.ndarray,
    known_fold: np.ndarray,
    out: np.ndarray,
    part: int,
    parts: int,
) -> None:
    """Fill (3, queries): the best cosine, its weight, and a mean that favours the like."""
    for i in range(len(answer) * part // parts, len(answer) * (part + 1) // parts):
        asked = load(vectors, answer[i] * WIDTH, WIDTH)
        best = nearest = NONE
        summed = whole = 0.0
        for j in range(known.start[i], known.stop[i], 1 + (known.stop[i] - known.start[i]) // MOST):
            if known.ids[j] != answer[i] and known_fold[j] != own_fold[i]:
                cosine = total(asked * load(vectors, known.ids[j] * WIDTH, WIDTH))
                if cosine > best:
                    best, nearest = cosine, known.values[j]
                likeness = (0.5 + 0.5 * cosine) ** 32
                summed, whole = summed + likeness * known.values[j], whole + likeness
        out[0, i], out[1, i], out[2, i] = best, nearest, summed / whole if whole > 0 else NONE
