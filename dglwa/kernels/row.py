"""A whole embedding row as one Numba value, so that kernels read like their formulas.

A row is an LLVM vector whose width is fixed at compile time; LLVM cuts it to fit the CPU's
registers. Arithmetic is never reordered, so equal rows give equal bits on every path.

The helpers with a body also take torch tensors of shape (n, width). A formula written with them
serves both the kernels and the GPU.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Row = Any  # a row in a kernel, or a tensor of rows outside one
MAX_WIDTH = 2048  # wider rows take too long to compile

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class RowType(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"row{width}")


@register_model(RowType)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: RowType) -> None:
        super().__init__(manager, row, ir.VectorType(_FLOAT, row.width))


def _pick(builder: Any, lanes: Any, first: Any, second: Any = None) -> Any:
    mask = ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, first if second is None else second, mask)


def _widen(context: Any, builder: Any, value: Any, kind: types.Type, width: int) -> Any:
    if isinstance(kind, RowType):
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    single = builder.insert_element(ir.VectorType(_FLOAT, 1)(None), scalar, _INT(0))
    return _pick(builder, [0] * width, single)


def _call(builder: Any, name: str, *rows: Any) -> Any:
    kind = rows[0].type
    shape = ir.FunctionType(kind, [kind] * len(rows))
    return builder.call(
        cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.v{kind.count}f32"), rows
    )


def _define(
    function: Callable[..., Any],
    arity: int,
    emit: Callable[..., Any],
    result: Callable[[int], types.Type] = RowType,
) -> None:
    """Teach Numba `function` on rows. Scalar arguments are repeated across the row."""

    def width_of(kinds: Any) -> int | None:
        widths = {kind.width for kind in kinds if isinstance(kind, RowType)}
        return widths.pop() if len(widths) == 1 else None

    def typer(*kinds: types.Type) -> types.Type | None:
        width = width_of(kinds)
        return result(width) if width else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        width = width_of(signature.args)
        pairs = zip(values, signature.args, strict=True)
        made = emit(builder, *(_widen(context, builder, v, kind, width) for v, kind in pairs))  # type: ignore[arg-type]
        is_tuple = isinstance(made, tuple)
        return context.make_tuple(builder, signature.return_type, made) if is_tuple else made

    # Numba reads the typer's parameters, so they cannot be starred.
    named = [lambda a: typer(a), lambda a, b: typer(a, b), lambda a, b, c: typer(a, b, c)]
    type_callable(function)(lambda context: named[arity - 1])
    for mask in range(1, 1 << arity):
        kinds = [RowType if mask >> i & 1 else types.Number for i in range(arity)]
        lower_builtin(function, *kinds)(lower)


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


def _emit_total(builder: Any, x: Any) -> Any:
    count = x.type.count
    zeros = x.type(None)
    chunks = [
        _pick(builder, [min(i, count) for i in range(at, at + 8)], x, zeros)
        for at in range(0, count, 8)
    ]
    while len(chunks) > 1:  # as a tree, so that the additions overlap
        chunks = [*chunks[2:], builder.fadd(chunks[0], chunks[1])]
    summed = chunks[0]
    while summed.type.count > 1:
        summed = builder.fadd(*_emit_halves(builder, summed))
    return builder.extract_element(summed, _INT(0))


def _emit_halves(builder: Any, x: Any) -> Any:
    half = x.type.count // 2
    return _pick(builder, range(half), x), _pick(builder, range(half, 2 * half), x)


def _emit_positive(builder: Any, x: Any) -> Any:
    ones = x.type([1.0] * x.type.count)
    return builder.select(builder.fcmp_ordered(">", x, x.type(None)), ones, x.type(None))


def _emit_sign(builder: Any, x: Any) -> Any:
    unit = _call(builder, "copysign", x.type([1.0] * x.type.count), x)
    return builder.select(builder.fcmp_unordered("!=", x, x.type(None)), unit, x.type(None))


for _function, _instruction in [
    (operator.add, "fadd"),
    (operator.iadd, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
]:
    _define(_function, 2, getattr(ir.IRBuilder, _instruction))
_define(operator.neg, 1, ir.IRBuilder.fneg)
_define(abs, 1, lambda builder, x: _call(builder, "fabs", x))
_define(sqrt, 1, lambda builder, x: _call(builder, "sqrt", x))
_define(multiply_add, 3, lambda builder, *rows: _call(builder, "fmuladd", *rows))
_define(positive, 1, _emit_positive)
_define(sign, 1, _emit_sign)
_define(total, 1, _emit_total, lambda _: types.float32)
_define(width, 1, lambda builder, x: cgutils.intp_t(x.type.count), lambda _: types.intp)
_define(halves, 1, _emit_halves, lambda n: types.UniTuple(RowType(n // 2), 2))
_define(
    join,
    2,
    lambda builder, a, b: _pick(builder, range(2 * a.type.count), a, b),
    lambda n: RowType(2 * n),
)


def _define_on_scalars(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = _widen(context, builder, values[0], signature.args[0], 1)
        return builder.extract_element(emit(builder, row), _INT(0))

    type_callable(function)(
        lambda context: lambda x: types.float32 if isinstance(x, types.Number) else None
    )
    lower_builtin(function, types.Number)(lower)


_define_on_scalars(sqrt, lambda builder, x: _call(builder, "sqrt", x))
_define_on_scalars(positive, _emit_positive)


def _address(context: Any, builder: Any, signature: Any, values: Any, kind: Any) -> Any:
    """The address of element `values[1]` of the array `values[0]`, counted flat."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    at = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [at]), kind.as_pointer())


def _is_dense(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, at: Any, count: Any) -> Any:
    """The `count` floats of `array` from flat position `at`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.VectorType(_FLOAT, count.literal_value)
        return builder.load(_address(context, builder, signature, values, kind), align=4)

    if _is_dense(array) and isinstance(count, types.IntegerLiteral):
        return RowType(count.literal_value)(array, at, count), emit
    return None


@intrinsic
def store(typing: Any, array: Any, at: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, values[2].type)
        builder.store(values[2], address, align=4)

    return (types.void(array, at, row), emit) if _is_dense(array) else None


@intrinsic(prefer_literal=True)
def repeat(typing: Any, row: Any, times: Any) -> Any:
    """Each element of a row, or a scalar, `times` times over."""
    count = row.width if isinstance(row, RowType) else 1

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = [i for i in range(count) for _ in range(times.literal_value)]
        return _pick(builder, lanes, _widen(context, builder, values[0], row, 1))

    if isinstance(times, types.IntegerLiteral):
        return RowType(count * times.literal_value)(row, times), emit
    return None


@intrinsic(prefer_literal=True)
def prefetch(typing: Any, array: Any, at: Any, count: Any) -> Any:
    """Ask the cache for `count` four-byte elements that will be wanted soon."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = _address(context, builder, signature, values, ir.IntType(8))
        shape = ir.FunctionType(ir.VoidType(), [start.type, _INT, _INT, _INT])
        hint = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        last = 4 * count.literal_value - 1
        for offset in [*range(0, last, 64), last]:
            builder.call(hint, [builder.gep(start, [_INT(offset)]), _INT(0), _INT(3), _INT(1)])

    if isinstance(count, types.IntegerLiteral):
        return types.void(array, at, count), emit
    return None
