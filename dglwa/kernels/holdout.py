"""The greedy pass behind splitting."""

import numpy as np

from dglwa.kernels.jit import kernel


@kernel
def hold_out(
    order: np.ndarray,
    partner: np.ndarray,
    triples: tuple[np.ndarray, np.ndarray, np.ndarray],
    degree: np.ndarray,
    size: np.ndarray,
    missing: np.ndarray,
    split: np.ndarray,
) -> None:
    """Move triples, with their partners, to split 1 or 2 until none is `missing` there.

    A triple stays in split 0 if it is the last to hold one of its entities or its relation.
    """
    head, relation, tail = triples
    for i in order:
        target = 0 if missing[0] > missing[1] else 1
        if missing[target] <= 0:
            break
        count = 1 if partner[i] == i else 2
        uses = 2 if head[i] == tail[i] else count
        if split[i] or min(degree[head[i]], degree[tail[i]]) <= uses or size[relation[i]] <= count:
            continue
        degree[head[i]] -= count
        degree[tail[i]] -= count
        size[relation[i]] -= count
        missing[target] -= count
        split[i] = split[partner[i]] = target + 1
