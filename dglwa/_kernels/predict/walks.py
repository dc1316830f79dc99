"""Sums over the walks that follow a metapath from each query's anchor, within a bound on work."""

from typing import Any, NamedTuple

import numpy as np

from dglwa._kernels.jit import inline, kernel
from dglwa._kernels.rules.links import Runs, find

# A move takes one edge: under the query's relation, against it, or under any relation.
# `THERE_AND_BACK` takes two: any edge, and then one of the same relation backwards.
ALONG, AGAINST, ANY, THERE_AND_BACK = range(4)
_BUCKETS = 64


class WalkGraph(NamedTuple):
    runs: Runs
    weight: np.ndarray  # of each edge
    damping: np.ndarray  # of each run, for walks that pass through its entity
    run_back: np.ndarray  # for each edge, the run that holds its reverse
    canonical: np.ndarray  # of each directed relation; a symmetric one's runs count once


class Frontier(NamedTuple):
    """Some entities, or some runs, with a mass on each. The masses are all 0 between queries."""

    members: np.ndarray
    mass: np.ndarray


@inline
def _add(frontier: Frontier, count: Any, member: Any, mass: Any) -> int:
    before = frontier.mass[np.uint32(member)]
    frontier.members[np.uint64(count)] = member
    frontier.mass[np.uint32(member)] = before + mass + np.float32(1e-30)
    return int(count + (before == 0))


@inline
def _choose_runs(
    graph: WalkGraph, move: int, directed: int, nodes: Frontier, count: int, runs: Frontier
) -> int:
    """Moves the mass from the entities to the runs that they go on by. Returns how many."""
    links, chosen = graph.runs, 0
    for node in nodes.members[:count]:
        mass, nodes.mass[node] = nodes.mass[node], 0
        if move <= AGAINST:
            run = find(links.of_entity, links.relation, node, directed)
            chosen = _add(runs, chosen, run, mass) if run >= 0 else chosen
            continue
        for run in range(links.of_entity[node], links.of_entity[node + 1]):
            if graph.canonical[links.relation[run]] != links.relation[run]:
                continue
            if move == ANY:
                chosen = _add(runs, chosen, run, mass)
                continue
            for at in range(links.start[run], links.start[run + 1]):
                chosen = _add(runs, chosen, graph.run_back[at], mass * graph.weight[at])
    return chosen


@inline
def _bucket(mass: float, length: int) -> int:
    """Higher for a run that gives less for its cost."""
    return int(min(max(20 - 1.5 * np.log2(mass / length), 0), _BUCKETS - 1))


@inline
def _follow(
    graph: WalkGraph, runs: Frontier, count: int, work: int, costs: np.ndarray, nodes: Frontier
) -> int:
    """Spreads the runs' mass over their answers. Past `work` edges, the faintest are left out."""
    links, edges, reached, last = graph.runs, 0, 0, _BUCKETS
    for run in runs.members[:count]:
        edges += links.start[run + 1] - links.start[run]
    if edges > work:
        costs[:] = 0
        for run in runs.members[:count]:
            length = links.start[run + 1] - links.start[run]
            costs[_bucket(runs.mass[run], length)] += length
        last, spent = 0, costs[0]
        while spent == 0 or spent + costs[last + 1] <= work:
            last += 1
            spent += costs[last]
            if spent == edges:
                break
    for run in runs.members[:count]:
        mass, runs.mass[run] = runs.mass[run], 0
        if last == _BUCKETS or _bucket(mass, links.start[run + 1] - links.start[run]) <= last:
            for at in range(np.uint64(links.start[run]), np.uint64(links.start[run + 1])):
                reached = _add(nodes, reached, links.answers[at], mass * graph.weight[at])
    return reached


@kernel
def walk(
    graph: WalkGraph,
    moves: np.ndarray,
    work: int,
    anchor: np.ndarray,
    directed: np.ndarray,
    scratch: tuple[Frontier, Frontier, np.ndarray],
    sizes: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
) -> int:
    """Lists the entities reached, with their sums. Returns how many queries fitted in `ids`."""
    (nodes, runs, costs), used, directions = scratch, 0, len(graph.canonical)
    for i in range(len(anchor)):
        if used + len(nodes.mass) > len(ids):
            return i
        count = _add(nodes, np.int64(0), anchor[i], np.float32(1))
        for step in range(len(moves)):
            turn = directions // 2 * (moves[step] == AGAINST)
            relation = graph.canonical[(directed[i] + turn) % directions]
            count = _choose_runs(graph, moves[step], relation, nodes, count, runs)
            if step > 0 or moves[step] == THERE_AND_BACK:
                for run in runs.members[:count]:
                    runs.mass[run] = runs.mass[run] * graph.damping[run] + np.float32(1e-30)
            count = _follow(graph, runs, count, work, costs, nodes)
        for node in nodes.members[:count]:
            ids[used], values[used], nodes.mass[node] = node, nodes.mass[node], 0
            used += 1
        sizes[i] = count
    return len(anchor)
