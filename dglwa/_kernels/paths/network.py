"""The whole path network, a subgraph at a time: its logits, and the gradients of its loss.

The plan has `width` and `relation_gain`; and for training `loss`, `squash` and `pairing`.
"""

from typing import Any

import numpy as np

from dglwa._kernels.jit import Plan, inline, kernel
from dglwa._kernels.paths.layers import (
    Parameters,
    Scratch,
    add,
    add_product,
    backward,
    fill,
    forward,
    mix_relations,
    row,
    unmix_relations,
)
from dglwa._kernels.paths.subgraphs import CANDIDATE, INPUTS, Subgraphs
from dglwa._kernels.row import blank, multiply_add, positive, store, total
from dglwa._kernels.train.losses import MASKED, Coefficients, Constants, loss_gradients


@inline
def _rows_of_head(head: int, nodes: int) -> tuple[int, int]:
    """Its first row of `hidden`, and how many. `elsewhere` is judged from the anchor's state."""
    return head * nodes, 1 if head else nodes


@kernel
def _logits(
    plan: Plan, cut: Subgraphs, q: int, p: Parameters, scratch: Scratch, logits: np.ndarray
) -> int:
    """Of each node, and then of elsewhere. Returns the count of relations present."""
    width, layers, first, asked = plan.width, len(p.gain), cut.first_node[q], cut.query[q]
    nodes, present = cut.first_node[q + 1] - first, mix_relations(plan, cut, q, p, scratch)
    fill(plan, scratch.state[0], nodes, row(plan, p.inputs, INPUTS))
    add_product(plan, cut.inputs[first:], (INPUTS, 1), p.inputs, scratch.state[0], nodes, INPUTS)
    add(plan, scratch.state[0], 0, row(plan, p.query, asked))
    for layer in range(layers):
        forward(plan, cut, q, p, layer, scratch)
    for head in range(2):
        at, rows = _rows_of_head(head, nodes)
        hidden, start = scratch.hidden[at:], row(plan, p.offset, layers + head)
        for i in range(width):
            start = multiply_add(row(plan, p.of_query[head], i), p.query[asked, i], start)
        fill(plan, hidden, rows, start)
        last, linear = scratch.state[layers], p.linear[layers + head]
        add_product(plan, last, (width, 1), linear, hidden, rows, width)
        for i in range(rows):
            active = row(plan, hidden, i) * positive(row(plan, hidden, i))
            logits[at + i] = total(active * row(plan, p.out, head)) + p.out_offset[head]
    return present


@kernel
def score_subgraphs(
    plan: Plan, cut: Subgraphs, p: Parameters, scratch: Scratch, logits: np.ndarray
) -> None:
    """`logits` gets each subgraph's in turn."""
    for q in range(len(cut.query)):
        _logits(plan, cut, q, p, scratch, logits[cut.first_node[q] + q :])


@kernel
def _add_gradients(
    plan: Plan,
    cut: Subgraphs,
    q: int,
    p: Parameters,
    transposed: np.ndarray,
    present: int,
    of_logits: np.ndarray,
    scratch: Scratch,
    grads: Parameters,
) -> None:
    """Follows `_logits`."""
    width, layers, first, asked = plan.width, len(p.gain), cut.first_node[q], cut.query[q]
    nodes, last, of_state = cut.first_node[q + 1] - first, scratch.state[layers], scratch.of_state
    fill(plan, of_state, nodes, blank(width))
    for head in range(2):
        at, rows = _rows_of_head(head, nodes)
        of_hidden, of_start, of_out = scratch.hidden[at:], blank(width), blank(width)
        for i in range(rows):
            hidden = row(plan, of_hidden, i)  # which its gradient now replaces
            pull = positive(hidden) * of_logits[at + i]
            of_out, of_row = multiply_add(hidden, pull, of_out), pull * row(plan, p.out, head)
            of_start = of_start + of_row
            store(of_hidden, i * width, of_row)
            grads.out_offset[head] += of_logits[at + i]
        add(plan, grads.out, head, of_out)
        add(plan, grads.offset, layers + head, of_start)
        for i in range(width):
            add(plan, grads.of_query[head], i, of_start * p.query[asked, i])
            grads.query[asked, i] += total(of_start * row(plan, p.of_query[head], i))
        add_product(plan, last, (1, width), of_hidden, grads.linear[layers + head], width, rows)
        add_product(plan, of_hidden, (width, 1), transposed[layers + head], of_state, rows, width)
    for layer in range(layers - 1, -1, -1):
        backward(plan, cut, q, p, transposed, layer, scratch, grads)
        unmix_relations(plan, asked, p, layer, present, scratch, grads)
    add(plan, grads.query, asked, row(plan, of_state, 0))
    add_product(plan, cut.inputs[first:], (1, INPUTS), of_state, grads.inputs, INPUTS, nodes)
    of_offset = blank(width)
    for node in range(nodes):
        of_offset = of_offset + row(plan, of_state, node)
    add(plan, grads.inputs, INPUTS, of_offset)


@kernel
def subgraph_gradients(
    plan: Plan,
    objective: Plan,
    cut: Subgraphs,
    p: Parameters,
    transposed: np.ndarray,
    coefficients: Coefficients,
    constants: Constants,
    scratch: Scratch,
    scores: Any,
    grads: Parameters,
) -> float:
    """Adds the gradients of the batch's mean loss to `grads`, and returns that loss.

    `scores` has room for a positive and its negatives; as many zeros; and the loss's scratch.
    """
    (pos, neg, zeros, spare), count, loss = scores, len(cut.query), 0.0
    for q in range(count):
        first, logits = cut.first_node[q], neg[0]
        nodes, present = cut.first_node[q + 1] - first, _logits(plan, cut, q, p, scratch, logits)
        right = cut.answer[q] if cut.answer[q] >= 0 else nodes
        pos[0], logits[right] = logits[right], MASKED
        for i in range(len(logits)):
            if i > nodes or (i < nodes and cut.role[first + i] != CANDIDATE):
                logits[i] = MASKED
        loss += loss_gradients(
            objective, pos, neg, zeros, q, count, coefficients, constants, spare, np.int64(0)
        )
        logits[right] = pos[0]
        _add_gradients(plan, cut, q, p, transposed, present, logits, scratch, grads)
    return loss / count
