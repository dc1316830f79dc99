"""The primitives that compare a query with a key, with their gradients.

A score is `finish(sum of terms)`. `add_terms` works across one pair's dimensions when training,
and across many candidates when ranking. `back` gives the gradients of the query and the key.
"""

from dglwa._kernels.row import TILE_LANES, Row, halves, join, multiply_add, sign, sqrt, total
from dglwa._kernels.scorers.operators import TINY


class Comparator:
    parts = 1  # the floats that make one term
    width = TILE_LANES  # and those that make one term for each of a tile's candidates


class Dot(Comparator):
    @staticmethod
    def add_terms(so_far: Row, q: Row, k: Row) -> Row:
        return multiply_add(q, k, so_far)

    @staticmethod
    def finish(summed: Row) -> Row:
        return summed

    @staticmethod
    def back(q: Row, k: Row, grad: float) -> tuple[Row, Row]:
        return k * grad, q * grad


class Distance(Comparator):
    @staticmethod
    def finish(summed: Row) -> Row:
        return -summed


class L1(Distance):
    @staticmethod
    def add_terms(so_far: Row, q: Row, k: Row) -> Row:
        return abs(q - k) + so_far

    @staticmethod
    def back(q: Row, k: Row, grad: float) -> tuple[Row, Row]:
        pull = sign(q - k) * grad
        return -pull, pull


class SquaredL2(Distance):
    @staticmethod
    def add_terms(so_far: Row, q: Row, k: Row) -> Row:
        return multiply_add(q - k, q - k, so_far)

    @staticmethod
    def back(q: Row, k: Row, grad: float) -> tuple[Row, Row]:
        pull = (q - k) * (2 * grad)
        return -pull, pull


class L2(SquaredL2):
    @staticmethod
    def finish(summed: Row) -> Row:
        return -sqrt(summed)

    @staticmethod
    def back(q: Row, k: Row, grad: float) -> tuple[Row, Row]:
        gap = q - k
        pull = gap * (grad / sqrt(total(gap * gap) + TINY))
        return -pull, pull


class Modulus(Distance):
    parts = 2
    width = 2 * TILE_LANES

    @staticmethod
    def add_terms(so_far: Row, q: Row, k: Row) -> Row:
        real, imaginary = halves(q - k)
        return sqrt(multiply_add(real, real, imaginary * imaginary)) + so_far

    @staticmethod
    def back(q: Row, k: Row, grad: float) -> tuple[Row, Row]:
        real, imaginary = halves(q - k)
        scale = grad / sqrt(multiply_add(real, real, imaginary * imaginary) + TINY)
        pull = join(real * scale, imaginary * scale)
        return -pull, pull
