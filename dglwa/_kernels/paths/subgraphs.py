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
    end_of_run,
    is_end,
    is_hidden,
    strength,
)
from dglwa._kernels.search import lower_bound

RESTART = 0.15
INPUTS = 5  # of each node; see `_describe`
SPARE = 2  # hiding can demote a query's two ends, so this many more common answers are listed
_LEAST_RANK = 1e-7
_EDGES_FOR_A_SEARCH = 32  # that can be read in the time of one
BARRED, CANDIDATE, KNOWN = range(3)  # what a node can be to its query


class Limits(NamedTuple):
    nearest: int  # nodes that are chosen by PageRank, the anchor included
    tolerance: float  # a node passes its residual on once that is over this much for each edge
    favour: float  # multiplies the PageRank of a node that answers the relation elsewhere
    answers: np.ndarray  # for each directed relation: its range of ids, and whether it has loops


class Scratch(NamedTuple):
    """Most have an element for each entity. The first four are all 0 between queries."""

    rank: np.ndarray
    residual: np.ndarray
    is_seen: np.ndarray
    place: np.ndarray  # in the subgraph, from 1
    limit: np.ndarray  # the tolerance times the node's degree
    seen: np.ndarray
    queue: np.ndarray  # a ring, whose length is a power of 2
    priority: np.ndarray  # of each node in `seen`
    found: np.ndarray  # the positions of a subgraph's edges
    damping: np.ndarray  # each of its nodes' degree, to the power of -1/4


class Subgraphs(NamedTuple):
    """End to end. An edge joins two places among its own subgraph's nodes."""

    query: np.ndarray  # each one's directed relation
    answer: np.ndarray  # and the place of its hidden answer, or -1
    first_node: np.ndarray  # where each one begins, and where the last one ends
    first_edge: np.ndarray
    nodes: np.ndarray
    role: np.ndarray
    inputs: np.ndarray
    source: np.ndarray
    target: np.ndarray
    directed: np.ndarray
    weight: np.ndarray
    norm: np.ndarray


@inline
def _push(edges: Edges, query: Query, tolerance: float, scratch: Scratch) -> int:
    """Approximate personalised PageRank by pushing residuals. Returns the count of nodes seen."""
    rank, residual, is_seen, _, limit, seen, queue, _, _, _ = scratch
    ends = query.anchor, query.answer if is_end(query, query.answer) else query.anchor
    limits = limit[ends[0]], limit[ends[1]]
    for node in ends:
        limit[node] = tolerance * degree(edges, query, node)
    seen[0] = queue[0] = query.anchor
    residual[query.anchor], is_seen[query.anchor] = 1.0, 1
    count, front, back, ring = 1, 0, 1, len(queue) - 1
    while front < back:
        node = queue[front & ring]
        mass, residual[node], front = residual[node], 0.0, front + 1
        rank[node] += RESTART * mass
        share = np.float32((1 - RESTART) * mass / max(strength(edges, query, node), 1e-30))
        may_hide = is_end(query, node)
        for at in range(np.uint64(edges.starts[node]), np.uint64(edges.starts[node + 1])):
            if may_hide and is_hidden(edges, query, node, at):
                continue
            other = np.uint32(edges.target[at])
            before = residual[other]
            after = residual[other] = before + share * edges.weight[at]
            # Written whether or not they are kept, since such branches cannot be predicted.
            seen[np.uint64(count)] = queue[np.uint64(back & ring)] = other
            count, is_seen[other] = count + 1 - is_seen[other], 1
            back += (before <= limit[other]) & (after > limit[other])
    limit[ends[0]], limit[ends[1]] = limits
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
    size = min(count, limits.nearest)
    for i in range(count):
        node = scratch.seen[i]
        priority[i] = scratch.rank[node] if i else np.inf
        if i >= size and priority[i] * max(1, limits.favour) <= priority[nodes[0]]:
            continue  # most cannot get in even if favoured, which is slow to look up
        if limits.favour != 1 and degree_under(edges, query, node, asked_back):
            priority[i] *= limits.favour
        if i < size:
            nodes[i] = i
            for at in range(size // 2 if i == size - 1 else -1, -1, -1):
                _sift(nodes, size, at, priority)
        elif priority[i] > priority[nodes[0]]:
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
def _find_edges(
    edges: Edges, query: Query, node: int, nodes: np.ndarray, scratch: Scratch, count: int
) -> int:
    """Append to `found` the edges from a node to the subgraph's `nodes`. Returns the new count."""
    place, found, room = scratch.place, scratch.found, len(scratch.found) - 1
    start, last, may_hide = edges.starts[node], edges.starts[node + 1], is_end(query, node)
    most_read = _EDGES_FOR_A_SEARCH * len(nodes)
    while start < last:
        stop = last if last - start <= most_read else end_of_run(edges, start, last)
        if stop - start > most_read:  # a hub, among whose edges each node is sought
            for other in nodes:
                at = lower_bound(edges.target, start, stop, other)
                if at < stop and edges.target[at] == other:
                    found[count] = at
                    count += count < room and not is_hidden(edges, query, node, at)
        else:
            for e in range(np.uint64(start), np.uint64(stop)):
                if not (may_hide and is_hidden(edges, query, node, e)):
                    found[np.uint64(count)] = e
                    count += (place[np.uint32(edges.target[e])] > 0) & (count < room)
        start = stop
    return count


@inline
def _induce(edges: Edges, query: Query, scratch: Scratch, out: Subgraphs, row: int) -> int:
    """The edges among the nodes. Where room runs out, the last nodes receive but do not send."""
    place, found, count, room = scratch.place, scratch.found, 0, len(scratch.found) - 1
    nodes, to = out.nodes[out.first_node[row] : out.first_node[row + 1]], out.first_edge[row]
    for i in range(len(nodes)):
        first, count = count, _find_edges(edges, query, nodes[i], nodes, scratch, count)
        for j in range(np.uint64(first), np.uint64(count)):
            own, e = np.uint64(found[j]), np.uint64(to) + j
            target = np.uint32(place[np.uint32(edges.target[own])] - 1)
            out.source[e], out.target[e], out.directed[e] = i, target, edges.directed[own]
            out.weight[e] = edges.weight[own]
            out.norm[e] = scratch.damping[i] * scratch.damping[target]
        if count == room:
            break
    return count


@inline
def _cast_roles(
    edges: Edges, query: Query, limits: Limits, place: np.ndarray, nodes: Any, role: np.ndarray
) -> None:
    low, high, has_loops = limits.answers[query.directed]
    for i in range(len(nodes)):
        role[i] = CANDIDATE if low <= nodes[i] < high and (i > 0 or has_loops) else BARRED
    for at in range(edges.starts[query.anchor], edges.starts[query.anchor + 1]):
        known = edges.target[at]
        if edges.directed[at] == query.directed and place[known] and known != query.answer:
            role[place[known] - 1] = KNOWN


@kernel
def cut_subgraphs(
    edges: Edges,
    commonest: np.ndarray,
    limits: Limits,
    queries: np.ndarray,
    scratch: Scratch,
    out: Subgraphs,
) -> None:
    """`queries` has a `Query` in each row, and `commonest` a row for each directed relation."""
    out.first_node[0] = out.first_edge[0] = 0
    for row in range(len(queries)):
        query = Query(queries[row, 0], queries[row, 1], queries[row, 2], queries[row, 3])
        first = out.first_node[row]
        nodes, count = out.nodes[first:], _push(edges, query, limits.tolerance, scratch)
        size = _choose_nearest(edges, query, limits, scratch, count, nodes)
        size = _add_common(edges, query, commonest[query.directed], scratch, nodes, size)
        for i in range(size):
            rank = scratch.rank[nodes[i]]
            scratch.damping[i] = _describe(edges, query, nodes[i], rank, out.inputs[first + i])
        _cast_roles(edges, query, limits, scratch.place, nodes[:size], out.role[first:])
        out.query[row], out.first_node[row + 1] = query.directed, first + size
        out.answer[row] = scratch.place[query.answer] - 1 if query.answer >= 0 else -1
        out.first_edge[row + 1] = out.first_edge[row] + _induce(edges, query, scratch, out, row)
        for i in range(size):
            scratch.place[nodes[i]] = 0
        for i in range(count):
            node = scratch.seen[i]
            scratch.rank[node], scratch.residual[node], scratch.is_seen[node] = 0.0, 0.0, 0
