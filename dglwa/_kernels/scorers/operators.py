"""The primitives that turn an entity and a relation into a query or a key, with their gradients.

`inverse(r)` is the relation that asks for the head, given the tail. It is linear and its own
adjoint, so it also carries a gradient back.
"""

from dglwa._kernels.jit import inline
from dglwa._kernels.row import Row, halves, join, multiply_add, sqrt, total
from dglwa._kernels.scorers.circular import convolve, mirror
from dglwa._kernels.scorers.matrices import (
    first_part,
    matrix_times,
    outer,
    times_matrix,
    with_first,
)

TINY = 1e-20  # keeps a zero length from dividing


class Operator:
    """Leaves keys as they are."""

    keyed = False

    @staticmethod
    def key(t: Row, r: Row) -> Row:
        return t

    @staticmethod
    def key_back(t: Row, r: Row, grad: Row, relation_grad: Row) -> tuple[Row, Row]:
        """The gradient of t, and the relation's gradient so far with the key's share added."""
        return grad, relation_grad


class Add(Operator):
    @staticmethod
    def query(h: Row, r: Row) -> Row:
        return h + r

    @staticmethod
    def query_back(h: Row, r: Row, grad: Row) -> tuple[Row, Row]:
        return grad, grad

    @staticmethod
    def inverse(r: Row) -> Row:
        return -r


class Multiply(Operator):
    @staticmethod
    def query(h: Row, r: Row) -> Row:
        return h * r

    @staticmethod
    def query_back(h: Row, r: Row, grad: Row) -> tuple[Row, Row]:
        return grad * r, grad * h

    @staticmethod
    def inverse(r: Row) -> Row:
        return r


class Convolve(Operator):
    @staticmethod
    def query(h: Row, r: Row) -> Row:
        return convolve(h, r)

    @staticmethod
    def query_back(h: Row, r: Row, grad: Row) -> tuple[Row, Row]:
        return convolve(grad, mirror(r)), convolve(grad, mirror(h))

    @staticmethod
    def inverse(r: Row) -> Row:
        return mirror(r)


@inline
def _times(x: Row, y: Row) -> Row:
    (a, b), (c, d) = halves(x), halves(y)
    return join(multiply_add(a, c, -(b * d)), multiply_add(a, d, b * c))


@inline
def _conjugate(x: Row) -> Row:
    real, imaginary = halves(x)
    return join(real, -imaginary)


class ComplexMultiply(Operator):
    @staticmethod
    def query(h: Row, r: Row) -> Row:
        return _times(h, r)

    @staticmethod
    def query_back(h: Row, r: Row, grad: Row) -> tuple[Row, Row]:
        return _times(grad, _conjugate(r)), _times(grad, _conjugate(h))

    @staticmethod
    def inverse(r: Row) -> Row:
        return _conjugate(r)


@inline
def _pairwise_dot(x: Row, y: Row) -> Row:
    """The dot product of each pair of complex numbers, seen as vectors in the plane."""
    real, imaginary = halves(x * y)
    return real + imaginary


class Rotate(ComplexMultiply):
    """Multiplies by r / |r|."""

    @staticmethod
    def query(h: Row, r: Row) -> Row:
        scale = 1 / sqrt(_pairwise_dot(r, r) + TINY)
        return _times(h, r * join(scale, scale))

    @staticmethod
    def query_back(h: Row, r: Row, grad: Row) -> tuple[Row, Row]:
        scale = 1 / sqrt(_pairwise_dot(r, r) + TINY)
        unit = r * join(scale, scale)
        unit_grad = _times(grad, _conjugate(h))
        along = _pairwise_dot(unit_grad, unit)
        across = unit_grad - unit * join(along, along)
        return _times(grad, _conjugate(unit)), across * join(scale, scale)


@inline
def _project(x: Row, normal: Row) -> Row:
    return multiply_add(normal, -total(x * normal) / (total(normal * normal) + TINY), x)


@inline
def _project_back(x: Row, normal: Row, grad: Row) -> tuple[Row, Row]:
    scale = 1 / (total(normal * normal) + TINY)
    of_x, of_grad = total(x * normal) * scale, total(grad * normal) * scale
    projected = multiply_add(normal, -of_grad, grad)
    return projected, multiply_add(projected, -of_x, multiply_add(normal, -of_x, x) * -of_grad)


class Project(Operator):
    """Projects on a hyperplane, then translates. A relation is (translation, normal)."""

    keyed = True

    @staticmethod
    def query(h: Row, r: Row) -> Row:
        translation, normal = halves(r)
        return _project(h, normal) + translation

    @staticmethod
    def query_back(h: Row, r: Row, grad: Row) -> tuple[Row, Row]:
        entity_grad, normal_grad = _project_back(h, halves(r)[1], grad)
        return entity_grad, join(grad, normal_grad)

    @staticmethod
    def key(t: Row, r: Row) -> Row:
        return _project(t, halves(r)[1])

    @staticmethod
    def key_back(t: Row, r: Row, grad: Row, relation_grad: Row) -> tuple[Row, Row]:
        entity_grad, normal_grad = _project_back(t, halves(r)[1], grad)
        of_translation, of_normal = halves(relation_grad)
        return entity_grad, join(of_translation, of_normal + normal_grad)

    @staticmethod
    def inverse(r: Row) -> Row:
        translation, normal = halves(r)
        return join(-translation, normal)


class Transform(Operator):
    """Multiplies by a matrix, then translates. A relation is (translation, the matrix's rows)."""

    keyed = True

    @staticmethod
    def query(h: Row, r: Row) -> Row:
        return times_matrix(h, r) + first_part(r)

    @staticmethod
    def query_back(h: Row, r: Row, grad: Row) -> tuple[Row, Row]:
        return matrix_times(r, grad), with_first(outer(h, grad), grad)

    @staticmethod
    def key(t: Row, r: Row) -> Row:
        return times_matrix(t, r)

    @staticmethod
    def key_back(t: Row, r: Row, grad: Row, relation_grad: Row) -> tuple[Row, Row]:
        return matrix_times(r, grad), relation_grad + outer(t, grad)

    @staticmethod
    def inverse(r: Row) -> Row:
        return with_first(r, -first_part(r))
