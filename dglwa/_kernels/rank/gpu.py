"""Ranking on a GPU, in Triton: distances between all pairs, and the count of an answer's rivals."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from dglwa._kernels.scorers import comparators
from dglwa._kernels.scorers.operators import TINY

DISTANCES = comparators.L1, comparators.L2, comparators.SquaredL2, comparators.Modulus
_L1, _L2, _SQUARED_L2, _MODULUS = map(tl.constexpr, range(len(DISTANCES)))
_TINY = tl.constexpr(float(TINY))
_QUERIES, _KEYS = tl.constexpr(32), tl.constexpr(128)  # in a tile of distances
_SCORES = tl.constexpr(2048)  # that a count reads at once


@triton.jit(do_not_specialize=["rows", "columns", "width"])
def _distances(
    queries: tl.tensor,
    keys: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    width: tl.tensor,
    kind: tl.constexpr,
) -> None:
    """Both tables are transposed, so that a tile reads each coordinate in one piece."""
    across = tl.cdiv(columns, _KEYS)
    row = tl.program_id(0) // across * _QUERIES + tl.arange(0, _QUERIES)[:, None]
    column = tl.program_id(0) % across * _KEYS + tl.arange(0, _KEYS)[None, :]
    queries, keys = queries + tl.minimum(row, rows - 1), keys + tl.minimum(column, columns - 1)
    total = tl.zeros((_QUERIES, _KEYS), tl.float32)
    half = (width // 2).to(tl.int64)
    for _ in range(width // 2 if kind == _MODULUS else width):
        gap = tl.load(queries) - tl.load(keys)
        if kind == _L1:
            total += tl.abs(gap)
        elif kind == _MODULUS:
            imaginary = tl.load(queries + half * rows) - tl.load(keys + half * columns)
            total += tl.sqrt(gap * gap + imaginary * imaginary + _TINY)
        else:
            total += gap * gap
        queries, keys = queries + rows, keys + columns
    if kind == _L2:
        total = tl.sqrt_rn(total)
    tl.store(out + row.to(tl.int64) * columns + column, -total, (row < rows) & (column < columns))


def distances(kernel: type, queries: Tensor, transposed_keys: Tensor) -> Tensor:
    """Minus the distance from each query to each key, by one of `DISTANCES`."""
    (rows, width), columns = queries.shape, transposed_keys.shape[1]
    out = queries.new_empty(rows, columns)
    tiles = triton.cdiv(rows, _QUERIES.value) * triton.cdiv(columns, _KEYS.value)
    tables = queries.T.contiguous(), transposed_keys
    with torch.cuda.device_of(out):
        _distances[(tiles,)](*tables, out, rows, columns, width, DISTANCES.index(kernel))
    return out


@triton.jit(do_not_specialize=["columns", "size"])
def _count(
    scores: tl.tensor,
    columns: tl.tensor,
    size: tl.tensor,
    answers: tl.tensor,
    ids: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    out: tl.tensor,
) -> None:
    row = tl.program_id(0)
    scores += row.to(tl.int64) * columns
    own, lanes = tl.load(scores + tl.load(answers + row)), tl.arange(0, _SCORES)
    above, level = tl.zeros((_SCORES,), tl.int32), tl.zeros((_SCORES,), tl.int32)
    for first in range(0, size, _SCORES):
        is_in = first + lanes < size
        found = tl.load(scores + first + lanes, is_in)
        above += ((found > own) & is_in).to(tl.int32)
        level += ((found == own) & is_in).to(tl.int32)
    tl.store(out + 4 * row, tl.sum(above))
    tl.store(out + 4 * row + 1, tl.sum(level))

    above, level = tl.zeros((_SCORES,), tl.int32), tl.zeros((_SCORES,), tl.int32)
    last = tl.load(stop + row)
    for at in range(tl.load(start + row), last, _SCORES):
        is_known = at + lanes < last
        found = tl.load(scores + tl.load(ids + at + lanes, is_known, other=0), is_known)
        above += ((found > own) & is_known).to(tl.int32)
        level += ((found == own) & is_known).to(tl.int32)
    tl.store(out + 4 * row + 2, tl.sum(above))
    tl.store(out + 4 * row + 3, tl.sum(level))


def count(scores: Tensor, size: int, answers: Tensor, *known: Tensor) -> Tensor:
    """For each row, the scores above its answer's and level with it: of the first `size` columns,
    and then of its `known` ones, which are the ids, starts and stops of `Lists`.
    """
    out = scores.new_empty(len(scores), 4, dtype=torch.int32)
    with torch.cuda.device_of(out):
        _count[(len(scores),)](scores.contiguous(), scores.shape[1], size, answers, *known, out)
    return out
