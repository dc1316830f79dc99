"""Solves (X'X + penalty I) y = b for a sparse X, by conjugate gradients on many b at once."""

from typing import Any, NamedTuple

import numpy as np

from dglwa._kernels.jit import inline, kernel
from dglwa._kernels.row import blank, load, multiply_add, positive, store, total

LANES = 32  # right-hand sides, each in its own lane of a row


class Sparse(NamedTuple):
    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray


@inline
def _row_times(matrix: Sparse, row: int, dense: np.ndarray) -> Any:
    summed = blank(LANES)
    for at in range(np.uint64(matrix.indptr[row]), np.uint64(matrix.indptr[row + 1])):
        rows = load(dense, matrix.indices[at] * LANES, LANES)
        summed = multiply_add(rows, matrix.data[at], summed)
    return summed


@kernel
def solve_ridge(
    x: Sparse,
    transposed: Sparse,
    penalty: float,
    tolerance: float,
    most_steps: int,
    residual: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
    out: np.ndarray,
) -> None:
    """`residual` starts as b, and `out` as 0. A lane stops by itself, so none affects another."""
    (direction, product, of_rows), size, tiny = scratch, len(out), np.float32(1e-30)
    squares = blank(LANES)
    for at in range(0, size * LANES, LANES):
        row = load(residual, at, LANES)
        store(direction, at, row)
        squares = multiply_add(row, row, squares)
    enough = squares * np.float32(tolerance * tolerance)
    for _ in range(most_steps):
        is_open = positive(squares - enough)
        if total(is_open) == 0:
            return
        for i in range(len(of_rows)):
            store(of_rows, i * LANES, _row_times(x, i, direction))
        curvature = blank(LANES)
        for i in range(size):
            row = load(direction, i * LANES, LANES)
            image = multiply_add(row, np.float32(penalty), _row_times(transposed, i, of_rows))
            store(product, i * LANES, image)
            curvature = multiply_add(row, image, curvature)
        step, before, squares = is_open * squares / (curvature + tiny), squares, blank(LANES)
        for at in range(0, size * LANES, LANES):
            store(out, at, multiply_add(load(direction, at, LANES), step, load(out, at, LANES)))
            row = load(residual, at, LANES) - load(product, at, LANES) * step
            store(residual, at, row)
            squares = multiply_add(row, row, squares)
        kept = is_open * squares / (before + tiny)
        for at in range(0, size * LANES, LANES):
            row = multiply_add(load(direction, at, LANES), kept, load(residual, at, LANES))
            store(direction, at, row)
