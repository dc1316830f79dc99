"""The encoders' relational sum, with no vector stored for any edge. The plan has `width`."""

import numpy as np

from dglwa._kernels.jit import Plan, kernel
from dglwa._kernels.row import load, multiply_add, store, total


@kernel
def add_products(
    plan: Plan,
    out: np.ndarray,
    out_rows: np.ndarray,
    left: np.ndarray,
    left_rows: np.ndarray,
    right: np.ndarray,
    right_rows: np.ndarray,
    factor: np.ndarray,
) -> None:
    """For each edge e: out[out_rows[e]] += left[left_rows[e]] * right[right_rows[e]] * factor[e].

    With its arguments exchanged it gives its own gradients.
    """
    width = plan.width
    for e in range(len(factor)):
        if factor[e] != 0:
            product = load(left, left_rows[e] * width, width) * load(
                right, right_rows[e] * width, width
            )
            at = out_rows[e] * width
            store(out, at, multiply_add(product, factor[e], load(out, at, width)))


@kernel
def factor_grads(
    plan: Plan,
    grad: np.ndarray,
    out_rows: np.ndarray,
    left: np.ndarray,
    left_rows: np.ndarray,
    right: np.ndarray,
    right_rows: np.ndarray,
    out: np.ndarray,
) -> None:
    width = plan.width
    for e in range(len(out)):
        product = load(left, left_rows[e] * width, width) * load(
            right, right_rows[e] * width, width
        )
        out[e] = total(product * load(grad, out_rows[e] * width, width))
