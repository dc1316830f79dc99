"""The path network's layers on one subgraph, whose states stay in the cache.

The plan has `width`. Arrays of rows are addressed by flat positions.
"""

from typing import Any, NamedTuple

import numpy as np

from dglwa._kernels.jit import Plan, inline
from dglwa._kernels.paths.subgraphs import Subgraphs
from dglwa._kernels.row import blank, load, multiply_add, positive, splat, store, total
from dglwa._kernels.tiles import aligned_empty, aligned_zeros

EPSILON = 1e-5  # of the layer norm


class Parameters(NamedTuple):
    """The network's, or their gradients. A matrix is (width in, width out).

    After the layers, `linear` and `offset` have the two heads: of the nodes, and of elsewhere.
    """

    query: np.ndarray  # (directed relations, width)
    inputs: np.ndarray  # (inputs + 1, width), with the offset last
    mixture: np.ndarray  # (layers, bases, width)
    relation: np.ndarray  # (layers, directed relations, 1 + bases, width)
    gate: np.ndarray  # (layers, 2, width): a line in the edge's weight
    linear: np.ndarray  # (layers + 2, width, width)
    offset: np.ndarray  # (layers + 2, width)
    gain: np.ndarray  # (layers, width), as is the next
    bias: np.ndarray
    of_query: np.ndarray  # (2, width, width), for each head, as are the rest
    out: np.ndarray
    out_offset: np.ndarray


class Scratch(NamedTuple):
    """What the forward pass leaves of one subgraph, and room for the backward pass."""

    state: np.ndarray  # (layers + 1, most nodes, width)
    summed: np.ndarray  # (layers, most nodes, width)
    standard: np.ndarray  # likewise
    scale: np.ndarray  # (layers, most nodes)
    hidden: np.ndarray  # (most nodes + 1, width), of the heads
    of_state: np.ndarray  # (most nodes, width)
    shares: np.ndarray  # (layers, 1 + bases): how much of each of a relation's vectors is taken
    table: np.ndarray  # (layers, directed relations, width), filled for the relations `present`
    of_table: np.ndarray  # (directed relations, width), all 0 between layers
    present: np.ndarray
    is_present: np.ndarray

    @classmethod
    def of(cls, cut: Subgraphs, parameters: Parameters) -> "Scratch":
        layers, directed, vectors, width = parameters.relation.shape
        nodes = np.diff(cut.first_node).max()
        shapes: list[Any] = [(layers + more, nodes, width) for more in (1, 0, 0)]
        shapes += [(layers, nodes), (nodes + 1, width), (nodes, width), (layers, vectors)]
        floats: Any = (aligned_empty(*shape) for shape in [*shapes, (layers, directed, width)])
        marks = np.empty(directed + 1, np.int64), np.zeros(directed, np.int8)
        return cls._make([*floats, aligned_zeros(directed, width), *marks])


@inline
def row(plan: Plan, array: np.ndarray, i: Any) -> Any:
    return load(array, i * plan.width, plan.width)


@inline
def add(plan: Plan, array: np.ndarray, i: Any, values: Any) -> None:
    store(array, i * plan.width, row(plan, array, i) + values)


@inline
def fill(plan: Plan, array: np.ndarray, rows: int, values: Any) -> None:
    for i in range(rows):
        store(array, i * plan.width, values)


@inline
def add_product(
    plan: Plan, left: Any, steps: Any, right: Any, out: Any, rows: int, depth: int
) -> None:
    """out += left @ right. `steps` are the strides of left's rows and columns."""
    width, last = plan.width, rows - 1
    for a in range(0, rows, 4):  # four sums at once hide each other's latency
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        sum_a, sum_b = row(plan, out, a), row(plan, out, b)
        sum_c, sum_d = row(plan, out, c), row(plan, out, d)
        for j in range(depth):
            terms, at = row(plan, right, j), j * steps[1]
            sum_a = multiply_add(terms, splat(left, at + a * steps[0], width), sum_a)
            sum_b = multiply_add(terms, splat(left, at + b * steps[0], width), sum_b)
            sum_c = multiply_add(terms, splat(left, at + c * steps[0], width), sum_c)
            sum_d = multiply_add(terms, splat(left, at + d * steps[0], width), sum_d)
        store(out, a * width, sum_a)
        store(out, b * width, sum_b)
        store(out, c * width, sum_c)
        store(out, d * width, sum_d)


@inline
def _edges_of(cut: Subgraphs, q: int) -> Any:
    return range(np.uint64(cut.first_edge[q]), np.uint64(cut.first_edge[q + 1]))


@inline
def mix_relations(plan: Plan, cut: Subgraphs, q: int, p: Parameters, scratch: Scratch) -> int:
    """Fills the table for the relations in subgraph q. Returns how many there are."""
    count, query = 0, row(plan, p.query, cut.query[q])
    for e in _edges_of(cut, q):
        directed = np.uint32(cut.directed[e])
        scratch.present[np.uint64(count)] = directed
        count += 1 - scratch.is_present[directed]
        scratch.is_present[directed] = 1
    for layer in range(len(p.gain)):
        shares = scratch.shares[layer]
        shares[0] = plan.relation_gain
        for k in range(1, len(shares)):
            shares[k] = plan.relation_gain * total(query * row(plan, p.mixture[layer], k - 1))
        for directed in scratch.present[:count]:
            scratch.is_present[directed] = 0
            own, mixed = p.relation[layer, directed], blank(plan.width)
            for k in range(len(shares)):
                mixed = multiply_add(row(plan, own, k), shares[k], mixed)
            store(scratch.table[layer], directed * plan.width, mixed)
    return count


@inline
def forward(plan: Plan, cut: Subgraphs, q: int, p: Parameters, layer: int, scratch: Any) -> None:
    width, nodes = plan.width, cut.first_node[q + 1] - cut.first_node[q]
    state, summed, table = scratch.state[layer], scratch.summed[layer], scratch.table[layer]
    for node in range(nodes):
        store(summed, node * width, row(plan, state, node))
    level, slope = row(plan, p.gate[layer], 0), row(plan, p.gate[layer], 1)
    for e in _edges_of(cut, q):
        message = row(plan, state, cut.source[e]) * row(plan, table, cut.directed[e])
        gate, target = multiply_add(slope, cut.weight[e], level) * cut.norm[e], cut.target[e]
        store(summed, target * width, multiply_add(message, gate, row(plan, summed, target)))

    standard, updated, scales = scratch.standard[layer], scratch.state[layer + 1], scratch.scale
    fill(plan, standard, nodes, row(plan, p.offset, layer))
    add_product(plan, summed, (width, 1), p.linear[layer], standard, nodes, width)
    gain, bias, share = row(plan, p.gain, layer), row(plan, p.bias, layer), np.float32(1 / width)
    for node in range(nodes):  # in two passes, whose short chains of operations can overlap
        mixed = row(plan, standard, node)
        centred = mixed - total(mixed) * share
        store(standard, node * width, centred)
        scales[layer, node] = total(centred * centred) * share + np.float32(EPSILON)
    for node in range(nodes):
        scales[layer, node] = np.float32(1) / np.sqrt(scales[layer, node])
    for node in range(nodes):
        standardised = row(plan, standard, node) * scales[layer, node]
        store(standard, node * width, standardised)
        normed = multiply_add(standardised, gain, bias)
        store(updated, node * width, multiply_add(normed, positive(normed), row(plan, state, node)))


@inline
def _norm_grads(
    plan: Plan, p: Parameters, layer: int, nodes: int, scratch: Scratch, grads: Parameters
) -> None:
    """Replaces the layer's standardised rows by the gradients of the rows that they came from."""
    width, standards = plan.width, scratch.standard[layer]
    gain, bias, share = row(plan, p.gain, layer), row(plan, p.bias, layer), np.float32(1 / width)
    of_offset, of_gain, of_bias = blank(width), blank(width), blank(width)
    for node in range(nodes):
        standard = row(plan, standards, node)
        of_normed = row(plan, scratch.of_state, node) * positive(multiply_add(standard, gain, bias))
        of_gain, of_bias = multiply_add(of_normed, standard, of_gain), of_bias + of_normed
        of_standard = of_normed * gain
        mean, along = total(of_standard) * share, total(of_standard * standard) * share
        of_mixed = (of_standard - mean - standard * along) * scratch.scale[layer, node]
        of_offset = of_offset + of_mixed
        store(standards, node * width, of_mixed)
    add(plan, grads.offset, layer, of_offset)
    add(plan, grads.gain, layer, of_gain)
    add(plan, grads.bias, layer, of_bias)


@inline
def backward(
    plan: Plan,
    cut: Subgraphs,
    q: int,
    p: Parameters,
    transposed: np.ndarray,
    layer: int,
    scratch: Scratch,
    grads: Parameters,
) -> None:
    """Turns `of_state`, the gradient of the layer's output, into that of its input."""
    width, nodes = plan.width, cut.first_node[q + 1] - cut.first_node[q]
    _norm_grads(plan, p, layer, nodes, scratch, grads)
    of_mixed, summed, of_state = scratch.standard[layer], scratch.summed[layer], scratch.of_state
    add_product(plan, summed, (1, width), of_mixed, grads.linear[layer], width, nodes)
    of_summed = summed  # whose own values have now served
    fill(plan, of_summed, nodes, blank(width))
    add_product(plan, of_mixed, (width, 1), transposed[layer], of_summed, nodes, width)
    for node in range(nodes):
        add(plan, of_state, node, row(plan, of_summed, node))

    state, table = scratch.state[layer], scratch.table[layer]
    level, slope = row(plan, p.gate[layer], 0), row(plan, p.gate[layer], 1)
    of_level, of_slope = blank(width), blank(width)
    for e in _edges_of(cut, q):
        source, directed, weight = cut.source[e], cut.directed[e], cut.weight[e]
        sent, relation = row(plan, state, source), row(plan, table, directed)
        arriving = row(plan, of_summed, cut.target[e]) * cut.norm[e]
        of_gate = arriving * sent * relation
        of_level, of_slope = of_level + of_gate, multiply_add(of_gate, weight, of_slope)
        arriving = arriving * multiply_add(slope, weight, level)
        add(plan, of_state, source, arriving * relation)
        add(plan, scratch.of_table, directed, arriving * sent)
    add(plan, grads.gate[layer], 0, of_level)
    add(plan, grads.gate[layer], 1, of_slope)


@inline
def unmix_relations(
    plan: Plan, asked: int, p: Parameters, layer: int, present: int, scratch: Scratch, grads: Any
) -> None:
    """Passes `of_table` on to the relations' vectors and to the query, and clears it."""
    shares, query = scratch.shares[layer], row(plan, p.query, asked)
    for k in range(len(shares)):
        of_share = blank(plan.width)
        for directed in scratch.present[:present]:
            of_mixed = row(plan, scratch.of_table, directed)
            add(plan, grads.relation[layer, directed], k, of_mixed * shares[k])
            of_share = multiply_add(of_mixed, row(plan, p.relation[layer, directed], k), of_share)
        if k:
            pull = total(of_share) * np.float32(plan.relation_gain)
            add(plan, grads.mixture[layer], k - 1, query * pull)
            add(plan, grads.query, asked, row(plan, p.mixture[layer], k - 1) * pull)
    for directed in scratch.present[:present]:
        store(scratch.of_table, directed * plan.width, blank(plan.width))
