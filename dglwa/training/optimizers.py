"""Optimisers that move only the rows a batch touched. Each serves both the kernels and torch."""

from typing import Any

from dglwa.kernels.row import Row, multiply_add, sqrt


class SGD:
    moments = 0
    restless = False  # whether a zero gradient still moves a row

    @staticmethod
    def rate(learning_rate: float, step: int) -> float:
        return learning_rate

    @staticmethod
    def step(x: Row, slope: Row, first: Row, second: Row, rate: Any) -> tuple[Row, Row, Row]:
        return multiply_add(slope, -rate, x), first, second


class Adagrad(SGD):
    moments = 1

    @staticmethod
    def step(x: Row, slope: Row, first: Row, second: Row, rate: Any) -> tuple[Row, Row, Row]:
        first = multiply_add(slope, slope, first)
        return multiply_add(slope / (sqrt(first) + 1e-10), -rate, x), first, second


class Adam(SGD):
    """As `torch.optim.SparseAdam`: a row's moments rest while it is untouched."""

    moments = 2
    restless = True

    @staticmethod
    def rate(learning_rate: float, step: int) -> float:
        return float(learning_rate * (1 - 0.999 ** float(step)) ** 0.5 / (1 - 0.9 ** float(step)))

    @staticmethod
    def step(x: Row, slope: Row, first: Row, second: Row, rate: Any) -> tuple[Row, Row, Row]:
        # The 1e-30 keeps a resting moment from decaying into denormals, which are slow.
        first = multiply_add(first, 0.9, multiply_add(slope, 0.1, 1e-30))
        second = multiply_add(second, 0.999, multiply_add(slope * 0.001, slope, 1e-30))
        return multiply_add(first / (sqrt(second) + 1e-8), -rate, x), first, second


OPTIMIZERS: dict[str, type[SGD]] = {"sgd": SGD, "adagrad": Adagrad, "adam": Adam}
