"""Six queries against two machine vectors of candidates, held in registers.

Every score sums its terms in the same order wherever it lies in a tile, so equal vectors tie
exactly. A library's matrix product does not promise that, and has no L1 form.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from dglwa._kernels.jit import inline, kernel
from dglwa._kernels.row import TILE_LANES, blank, load, splat, store

ROWS, LANES = 6, TILE_LANES
LINE = 16  # the floats in a cache line


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def _aligned(make: Any, *shape: int) -> np.ndarray:
    """Floats that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    flat: np.ndarray = make(size + LINE, np.float32)
    skip = -flat.ctypes.data % 64 // 4
    return flat[skip : skip + size].reshape(shape)


aligned_zeros, aligned_empty = partial(_aligned, np.zeros), partial(_aligned, np.empty)


@inline
def tile(comparator: Any, left: Any, right: Any, depth: int, out: Any) -> None:
    """Fill a ROWS x LANES block of scores. Positions and strides count floats.

    `left` is (array, position, stride of a row, stride of a term), `right` is (array, position,
    stride of a term), and `out` is (array, position, stride of a row, whether to add to it).
    """
    a, a_at, a_row, a_step = left
    b, b_at, b_step = right
    c, c_at, c_row, add = out
    s0 = s1 = s2 = s3 = s4 = s5 = blank(LANES)
    for _ in range(depth):
        k = load(b, b_at, comparator)
        s0 = comparator.add_terms(s0, splat(a, a_at, comparator), k)
        s1 = comparator.add_terms(s1, splat(a, a_at + a_row, comparator), k)
        s2 = comparator.add_terms(s2, splat(a, a_at + 2 * a_row, comparator), k)
        s3 = comparator.add_terms(s3, splat(a, a_at + 3 * a_row, comparator), k)
        s4 = comparator.add_terms(s4, splat(a, a_at + 4 * a_row, comparator), k)
        s5 = comparator.add_terms(s5, splat(a, a_at + 5 * a_row, comparator), k)
        a_at += a_step
        b_at += b_step
    if add:
        s0, s1 = s0 + load(c, c_at, LANES), s1 + load(c, c_at + c_row, LANES)
        s2, s3 = s2 + load(c, c_at + 2 * c_row, LANES), s3 + load(c, c_at + 3 * c_row, LANES)
        s4, s5 = s4 + load(c, c_at + 4 * c_row, LANES), s5 + load(c, c_at + 5 * c_row, LANES)
    store(c, c_at, comparator.finish(s0))
    store(c, c_at + c_row, comparator.finish(s1))
    store(c, c_at + 2 * c_row, comparator.finish(s2))
    store(c, c_at + 3 * c_row, comparator.finish(s3))
    store(c, c_at + 4 * c_row, comparator.finish(s4))
    store(c, c_at + 5 * c_row, comparator.finish(s5))


@kernel
def fill_panels(
    rows: np.ndarray, ids: np.ndarray, panels: np.ndarray, part: int, parts: int
) -> None:
    """Lay `rows[ids]` out as (groups of LANES candidates, width, LANES)."""
    groups = -(-len(ids) // LANES)
    for group in range(groups * part // parts, groups * (part + 1) // parts):
        panel = panels[group]
        for lane in range(min(LANES, len(ids) - group * LANES)):
            row = rows[ids[group * LANES + lane]]
            for d in range(len(row)):
                panel[d, lane] = row[d]
