"""Cuts out each query's subgraph: the nodes of most personalised PageRank, and their edges."""

import math
from typing import Any, NamedTuple

import numpy as np

from dglwa._kernels.jit import inline, kernel
from dglwa._kernels.paths.view import (
    Edges,
    Query,
    degree,
    degree_under,
    is_end,
    is_hidden,
    strength,
)

RESTART = 0.15
INPUTS = 5  # of each node; see `_describe`
SPARE = 2  # hiding can demote a query's two ends, so this many more common answers are listed
_UNSEEN, _SEEN, _QUEUED = 0, 1, 2
_LEAST_RANK = 1e-7


class Limits(NamedTuple):
    nearest: int  # nodes that are chosen by PageRank, the anchor included
    tolerance: float  # a node passes its residual on once that is this much for each edge
    favour: float  # multiplies the PageRank of a node that answers the relation elsewhere


class Scratch(NamedTuple):
    """Each has an element for each entity. The first four are all 0 between queries."""

    rank: np.ndarray
    residual: np.ndarray
    state: np.ndarray
    place: np.ndarray  # in the subgraph, from 1
    seen: np.ndarray
    queue: np.ndarray
    priority: np.ndarray  # of each node in `seen`


class Subgraphs(NamedTuple):
    """Each has a row for each query. Edges join places in that query's row of `nodes`."""

    sizes: np.ndarray  # how many nodes and edges are in use
    nodes: np.ndarray
    inputs: np.ndarray
    damping: np.ndarray  # each node's degree, to the power of -1/4
    source: np.ndarray
    target: np.ndarray
    directed: np.ndarray
    weight: np.ndarray


@inline
def _push(edges: Edges, query: Query, tolerance: float, scratch: Scratch) -> int:
    """Approximate personalised PageRank by pushing residuals. Returns the count of nodes seen."""
    rank, residual, state, _, seen, queue, _ = scratch
    seen[0] = queue[0] = query.anchor
    residual[query.anchor], state[query.anchor] = 1.0, _QUEUED
    anchor_degree, answer_degree = degree(edges, query, query.anchor), 0
    if is_end(query, query.answer):
        answer_degree = degree(edges, query, query.answer)
    count, front, waiting = 1, 0, 1
    while waiting:
        node = queue[front]
        front, waiting = (front + 1) % len(queue), waiting - 1
        mass, residual[node], state[node] = residual[node], 0.0, _SEEN
        rank[node] += RESTART * mass
        share = (1 - RESTART) * mass / max(strength(edges, query, node), 1e-300)
        may_hide = is_end(query, node)
        for at in range(edges.starts[node], edges.starts[node + 1]):
            if may_hide and is_hidden(edges, query, node, at):
                continue
            other = edges.target[at]
            residual[other] += share * edges.weight[at]
            if state[other] == _UNSEEN:
                seen[count], state[other] = other, _SEEN
                count += 1
            links = edges.starts[other + 1] - edges.starts[other]
            if is_end(query, other):
                links = anchor_degree if other == query.anchor else answer_degree
            if state[other] == _SEEN and residual[other] > tolerance * links:
                queue[(front + waiting) % len(queue)], state[other] = other, _QUEUED
                waiting += 1
    for i in range(count):
        rank[seen[i]] += RESTART * residual[seen[i]]
    return count


@inline
def _sift(heap: np.ndarray, size: int, at: Any, priority: np.ndarray) -> None:
    """Restore a heap of positions in `priority`, which has the least at its root."""
    moving = heap[at]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and priority[heap[child + 1]] < priority[heap[child]]:
            child += 1
        if priority[heap[child]] >= priority[moving]:
            break
        heap[at], at = heap[child], child
    heap[at] = moving


@inline
def _choose_nearest(
    edges: Edges, query: Query, limits: Limits, scratch: Scratch, count: int, nodes: np.ndarray
) -> int:
    """Fill `nodes` with the anchor and then the best of those seen, in order. Returns how many."""
    priority, asked_back = scratch.priority, edges.inverse[query.directed]
    for i in range(count):
        node = scratch.seen[i]
        priority[i] = scratch.rank[node]
        if limits.favour != 1 and degree_under(edges, query, node, asked_back):
            priority[i] *= limits.favour
    priority[0] = np.inf
    size = min(count, limits.nearest)
    for i in range(size):
        nodes[i] = i
    for i in range(size // 2, -1, -1):
        _sift(nodes, size, i, priority)
    for i in range(size, count):
        if priority[i] > priority[nodes[0]]:
            nodes[0] = i
            _sift(nodes, size, np.int64(0), priority)
    for last in range(size - 1, 0, -1):
        nodes[0], nodes[last] = nodes[last], nodes[0]
        _sift(nodes, last, np.int64(0), priority)
    for i in range(size):
        nodes[i] = scratch.seen[nodes[i]]
        scratch.place[nodes[i]] = i + 1
    return size


@inline
def _add_common(
    edges: Edges,
    query: Query,
    listed: np.ndarray,
    scratch: Scratch,
    nodes: np.ndarray,
    size: int,
) -> int:
    """Append the commonest answers among `listed`, counted anew. Returns the new size."""
    counts, asked_back = scratch.priority, edges.inverse[query.directed]
    length = 0
    while length < len(listed) and listed[length] >= 0:
        counts[length] = degree_under(edges, query, listed[length], asked_back)
        length += 1
    for _ in range(min(length, len(listed) - SPARE)):
        best = 0
        for i in range(1, length):
            if counts[i] > counts[best] or (counts[i] == counts[best] and listed[i] < listed[best]):
                best = i
        if counts[best] > 0 and not scratch.place[listed[best]]:
            nodes[size] = listed[best]
            size += 1
            scratch.place[listed[best]] = size
        counts[best] = -1
    return size


@inline
def _describe(edges: Edges, query: Query, node: int, rank: float, inputs: np.ndarray) -> float:
    """Fill in a node's inputs, each of about unit size. Returns its damping."""
    links = degree(edges, query, node)
    inputs[0] = node == query.anchor
    inputs[1] = math.log(1.0 + links) / 3
    inputs[2] = math.log(1.0 + degree_under(edges, query, node, edges.inverse[query.directed])) / 2
    inputs[3] = math.log(1.0 + degree_under(edges, query, node, query.directed)) / 2
    inputs[4] = 1 + math.log(rank + _LEAST_RANK) / 8
    return 1 / math.sqrt(math.sqrt(max(links, 1)))


@inline
def _induce(
    edges: Edges, query: Query, place: np.ndarray, out: Subgraphs, row: int, size: int
) -> int:
    """The edges among the nodes. Where room runs out, the last nodes receive but do not send."""
    count = 0
    for i in range(size):
        node = out.nodes[row, i]
        may_hide = is_end(query, node)
        for at in range(edges.starts[node], edges.starts[node + 1]):
            other = place[edges.target[at]]
            if other and not (may_hide and is_hidden(edges, query, node, at)):
                if count == out.source.shape[1]:
                    return count
                out.source[row, count], out.target[row, count] = i, other - 1
                out.directed[row, count] = edges.directed[at]
                out.weight[row, count] = edges.weight[at]
                count += 1
    return count


@kernel
def cut_subgraphs(
    edges: Edges,
    commonest: np.ndarray,
    limits: Limits,
    queries: np.ndarray,
    scratch: Scratch,
    out: Subgraphs,
    part: int,
    parts: int,
) -> None:
    """`queries` has a `Query` in each row, and `commonest` a row for each directed relation."""
    for row in range(part, len(queries), parts):
        query = Query(queries[row, 0], queries[row, 1], queries[row, 2], queries[row, 3])
        nodes = out.nodes[row]
        count = _push(edges, query, limits.tolerance, scratch)
        size = _choose_nearest(edges, query, limits, scratch, count, nodes)
        size = _add_common(edges, query, commonest[query.directed], scratch, nodes, size)
        for i in range(size):
            rank = scratch.rank[nodes[i]]
            out.damping[row, i] = _describe(edges, query, nodes[i], rank, out.inputs[row, i])
        out.sizes[row, 0] = size
        out.sizes[row, 1] = _induce(edges, query, scratch.place, out, row, size)
        for i in range(size):
            scratch.place[nodes[i]] = 0
        for i in range(count):
            node = scratch.seen[i]
            scratch.rank[node], scratch.residual[node], scratch.state[node] = 0.0, 0.0, _UNSEEN


@kernel
def join_edges(
    cut: Subgraphs,
    source: np.ndarray,
    target: np.ndarray,
    directed: np.ndarray,
    weight: np.ndarray,
    norm: np.ndarray,
) -> None:
    """Put the subgraphs' edges end to end, with their nodes numbered as `dgl.batch` does it."""
    first, at = 0, 0
    for row in range(len(cut.sizes)):
        for i in range(cut.sizes[row, 1]):
            u, v = cut.source[row, i], cut.target[row, i]
            source[at], target[at] = first + u, first + v
            directed[at], weight[at] = cut.directed[row, i], cut.weight[row, i]
            norm[at] = cut.damping[row, u] * cut.damping[row, v]
            at += 1
        first += cut.sizes[row, 0]
