"""Circular convolution of rows, term by term. For short rows that beats a Fourier transform."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from dglwa._kernels.row import llvm_call, pick

_IN_REGISTERS = 12  # vectors of sums
_INT = ir.IntType(32)


def _vector_at(builder: Any, floats: Any, at: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(floats, [at]), kind.as_pointer())


def _repeated(builder: Any, row: Any, vectors: Any, length: int) -> Any:
    """At least `length` floats on the stack: the row, over and over."""
    kind = vectors[0].type
    floats = cgutils.alloca_once(builder, kind.element, length + row.width + kind.count)
    for first in range(0, length, row.width):
        for vector, (at, _) in zip(vectors, row.spans, strict=True):
            builder.store(vector, _vector_at(builder, floats, _INT(first + at), kind), align=4)
    return floats


@intrinsic
def convolve(typing: Any, x: Any, y: Any) -> Any:
    """Element j is the sum of x[i] y[j - i]."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = (cgutils.unpack_tuple(builder, value) for value in values)
        kind = left[0].type
        out: list[Any] = []
        xs = _repeated(builder, x, left, x.width)
        ys = _repeated(builder, y, right, 2 * y.width + kind.count)
        passes = -(-len(x.spans) // _IN_REGISTERS)
        step = -(-len(x.spans) // passes)
        for first in range(0, len(x.spans), step):
            spans = x.spans[first : first + step]
            sums = [cgutils.alloca_once_value(builder, kind(None)) for _ in spans]
            with cgutils.for_range(builder, _INT(x.width)) as loop:
                term = builder.load(builder.gep(xs, [loop.index]))
                factor = pick(
                    builder, [0] * kind.count, builder.insert_element(kind(None), term, _INT(0))
                )
                for total, (at, _) in zip(sums, spans, strict=True):
                    start = builder.sub(_INT(x.width + at), loop.index)
                    window = builder.load(_vector_at(builder, ys, start, kind), align=4)
                    added = llvm_call("fmuladd")(builder, factor, window, builder.load(total))
                    builder.store(added, total)
            out += map(builder.load, sums)
        return cgutils.pack_array(builder, out)

    return x(x, y), emit


@intrinsic
def mirror(typing: Any, x: Any) -> Any:
    """Element j is x[-j]."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = cgutils.unpack_tuple(builder, values[0])
        lanes, out = vectors[0].type.count, [vector.type(None) for vector in vectors]
        for j in range(x.width):
            source, lane = divmod(-j % x.width, lanes)
            element = builder.extract_element(vectors[source], _INT(lane))
            out[j // lanes] = builder.insert_element(out[j // lanes], element, _INT(j % lanes))
        return cgutils.pack_array(builder, out)

    return x(x), emit
