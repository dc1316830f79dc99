"""Counts for rules: support from the head's side, body sizes from the body's."""

from typing import Any

import numpy as np

from dglwa._kernels.jit import inline, kernel
from dglwa._kernels.rules.links import PAIR, PATH, Pairs, Runs, find, triangles

u32 = np.uint32


@kernel
def count_relations_at(
    runs: Runs, entities: np.ndarray, own: np.ndarray, counts: np.ndarray
) -> None:
    """For each relation, how many links of the runs `own` start at an entity that has it too."""
    for run in own:
        size = runs.start[run + 1] - runs.start[run]
        for other in range(runs.of_entity[entities[run]], runs.of_entity[entities[run] + 1]):
            counts[runs.relation[other]] += size


@kernel
def count_support(
    pairs: Pairs,
    heads: np.ndarray,
    tails: np.ndarray,
    row_of: np.ndarray,
    column_of: np.ndarray,
    plane: int,
    paths: bool,
    marks: np.ndarray,
    found: np.ndarray,
    cells: np.ndarray,
    touched: np.ndarray,
) -> int:
    """Count every body that the triples of one head relation satisfy.

    A body's cell is `shape * plane + row_of[p] + column_of[inverse of q]`, unless either is
    negative. It holds support, groundings and the last triple seen. Returns the cells touched.
    """
    used = 0
    for i in range(len(heads)):
        for j in range(triangles(pairs, heads[i], tails[i], paths, marks, found)):
            base = (PATH if j else PAIR) * plane
            at_x, at_y = u32(found[0, j]), u32(found[1, j])
            seconds = pairs.relation[pairs.start[at_y] : pairs.start[at_y + u32(1)]]
            for first in pairs.relation[pairs.start[at_x] : pairs.start[at_x + u32(1)]]:
                row = row_of[u32(first)]
                if row < 0:
                    continue
                for second in seconds:
                    column = column_of[u32(second)]
                    if column < 0:
                        continue
                    at = np.uint64(base + row + column)
                    if cells[at, 0] == 0:
                        touched[used] = at
                        used += 1
                    cells[at, 0] += cells[at, 2] != i + 1
                    cells[at, 1] += 1
                    cells[at, 2] = i + 1
    return used


@inline
def _reach(state: Any, count: int, body: int, run: int, size: int) -> int:
    """Note that x reaches a run of `size` answers by this body. Returns the bodies reached."""
    largest, summed, latest, earlier, reached = state
    if summed[body] == 0:
        reached[count], latest[body] = body, -1
        count += 1
    if run >= 0:
        earlier[run], latest[body] = latest[body], run
    largest[body] = max(largest[body], size)
    summed[body] += size
    return count


@kernel
def count_bodies(
    runs: Runs,
    pairs: Pairs,
    entities: np.ndarray,
    own: np.ndarray,
    body_of: np.ndarray,
    path_ends: np.ndarray,
    rules_of: np.ndarray,
    heads: np.ndarray,
    exact: bool,
    state: Any,
    seen: np.ndarray,
    has: np.ndarray,
    sizes: np.ndarray,
    pca_sizes: np.ndarray,
) -> None:
    """Size the bodies that begin with the relation of the runs `own`.

    `body_of[shape, q]` numbers them, and body b serves the rules from `rules_of[b]`. `sizes[b]`
    gets its distinct pairs, and the steps that an exact count takes. Unless `exact`, a path
    counts only x's largest run: a lower bound that never walks a hub.
    """
    largest, summed, latest, earlier, reached = state
    any_pair = len(path_ends) < len(sizes)
    for own_run in own:
        x, count = entities[own_run], 0
        for z in runs.answers[runs.start[own_run] : runs.start[own_run + 1]]:
            if any_pair:
                pair = find(pairs.of_entity, pairs.neighbour, x, z)
                for q in pairs.relation[pairs.start[pair] : pairs.start[pair + 1]]:
                    if body_of[PAIR, q] >= 0:
                        count = _reach(state, count, body_of[PAIR, q], -1, 1)
            first, last = runs.of_entity[z], runs.of_entity[z + 1]
            by_search = 16 * len(path_ends) < last - first
            for i in range(len(path_ends) if by_search else last - first):
                run = (
                    find(runs.of_entity, runs.relation, z, path_ends[i]) if by_search else first + i
                )
                body = body_of[PATH, u32(runs.relation[run])] if run >= 0 else -1
                if body >= 0:
                    count = _reach(state, count, body, run, runs.start[run + 1] - runs.start[run])
        if count:
            for run in range(runs.of_entity[x], runs.of_entity[x + 1]):
                has[runs.relation[run]] = x
        for i in range(count):
            body = reached[i]
            size, run = summed[body], latest[body]
            if run >= 0 and earlier[run] >= 0:  # several runs, which may overlap
                sizes[body, 1] += size
                size = 0 if exact else largest[body]
                seen[-1] += 1
                stamp = seen[-1]
                while exact and run >= 0:
                    for y in runs.answers[runs.start[run] : runs.start[run + 1]]:
                        size += seen[u32(y)] != stamp
                        seen[u32(y)] = stamp
                    run = earlier[run]
            sizes[body, 0] += size
            largest[body] = summed[body] = 0
            for rule in range(rules_of[body], rules_of[body + 1]):
                pca_sizes[rule] += size * (has[u32(heads[rule])] == x)
