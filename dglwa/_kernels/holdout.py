"""The greedy pass behind splitting."""

import numpy as np

from dglwa._kernels.jit import kernel


@kernel
def hold_out(
    bounds: np.ndarray,
    triples: tuple[np.ndarray, np.ndarray, np.ndarray],
    degree: np.ndarray,
    size: np.ndarray,
    missing: np.ndarray,
    counts: np.ndarray,
    split: np.ndarray,
) -> None:
    """Move facts in turn to split 1 or 2, until no triple is `missing` there.

    Fact i is the triples from `bounds[i]` up to `bounds[i + 1]`, and fills `counts[i]` places. It
    stays in split 0 if it is the last to hold one of its entities or relations.
    """
    head, relation, tail = triples
    for fact in range(len(bounds) - 1):
        target = 0 if missing[0] > missing[1] else 1
        if missing[target] <= 0:
            break
        strands = False
        for i in range(bounds[fact], bounds[fact + 1]):
            degree[head[i]] -= 1
            degree[tail[i]] -= 1
            size[relation[i]] -= 1
            strands |= min(degree[head[i]], degree[tail[i]], size[relation[i]]) <= 0
        for i in range(bounds[fact], bounds[fact + 1]):
            degree[head[i]] += strands
            degree[tail[i]] += strands
            size[relation[i]] += strands
            split[i] = 0 if strands else target + 1
        missing[target] -= 0 if strands else counts[fact]
