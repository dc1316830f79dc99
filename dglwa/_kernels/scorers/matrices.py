"""Rows that hold a vector and then a square matrix: d + 1 parts, each of width d."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from dglwa._kernels.row import RowType, emit_total, llvm_call, pick

Vectors = list[Any]  # the machine vectors of one part


def _vector(matrix: RowType) -> RowType:
    return RowType(matrix.width // matrix.parts)


def _on_parts(result: RowType, kinds: tuple[RowType, ...], emit: Callable[..., Any]) -> Any:
    """An intrinsic's signature and code. `emit` gets each row's parts, and gives the result's."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = []
        for value, kind in zip(values, kinds, strict=True):
            vectors, step = cgutils.unpack_tuple(builder, value), len(kind.spans) // kind.parts
            rows.append([vectors[at : at + step] for at in range(0, len(vectors), step)])
        return cgutils.pack_array(builder, [v for part in emit(builder, *rows) for v in part])

    return result(*kinds), lower


def _element(builder: Any, part: Vectors, i: int) -> Any:
    """Element i, in every lane."""
    lanes = part[0].type.count
    return pick(builder, [i % lanes] * lanes, part[i // lanes])


@intrinsic
def first_part(typing: Any, r: Any) -> Any:
    return _on_parts(_vector(r), (r,), lambda builder, parts: parts[:1])


@intrinsic
def with_first(typing: Any, r: Any, x: Any) -> Any:
    return _on_parts(r, (r, x), lambda builder, parts, first: first + parts[1:])


@intrinsic
def outer(typing: Any, x: Any, y: Any) -> Any:
    """Zeros, then the matrix of x_i y_j."""

    def emit(builder: Any, left: list[Vectors], right: list[Vectors]) -> list[Vectors]:
        matrix = [[v.type(None) for v in right[0]]]
        for i in range(x.width):
            factor = _element(builder, left[0], i)
            matrix.append([builder.fmul(factor, v) for v in right[0]])
        return matrix

    return _on_parts(RowType(x.width * (x.width + 1), x.width + 1), (x, y), emit)


@intrinsic
def times_matrix(typing: Any, x: Any, r: Any) -> Any:
    """x M"""

    def emit(builder: Any, left: list[Vectors], parts: list[Vectors]) -> list[Vectors]:
        sums = [v.type(None) for v in left[0]]
        for i, row in enumerate(parts[1:]):
            factor = _element(builder, left[0], i)
            sums = [
                llvm_call("fmuladd")(builder, factor, v, so_far)
                for v, so_far in zip(row, sums, strict=True)
            ]
        return [sums]

    return _on_parts(x, (x, r), emit)


@intrinsic
def matrix_times(typing: Any, r: Any, y: Any) -> Any:
    """M y"""

    def emit(builder: Any, parts: list[Vectors], right: list[Vectors]) -> list[Vectors]:
        out, lanes = [v.type(None) for v in right[0]], right[0][0].type.count
        for i, row in enumerate(parts[1:]):
            dot = emit_total(builder, y, list(map(builder.fmul, row, right[0])))
            out[i // lanes] = builder.insert_element(
                out[i // lanes], dot, ir.IntType(32)(i % lanes)
            )
        return [out]

    return _on_parts(y, (r, y), emit)
