"""Penalties and constraints on rows. Each formula serves both the kernels and torch.

`uses` is how often a batch's triples hold the row, over the batch size.
"""

from typing import Any

from dglwa._kernels.row import Row, halves, join, multiply_add, positive, sqrt, total, width
from dglwa._kernels.scorers.operators import TINY


class NoPenalty:
    @staticmethod
    def add_grad(grad: Row, x: Row, uses: Any, strength: Any) -> Row:
        return grad


class L2:
    """sum(x ** 2)"""

    @staticmethod
    def add_grad(grad: Row, x: Row, uses: Any, strength: Any) -> Row:
        return multiply_add(x, 2 * uses * strength, grad)


class N3:
    """sum(|x| ** 3) (Lacroix et al. 2018)"""

    @staticmethod
    def add_grad(grad: Row, x: Row, uses: Any, strength: Any) -> Row:
        return multiply_add(x * abs(x), 3 * uses * strength, grad)


class ComplexN3:
    @staticmethod
    def add_grad(grad: Row, x: Row, uses: Any, strength: Any) -> Row:
        real, imaginary = halves(x * x)
        modulus = sqrt(real + imaginary)
        return multiply_add(x * join(modulus, modulus), 3 * uses * strength, grad)


class Norm:
    """||x|| / sqrt(d)"""

    @staticmethod
    def add_grad(grad: Row, x: Row, uses: Any, strength: Any) -> Row:
        return multiply_add(x, uses * strength / sqrt(total(x * x) * width(x) + TINY), grad)


class ComplexNorm:
    @staticmethod
    def add_grad(grad: Row, x: Row, uses: Any, strength: Any) -> Row:
        return multiply_add(x, uses * strength / sqrt(total(x * x) * width(x) / 2 + TINY), grad)


class Length:
    """max(0, ||x|| ** 2 - 1), once a step for each row touched: TransH's soft constraint."""

    @staticmethod
    def add_grad(grad: Row, x: Row, uses: Any, strength: Any) -> Row:
        return multiply_add(x * positive(total(x * x) - 1), 2 * strength, grad)


class Orthogonal:
    """(r . n) ** 2 / ||r|| ** 2 for a translation and a normal, likewise once a step."""

    @staticmethod
    def add_grad(grad: Row, x: Row, uses: Any, strength: Any) -> Row:
        r, normal = halves(x)
        along = total(r * normal) / (total(r * r) + TINY)
        return multiply_add(join(normal - r * along, r), 2 * strength * along, grad)


class Free:
    @staticmethod
    def enforce(x: Row) -> Row:
        return x


class Unit:
    @staticmethod
    def enforce(x: Row) -> Row:
        return x * (1 / sqrt(total(x * x) + TINY))


class Ball:
    """At most unit length."""

    @staticmethod
    def enforce(x: Row) -> Row:
        excess = total(x * x) - 1
        return x * (1 / sqrt(1 + excess * positive(excess)))


class UnitNormal:
    """The second half to unit length: TransH's normal."""

    @staticmethod
    def enforce(x: Row) -> Row:
        r, normal = halves(x)
        return join(r, normal * (1 / sqrt(total(normal * normal) + TINY)))


PENALTIES = {
    "none": NoPenalty,
    "l2": L2,
    "n3": N3,
    "norm": Norm,
    "length": Length,
    "orthogonal": Orthogonal,
}
COMPLEX_PENALTIES = PENALTIES | {"n3": ComplexN3, "norm": ComplexNorm}
CONSTRAINTS: dict[str, Any] = {"none": Free, "unit": Unit, "ball": Ball, "normal": UnitNormal}
