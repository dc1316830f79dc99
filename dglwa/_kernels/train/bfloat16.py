"""Products of bfloat16 numbers, two to a lane, which some CPUs sum twice as fast as floats."""

from typing import Any

from llvmlite import binding, ir

from dglwa._kernels.jit import inline
from dglwa._kernels.row import Row, lane_by_lane, load, store
from dglwa._kernels.scorers.comparators import Dot
from dglwa._kernels.tiles import LINE

IS_NATIVE = bool(binding.get_host_cpu_features().get("avx512bf16"))
binding.initialize_native_asmparser()  # llvmlite has no type for LLVM's own form of the product


def _paired(first: Row, second: Row) -> Row:
    """Each lane holds both numbers, rounded."""


def _add_pair_products(so_far: Row, a: Row, b: Row) -> Row:
    """Each lane gains the product of its first numbers, and that of its second."""


def _emit_paired(builder: Any, first: Any, second: Any) -> Any:
    words = ir.VectorType(ir.IntType(32), first.type.count)
    half, top, shift = (words([x] * words.count) for x in (0x8000, 0xFFFF0000, 16))
    high, low = (builder.add(builder.bitcast(x, words), half) for x in (first, second))
    both = builder.or_(builder.and_(high, top), builder.lshr(low, shift))
    return builder.bitcast(both, first.type)


def _emit_products(builder: Any, so_far: Any, a: Any, b: Any) -> Any:
    shape = ir.FunctionType(a.type, [a.type] * 3)
    return builder.asm(shape, "vdpbf16ps $2, $1, $0", "=v,v,v,0", [a, b, so_far], False)


lane_by_lane(_paired, 2, _emit_paired)
lane_by_lane(_add_pair_products, 3, _emit_products)


class PairedDot(Dot):
    @staticmethod
    def add_terms(so_far: Row, q: Row, k: Row) -> Row:
        return _add_pair_products(so_far, q, k)


@inline
def pair_up(first: Any, second: Any, out: Any, count: int) -> None:
    """Of the first `count` floats of two rows, rounded up to whole cache lines."""
    for at in range(0, count, LINE):
        store(out, at, _paired(load(first, at, LINE), load(second, at, LINE)))
