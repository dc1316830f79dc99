"""The graph as one query sees it: without the edges that would give its answer away."""

from typing import Any, NamedTuple

import numpy as np

from dglwa._kernels.jit import inline
from dglwa._kernels.search import lower_bound

# What is hidden of the edges between a query's anchor and its answer.
NOTHING, EDGE, RESTATEMENTS, PAIR = range(4)


class Edges(NamedTuple):
    """Each triple in both directions, sorted by source, directed relation and target."""

    starts: np.ndarray  # where each node's edges begin, and where the last one's end
    directed: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    strength: np.ndarray  # the sum of each node's weights
    kinds: np.ndarray  # for each node, bit d % 64 is set if an edge of relation d leaves it
    inverse: np.ndarray  # of each directed relation
    family: np.ndarray  # of each directed relation; equal where one implies the other


class Query(NamedTuple):
    anchor: int
    directed: int
    answer: int
    hiding: int


@inline
def is_end(query: Query, node: int) -> bool:
    """Only these two nodes can have a hidden edge."""
    return query.hiding != NOTHING and (node == query.anchor or node == query.answer)


@inline
def is_hidden(edges: Edges, query: Query, node: int, at: int) -> bool:
    """For the edge at position `at`, which leaves `node`."""
    goes_out = node == query.anchor and edges.target[at] == query.answer
    comes_back = node == query.answer and edges.target[at] == query.anchor
    if query.hiding == NOTHING or not (goes_out or comes_back):
        return False
    # As the anchor sees it. A loop leads both ways.
    directed, inverse = edges.directed[at], edges.inverse[edges.directed[at]]
    outward, other = directed if goes_out else inverse, inverse if comes_back else directed
    if query.hiding == EDGE:
        return bool(outward == query.directed or other == query.directed)
    own = edges.family[query.directed]
    return bool(query.hiding == PAIR or edges.family[outward] == own or edges.family[other] == own)


@inline
def end_of_run(edges: Edges, start: Any, stop: Any) -> int:
    """Where a node's edges under the relation at `start` end. Its own end at `stop`."""
    return lower_bound(edges.directed, start, stop, edges.directed[start] + 1)


@inline
def _count_visible(edges: Edges, query: Query, node: int, start: Any, stop: Any) -> int:
    count, other_end = stop - start, query.anchor + query.answer - node
    while is_end(query, node) and start < stop:
        end = end_of_run(edges, start, stop)
        at = lower_bound(edges.target, start, end, other_end)
        count -= at < end and is_hidden(edges, query, node, at)
        start = end
    return int(count)


@inline
def degree(edges: Edges, query: Query, node: int) -> int:
    return _count_visible(edges, query, node, edges.starts[node], edges.starts[node + 1])


@inline
def degree_under(edges: Edges, query: Query, node: int, directed: int) -> int:
    if not edges.kinds[node] >> (directed & 63) & 1:
        return 0
    last = edges.starts[node + 1]
    start = lower_bound(edges.directed, edges.starts[node], last, directed)
    if start == last or edges.directed[start] != directed:
        return 0
    return _count_visible(edges, query, node, start, end_of_run(edges, start, last))


@inline
def strength(edges: Edges, query: Query, node: int) -> float:
    if not is_end(query, node):
        return float(edges.strength[node])
    # Summed anew, since a subtraction would leave a trace of the hidden edge in the rounding.
    total = 0.0
    for at in range(edges.starts[node], edges.starts[node + 1]):
        if not is_hidden(edges, query, node, at):
            total += edges.weight[at]
    return total
