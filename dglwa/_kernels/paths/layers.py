"""The path network's layers, a subgraph at a time, so that its states stay in the cache.

The plan has `width`. Arrays of rows are addressed by flat positions.
"""

from typing import Any, NamedTuple

import numpy as np

from dglwa._kernels.jit import Plan, inline, kernel
from dglwa._kernels.row import blank, load, multiply_add, positive, splat, store, total
from dglwa._kernels.tiles import aligned_empty

EPSILON = 1e-5  # of the layer norm


class Routes(NamedTuple):
    """Where each subgraph's nodes and edges begin; and each edge's ends, relation and factor."""

    first_node: np.ndarray
    first_edge: np.ndarray
    source: np.ndarray
    target: np.ndarray
    directed: np.ndarray
    factor: np.ndarray


class Weights(NamedTuple):
    """The layers' parameters, or their gradients."""

    mixture: np.ndarray  # (queries, layers, vectors)
    relation: np.ndarray  # (layers, directed relations, vectors, width)
    linear: np.ndarray  # (layers, width in, width out)
    offset: np.ndarray  # (layers, width), as are the next two
    gain: np.ndarray
    bias: np.ndarray


class Scratch(NamedTuple):
    """What the forward pass leaves of one subgraph, for the backward pass."""

    state: np.ndarray  # (layers + 1, most nodes, width)
    summed: np.ndarray  # (layers, most nodes, width)
    standard: np.ndarray  # likewise
    scale: np.ndarray  # (layers, most nodes)
    table: np.ndarray  # (layers, directed relations, width), filled for the relations `present`
    present: np.ndarray
    is_present: np.ndarray

    @classmethod
    def of(cls, routes: Routes, weights: Weights) -> "Scratch":
        layers, directed, _, width = weights.relation.shape
        nodes = np.diff(routes.first_node).max()
        shapes = [(layers + 1, nodes, width), (layers, nodes, width), (layers, nodes, width)]
        shapes += [(layers, nodes), (layers, directed, width)]
        floats: Any = (aligned_empty(*shape) for shape in shapes)
        return cls._make([*floats, np.empty(directed + 1, np.int64), np.zeros(directed, np.int8)])


@inline
def _add_product(
    plan: Plan, left: Any, steps: Any, right: Any, out: Any, rows: int, depth: int
) -> None:
    """out += left @ right. `steps` are the strides of left's rows and columns."""
    width, last = plan.width, rows - 1
    for a in range(0, rows, 4):  # four sums at once hide each other's latency
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        sum_a, sum_b = load(out, a * width, width), load(out, b * width, width)
        sum_c, sum_d = load(out, c * width, width), load(out, d * width, width)
        for j in range(depth):
            row, at = load(right, j * width, width), j * steps[1]
            sum_a = multiply_add(row, splat(left, at + a * steps[0], width), sum_a)
            sum_b = multiply_add(row, splat(left, at + b * steps[0], width), sum_b)
            sum_c = multiply_add(row, splat(left, at + c * steps[0], width), sum_c)
            sum_d = multiply_add(row, splat(left, at + d * steps[0], width), sum_d)
        store(out, a * width, sum_a)
        store(out, b * width, sum_b)
        store(out, c * width, sum_c)
        store(out, d * width, sum_d)


@inline
def _copy(plan: Plan, source: Any, first: int, target: Any, to: int, rows: int) -> None:
    for i in range(rows):
        store(target, (to + i) * plan.width, load(source, (first + i) * plan.width, plan.width))


@inline
def _mix_relations(plan: Plan, routes: Routes, weights: Weights, q: int, scratch: Scratch) -> int:
    """Fills the table for the relations in subgraph q. Returns how many there are."""
    width, count, vectors = plan.width, 0, weights.mixture.shape[2]
    for e in range(routes.first_edge[q], routes.first_edge[q + 1]):
        scratch.present[count] = routes.directed[e]
        count += 1 - scratch.is_present[routes.directed[e]]
        scratch.is_present[routes.directed[e]] = 1
    for directed in scratch.present[:count]:
        scratch.is_present[directed] = 0
        for layer in range(len(weights.linear)):
            own, mixed = weights.relation[layer, directed], blank(width)
            for k in range(vectors):
                mixed = multiply_add(
                    load(own, k * width, width), weights.mixture[q, layer, k], mixed
                )
            store(scratch.table[layer], directed * width, mixed)
    return count


@kernel
def _forward(
    plan: Plan, routes: Routes, weights: Weights, inputs: np.ndarray, q: int, scratch: Scratch
) -> int:
    """Leaves every layer's states in the scratch. Returns the count of relations present."""
    width, first = plan.width, routes.first_node[q]
    nodes, share = routes.first_node[q + 1] - first, np.float32(1 / width)
    present = _mix_relations(plan, routes, weights, q, scratch)
    _copy(plan, inputs, first, scratch.state[0], 0, nodes)
    for layer in range(len(weights.linear)):
        state, summed, table = scratch.state[layer], scratch.summed[layer], scratch.table[layer]
        _copy(plan, state, 0, summed, 0, nodes)
        for e in range(routes.first_edge[q], routes.first_edge[q + 1]):
            message = load(state, (routes.source[e] - first) * width, width)
            message = message * load(table, routes.directed[e] * width, width)
            at = (routes.target[e] - first) * width
            store(summed, at, multiply_add(message, routes.factor[e], load(summed, at, width)))

        standard, updated = scratch.standard[layer], scratch.state[layer + 1]
        for node in range(nodes):
            store(standard, node * width, load(weights.offset, layer * width, width))
        _add_product(plan, summed, (width, 1), weights.linear[layer], standard, nodes, width)
        gain, bias = load(weights.gain[layer], 0, width), load(weights.bias[layer], 0, width)
        for node in range(nodes):
            at = node * width
            row = load(standard, at, width)
            centred = row - total(row) * share
            scale = np.float32(1) / np.sqrt(total(centred * centred) * share + np.float32(EPSILON))
            scratch.scale[layer, node] = scale
            store(standard, at, centred * scale)
            normed = multiply_add(centred * scale, gain, bias)
            store(updated, at, multiply_add(normed, positive(normed), load(state, at, width)))
    return present


@kernel
def propagate(
    plan: Plan, routes: Routes, weights: Weights, inputs: Any, scratch: Scratch, out: np.ndarray
) -> None:
    for q in range(len(weights.mixture)):
        _forward(plan, routes, weights, inputs, q, scratch)
        first, stop = routes.first_node[q], routes.first_node[q + 1]
        _copy(plan, scratch.state[len(weights.linear)], 0, out, first, stop - first)


@inline
def _add(plan: Plan, array: np.ndarray, row: int, values: Any) -> None:
    store(array, row * plan.width, load(array, row * plan.width, plan.width) + values)


@inline
def _norm_grads(
    plan: Plan, weights: Weights, layer: int, scratch: Scratch, of_state: Any, grads: Weights
) -> None:
    """Replaces the layer's standardised rows by the gradients of the rows that they came from."""
    width, standards = plan.width, scratch.standard[layer]
    share = np.float32(1 / width)
    gain, bias = load(weights.gain[layer], 0, width), load(weights.bias[layer], 0, width)
    of_offset, of_gain, of_bias = blank(width), blank(width), blank(width)
    for node in range(len(of_state)):
        at = node * width
        standard = load(standards, at, width)
        of_normed = load(of_state, at, width) * positive(multiply_add(standard, gain, bias))
        of_gain, of_bias = multiply_add(of_normed, standard, of_gain), of_bias + of_normed
        of_standard = of_normed * gain
        mean, along = total(of_standard) * share, total(of_standard * standard) * share
        of_mixed = (of_standard - mean - standard * along) * scratch.scale[layer, node]
        of_offset = of_offset + of_mixed
        store(standards, at, of_mixed)
    _add(plan, grads.offset, layer, of_offset)
    _add(plan, grads.gain, layer, of_gain)
    _add(plan, grads.bias, layer, of_bias)


@kernel
def propagate_grads(
    plan: Plan,
    routes: Routes,
    weights: Weights,
    transposed: np.ndarray,
    inputs: np.ndarray,
    scratch: Scratch,
    of_table: np.ndarray,
    of_states: np.ndarray,
    grads: Weights,
) -> None:
    """Turns `of_states`, the outputs' gradient, into the inputs', and adds to `grads`.

    Running forwards again costs less than fetching a whole batch's states from memory would.
    """
    width = plan.width
    for q in range(len(weights.mixture)):
        present = _forward(plan, routes, weights, inputs, q, scratch)
        first = routes.first_node[q]
        of_state = of_states[first : routes.first_node[q + 1]]
        nodes = len(of_state)
        for layer in range(len(weights.linear) - 1, -1, -1):
            _norm_grads(plan, weights, layer, scratch, of_state, grads)
            of_mixed, summed = scratch.standard[layer], scratch.summed[layer]
            _add_product(plan, summed, (1, width), of_mixed, grads.linear[layer], width, nodes)
            of_summed = summed  # whose own values have now served
            for node in range(nodes):
                store(of_summed, node * width, blank(width))
            _add_product(plan, of_mixed, (width, 1), transposed[layer], of_summed, nodes, width)
            for node in range(nodes):
                _add(plan, of_state, node, load(of_summed, node * width, width))

            state, table = scratch.state[layer], scratch.table[layer]
            for e in range(routes.first_edge[q], routes.first_edge[q + 1]):
                source, directed = routes.source[e] - first, routes.directed[e]
                arriving = load(of_summed, (routes.target[e] - first) * width, width)
                arriving = arriving * routes.factor[e]
                _add(plan, of_state, source, arriving * load(table, directed * width, width))
                _add(plan, of_table, directed, arriving * load(state, source * width, width))
            for directed in scratch.present[:present]:
                of_mixed_relation = load(of_table, directed * width, width)
                store(of_table, directed * width, blank(width))
                own, of_own = weights.relation[layer, directed], grads.relation[layer, directed]
                for k in range(len(own)):
                    _add(plan, of_own, k, of_mixed_relation * weights.mixture[q, layer, k])
                    grads.mixture[q, layer, k] += total(
                        of_mixed_relation * load(own, k * width, width)
                    )
