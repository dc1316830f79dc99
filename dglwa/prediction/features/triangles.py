"""What the neighbours that a triple's two ends share say of it."""

import numpy as np

from dglwa._kernels.predict.triangles import NAMES, describe_triangles
from dglwa._kernels.search import Lists
from dglwa._kernels.threads import spread
from dglwa.graph.triples import Triples
from dglwa.prediction.forest import Features


class Triangles:
    """Any relation links two entities, with the mean weight of all the rows between them.

    `rows` must hold every link of the entities that will be asked about. `degree` is of them all.
    """

    def __init__(self, rows: Triples, degree: np.ndarray) -> None:
        rows = rows[rows.head != rows.tail]
        ends = np.append(rows.head, rows.tail).astype(np.int64), np.append(rows.tail, rows.head)
        keys, pair = np.unique(ends[0] << 32 | ends[1], return_inverse=True)
        means = np.bincount(pair, np.tile(rows.weight, 2)) / np.bincount(pair)
        sizes = np.bincount(keys >> 32, minlength=len(degree))
        self.neighbours = Lists.packed(keys & 0xFFFFFFFF, sizes, means.astype(np.float32))
        self.degree = degree

    def __call__(self, asked: Triples) -> Features:
        out = np.empty((len(NAMES), len(asked)), np.float32)
        inputs = self.neighbours, self.degree, asked.head, asked.tail, out
        spread(describe_triangles, *inputs, most=1 + len(asked) // 1000)
        return {f"triangles {name}": column for name, column in zip(NAMES, out, strict=True)}
