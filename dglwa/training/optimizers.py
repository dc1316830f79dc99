"""Optimisers that move only the rows a batch touched. Each serves both the kernels and torch."""

from typing import Any

from dglwa._kernels.row import Row, multiply_add, sqrt

Stepped = tuple[Row, Row, Row]  # the row and its two moments


class SGD:
    moments = 0
    restless = False  # whether a zero gradient still moves a row
    clocked = False  # whether it needs to know how many steps ago a row last moved

    @staticmethod
    def rate(learning_rate: float, step: int) -> float:
        return learning_rate

    @staticmethod
    def step(x: Row, grad: Row, first: Row, second: Row, rate: Any, idle: Any) -> Stepped:
        return multiply_add(grad, -rate, x), first, second


class Adagrad(SGD):
    moments = 1

    @staticmethod
    def step(x: Row, grad: Row, first: Row, second: Row, rate: Any, idle: Any) -> Stepped:
        first = multiply_add(grad, grad, first)
        return multiply_add(grad / (sqrt(first) + 1e-10), -rate, x), first, second


class Adam(SGD):
    """As `torch.optim.SparseAdam`: a row's moments rest while it is untouched."""

    moments = 2
    restless = True

    @staticmethod
    def rate(learning_rate: float, step: int) -> float:
        return float(learning_rate * (1 - 0.999 ** float(step)) ** 0.5 / (1 - 0.9 ** float(step)))

    @staticmethod
    def step(x: Row, grad: Row, first: Row, second: Row, rate: Any, idle: Any) -> Stepped:
        # The 1e-30 keeps a resting moment from decaying into denormals, which are slow.
        first = multiply_add(first, 0.9, multiply_add(grad, 0.1, 1e-30))
        second = multiply_add(second, 0.999, multiply_add(grad * 0.001, grad, 1e-30))
        return multiply_add(first / (sqrt(second) + 1e-8), -rate, x), first, second


class RMSProp(SGD):
    """As the dense `torch.optim.Adam` with betas (0, 0.999).

    With no momentum an untouched row stays put, so the decay that it missed can be made up later.
    """

    moments = 1
    clocked = True

    @staticmethod
    def rate(learning_rate: float, step: int) -> float:
        return float(learning_rate * (1 - 0.999 ** float(step)) ** 0.5)

    @staticmethod
    def step(x: Row, grad: Row, first: Row, second: Row, rate: Any, idle: Any) -> Stepped:
        first = multiply_add(first, 0.999**idle, multiply_add(grad * 0.001, grad, 1e-30))
        return multiply_add(grad / (sqrt(first) + 1e-8), -rate, x), first, second


OPTIMIZERS: dict[str, type[SGD]] = {
    "sgd": SGD,
    "adagrad": Adagrad,
    "adam": Adam,
    "rmsprop": RMSProp,
}
