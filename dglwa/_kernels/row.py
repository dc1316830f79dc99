"""A whole embedding row as one Numba value, so that kernels read like their formulas.

A row is a fixed list of machine vectors, in one or more equal parts. Arithmetic on it is never
reordered, so equal rows give equal bits on every path. A `layout` is a literal width, or a plan
with `width` and `parts`.

The helpers with a body also take torch tensors of shape (n, width). A formula written with them
serves both the kernels and the GPU.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from dglwa._kernels.jit import constant_value

Row = Any  # a row in a kernel, or a tensor of rows outside one
MAX_WIDTH = 2560  # wider rows take too long to compile

_LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8
TILE_LANES = 2 * _LANES  # with six rows, enough sums at once to keep the multipliers busy
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, _LANES)
_ZEROS, _ONES = _VECTOR(None), _VECTOR([1.0] * _LANES)


def total(x: Row) -> Any:
    return x.sum(-1, keepdim=True)


def sqrt(x: Row) -> Row:
    return x.sqrt()


def positive(x: Row) -> Row:
    """1 where x > 0, else 0."""
    return (x > 0).to(x.dtype)


def sign(x: Row) -> Row:
    return x.sign()


def halves(x: Row) -> tuple[Row, Row]:
    return x.chunk(2, -1)


def join(first: Row, second: Row) -> Row:
    whole = first.new_empty((*first.shape[:-1], 2 * first.shape[-1]))
    whole[..., : first.shape[-1]], whole[..., first.shape[-1] :] = first, second
    return whole


def multiply_add(a: Row, b: Row, c: Row) -> Row:
    return a * b + c


def width(x: Row) -> int:
    return x.shape[-1]


class RowType(types.Type):
    def __init__(self, width: int, parts: int = 1) -> None:
        self.width, self.parts, size = width, parts, width // parts
        # Each vector's position in the row, and how many of its lanes count.
        self.spans = [
            (part * size + at, min(_LANES, size - at))
            for part in range(parts)
            for at in range(0, size, _LANES)
        ]
        super().__init__(f"row{width}x{parts}")


@register_model(RowType)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: RowType) -> None:
        super().__init__(manager, row, ir.ArrayType(_VECTOR, len(row.spans)))


def _row_of(layout: types.Type) -> RowType | None:
    if isinstance(layout, types.IntegerLiteral):
        return RowType(layout.literal_value)
    plan = constant_value(layout)
    return plan and RowType(plan.width, plan.parts)


def pick(builder: Any, lanes: Any, first: Any, second: Any = None) -> Any:
    mask = ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, first if second is None else second, mask)


def _padded(builder: Any, vector: Any, count: int) -> Any:
    """The first `count` lanes, then zeros."""
    return pick(
        builder,
        [i if i < count else vector.type.count for i in range(_LANES)],
        vector,
        vector.type(None),
    )


def _vectors(context: Any, builder: Any, value: Any, kind: types.Type, count: int) -> list[Any]:
    """Those of a row, or `count` that repeat a scalar."""
    if isinstance(kind, RowType):
        return list(cgutils.unpack_tuple(builder, value, len(kind.spans)))
    single = builder.insert_element(
        _ZEROS, context.cast(builder, value, kind, types.float32), _INT(0)
    )
    return [pick(builder, [0] * _LANES, single)] * count


def llvm_call(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        shape = ir.FunctionType(_VECTOR, [_VECTOR] * len(vectors))
        return builder.call(
            cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.v{_LANES}f32"),
            vectors,
        )

    return emit


def _define(
    function: Callable[..., Any],
    arity: int,
    result: Callable[[RowType], Any],
    emit: Callable[..., Any],
) -> None:
    """Teach Numba `function` on rows of one type. `emit` gets it and each argument's vectors."""

    def typer(*kinds: types.Type) -> Any:
        rows = {kind for kind in kinds if isinstance(kind, RowType)}
        return result(rows.pop()) if len(rows) == 1 else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = next(kind for kind in signature.args if isinstance(kind, RowType))
        pairs = zip(values, signature.args, strict=True)
        return emit(
            builder, row, *(_vectors(context, builder, *pair, len(row.spans)) for pair in pairs)
        )

    # Numba reads the typer's parameters, so they cannot be starred.
    named = [lambda a: typer(a), lambda a, b: typer(a, b), lambda a, b, c: typer(a, b, c)]
    type_callable(function)(lambda context: named[arity - 1])
    for mask in range(1, 1 << arity):
        lower_builtin(
            function, *(RowType if mask >> i & 1 else types.Number for i in range(arity))
        )(lower)


def lane_by_lane(
    function: Callable[..., Any], arity: int, emit: Callable[..., Any], on_scalars: bool = False
) -> None:
    def each(builder: Any, row: RowType, *arguments: list[Any]) -> Any:
        return cgutils.pack_array(
            builder, [emit(builder, *vectors) for vectors in zip(*arguments, strict=True)]
        )

    def lower_scalar(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(
            emit(builder, *_vectors(context, builder, values[0], signature.args[0], 1)), _INT(0)
        )

    _define(function, arity, lambda row: row, each)
    if on_scalars:
        type_callable(function)(
            lambda context: lambda x: types.float32 if isinstance(x, types.Number) else None
        )
        lower_builtin(function, types.Number)(lower_scalar)


def emit_total(builder: Any, row: RowType, x: list[Any]) -> Any:
    terms = [
        _padded(builder, vector, count) for vector, (_, count) in zip(x, row.spans, strict=True)
    ]
    while len(terms) > 1:  # as a tree, so that the additions overlap
        terms = [*terms[2:], builder.fadd(terms[0], terms[1])]
    summed = terms[0]
    while half := summed.type.count // 2:
        summed = builder.fadd(
            pick(builder, range(half), summed), pick(builder, range(half, 2 * half), summed)
        )
    return builder.extract_element(summed, _INT(0))


def _emit_halves(builder: Any, row: RowType, x: list[Any]) -> Any:
    return cgutils.pack_array(
        builder,
        [cgutils.pack_array(builder, part) for part in (x[: len(x) // 2], x[len(x) // 2 :])],
    )


lane_by_lane(operator.add, 2, ir.IRBuilder.fadd)
lane_by_lane(operator.iadd, 2, ir.IRBuilder.fadd)
lane_by_lane(operator.sub, 2, ir.IRBuilder.fsub)
lane_by_lane(operator.mul, 2, ir.IRBuilder.fmul)
lane_by_lane(operator.truediv, 2, ir.IRBuilder.fdiv)
lane_by_lane(operator.neg, 1, ir.IRBuilder.fneg)
lane_by_lane(abs, 1, llvm_call("fabs"))
lane_by_lane(multiply_add, 3, llvm_call("fmuladd"))
lane_by_lane(sqrt, 1, llvm_call("sqrt"), on_scalars=True)
lane_by_lane(
    positive,
    1,
    lambda b, x: b.select(b.fcmp_ordered(">", x, _ZEROS), _ONES, _ZEROS),
    on_scalars=True,
)
lane_by_lane(
    sign,
    1,
    lambda b, x: b.select(
        b.fcmp_unordered("!=", x, _ZEROS), llvm_call("copysign")(b, _ONES, x), _ZEROS
    ),
)
_define(total, 1, lambda row: types.float32, emit_total)
_define(width, 1, lambda row: types.intp, lambda builder, row, x: cgutils.intp_t(row.width))
_define(
    halves,
    1,
    lambda row: types.UniTuple(RowType(row.width // 2), 2) if row.parts == 2 else None,
    _emit_halves,
)
_define(
    join,
    2,
    lambda row: RowType(2 * row.width, 2),
    lambda builder, row, a, b: cgutils.pack_array(builder, a + b),
)


def _address(
    context: Any, builder: Any, signature: Any, values: Any, offset: int, kind: Any
) -> Any:
    """The address of element `values[1] + offset` of the array `values[0]`, counted flat."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    first = builder.gep(data, [context.cast(builder, values[1], signature.args[1], types.intp)])
    return builder.bitcast(builder.gep(first, [_INT(offset)]), kind.as_pointer())


def _is_dense(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, at: Any, layout: Any) -> Any:
    """The row that starts at flat position `at`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        spans = signature.return_type.spans
        addresses = [
            _address(context, builder, signature, values, offset, ir.VectorType(_FLOAT, count))
            for offset, count in spans
        ]
        vectors = [builder.load(address, align=4) for address in addresses]
        return cgutils.pack_array(builder, [_padded(builder, v, v.type.count) for v in vectors])

    return (row(array, at, layout), emit) if (row := _row_of(layout)) and _is_dense(array) else None


@intrinsic(prefer_literal=True)
def splat(typing: Any, array: Any, at: Any, layout: Any) -> Any:
    """A row whose part i repeats the element at flat position `at + i`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row, vectors = signature.return_type, []
        for part in range(row.parts):
            scalar = builder.load(_address(context, builder, signature, values, part, _FLOAT))
            vectors += _vectors(
                context, builder, scalar, types.float32, len(row.spans) // row.parts
            )
        return cgutils.pack_array(builder, vectors)

    return (row(array, at, layout), emit) if (row := _row_of(layout)) and _is_dense(array) else None


@intrinsic(prefer_literal=True)
def blank(typing: Any, layout: Any) -> Any:
    """A row of zeros."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_constant_null(signature.return_type)

    return (row(layout), emit) if (row := _row_of(layout)) else None


@intrinsic
def store(typing: Any, array: Any, at: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for vector, (offset, count) in zip(
            _vectors(context, builder, values[2], row, 0), row.spans, strict=True
        ):
            kept = pick(builder, range(count), vector)
            builder.store(
                kept, _address(context, builder, signature, values, offset, kept.type), align=4
            )

    return (types.void(array, at, row), emit) if _is_dense(array) else None


@intrinsic(prefer_literal=True)
def prefetch(typing: Any, array: Any, at: Any, count: Any) -> Any:
    """Ask the cache for `count` four-byte elements that will be wanted soon."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for offset in {*range(0, count.literal_value, 16), count.literal_value - 1}:
            address = _address(context, builder, signature, values, offset, ir.IntType(8))
            shape = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
            hint = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
            builder.call(hint, [address, _INT(0), _INT(3), _INT(1)])

    return (types.void(array, at, count), emit) if isinstance(count, types.IntegerLiteral) else None
