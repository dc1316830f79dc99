"""The training graph indexed for joins, and the join that closes a triple's triangles.

Every triple is a link from its head, and a link from its tail under the inverse relation.
"""

from typing import Any, NamedTuple

import numpy as np

from dglwa._kernels.jit import inline
from dglwa._kernels.search import lower_bound

PAIR, PATH = 0, 1  # a body is p(x, y) and q(x, y), where q may be p; or p(x, z) and q(z, y)


class Runs(NamedTuple):
    """Links by entity, then relation. A run is one entity's answers under one relation."""

    of_entity: np.ndarray  # entity e has the runs of_entity[e] up to of_entity[e + 1]
    relation: np.ndarray
    start: np.ndarray  # run i has answers[start[i]:start[i + 1]]
    answers: np.ndarray


class Pairs(NamedTuple):
    """Links by entity, then neighbour. A pair is all the links from one entity to another."""

    of_entity: np.ndarray
    neighbour: np.ndarray
    start: np.ndarray  # pair i has relation[start[i]:start[i + 1]]
    relation: np.ndarray
    triple: np.ndarray


@inline
def find(of_entity: np.ndarray, values: np.ndarray, entity: Any, wanted: Any) -> int:
    """An entity's run of a relation, or its pair with a neighbour; or -1."""
    stop = of_entity[entity + 1]
    at = lower_bound(values, of_entity[entity], stop, wanted)
    return at if at < stop and values[at] == wanted else -1


@inline
def triangles(
    pairs: Pairs, x: Any, y: Any, paths: bool, marks: np.ndarray, found: np.ndarray
) -> int:
    """List the pairs (x, y) and (y, x); then, for `paths`, (x, z) and (y, z) for each shared z.

    It marks the busier end's neighbours and walks the other's, so a hub costs no more than its
    partner when its triples come together. The last of `marks` remembers whose they are.
    """
    first = pairs.of_entity
    found[0, 0], found[1, 0] = (
        find(first, pairs.neighbour, x, y),
        find(first, pairs.neighbour, y, x),
    )
    if not paths:
        return 1
    side = np.int64(first[y + 1] - first[y] > first[x + 1] - first[x])
    busy, quiet = (y, x) if side else (x, y)
    low, high = first[busy], first[busy + 1]
    if marks[-1] != busy:
        marks[-1] = busy
        for pair in range(low, high):
            marks[np.uint32(pairs.neighbour[pair])] = pair
    of_busy, of_quiet, count = found[side], found[1 - side], np.uint32(1)
    for pair in range(np.uint32(first[quiet]), np.uint32(first[quiet + 1])):
        mark = marks[np.uint32(pairs.neighbour[pair])]
        of_busy[count], of_quiet[count] = mark, pair
        count = np.uint32(count + np.uint32((mark >= low) & (mark < high)))
    return int(count)
