"""The path network's layer, with no vector stored for any edge. The plan has `width`."""

from typing import NamedTuple

import numpy as np

from dglwa._kernels.jit import Plan, kernel
from dglwa._kernels.row import blank, load, multiply_add, positive, store, total

EPSILON = 1e-5  # of the layer norm


class Routes(NamedTuple):
    """Each edge's ends, its row of the relation table, and the number that scales its message."""

    source: np.ndarray
    target: np.ndarray
    row: np.ndarray
    factor: np.ndarray


@kernel
def sum_messages(
    plan: Plan, routes: Routes, state: np.ndarray, table: np.ndarray, out: np.ndarray
) -> None:
    width = plan.width
    for e in range(len(routes.factor)):
        message = load(state, routes.source[e] * width, width)
        message = message * load(table, routes.row[e] * width, width)
        at = routes.target[e] * width
        store(out, at, multiply_add(message, routes.factor[e], load(out, at, width)))


@kernel
def message_grads(
    plan: Plan,
    routes: Routes,
    state: np.ndarray,
    table: np.ndarray,
    grad: np.ndarray,
    state_grad: np.ndarray,
    table_grad: np.ndarray,
) -> None:
    """Adds to `state_grad` and `table_grad`."""
    width = plan.width
    for e in range(len(routes.factor)):
        source, row = routes.source[e] * width, routes.row[e] * width
        arriving = load(grad, routes.target[e] * width, width) * routes.factor[e]
        so_far = load(state_grad, source, width)
        store(state_grad, source, multiply_add(arriving, load(table, row, width), so_far))
        so_far = load(table_grad, row, width)
        store(table_grad, row, multiply_add(arriving, load(state, source, width), so_far))


@kernel
def update_states(
    plan: Plan,
    mixed: np.ndarray,
    gain: np.ndarray,
    bias: np.ndarray,
    state: np.ndarray,
    scale: np.ndarray,
    out: np.ndarray,
) -> None:
    """out = state + relu(layer_norm(mixed)). It leaves `mixed` standardised, by `scale`."""
    width = plan.width
    share = np.float32(1 / width)
    gains, biases = load(gain, 0, width), load(bias, 0, width)
    for node in range(len(scale)):
        at = node * width
        row = load(mixed, at, width)
        centred = row - total(row) * share
        scale[node] = np.float32(1) / np.sqrt(
            total(centred * centred) * share + np.float32(EPSILON)
        )
        standard = centred * scale[node]
        store(mixed, at, standard)
        normed = multiply_add(standard, gains, biases)
        store(out, at, multiply_add(normed, positive(normed), load(state, at, width)))


@kernel
def update_grads(
    plan: Plan,
    standardised: np.ndarray,
    gain: np.ndarray,
    bias: np.ndarray,
    scale: np.ndarray,
    grad: np.ndarray,
    mixed_grad: np.ndarray,
    gain_grad: np.ndarray,
    bias_grad: np.ndarray,
) -> None:
    width = plan.width
    share = np.float32(1 / width)
    gains, biases = load(gain, 0, width), load(bias, 0, width)
    of_gain, of_bias = blank(width), blank(width)
    for node in range(len(scale)):
        at = node * width
        standard = load(standardised, at, width)
        of_normed = load(grad, at, width) * positive(multiply_add(standard, gains, biases))
        of_gain, of_bias = multiply_add(of_normed, standard, of_gain), of_bias + of_normed
        of_standard = of_normed * gains
        mean, along = total(of_standard) * share, total(of_standard * standard) * share
        store(mixed_grad, at, (of_standard - mean - standard * along) * scale[node])
    store(gain_grad, 0, of_gain)
    store(bias_grad, 0, of_bias)
