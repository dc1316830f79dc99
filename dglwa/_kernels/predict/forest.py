"""Evaluates boosted trees held as plain arrays."""

from typing import NamedTuple

import numpy as np

from dglwa._kernels.jit import kernel

ABREAST = 64  # rows that descend a tree together, so that their loads overlap


class Nodes(NamedTuple):
    """Nodes of all trees. A leaf is its own child, so every row takes the tree's depth in steps."""

    roots: np.ndarray
    depths: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray  # (nodes, 2): at or below the threshold, then above
    value: np.ndarray


@kernel
def add_forest(
    forest: Nodes, features: np.ndarray, out: np.ndarray, nodes: np.ndarray, part: int, parts: int
) -> None:
    """`features` is (features, rows), and `nodes` is scratch of shape (parts, ABREAST)."""
    at, end = nodes[part], len(out) * (part + 1) // parts
    for first in range(len(out) * part // parts, end, ABREAST):
        count = np.uint64(min(ABREAST, end - first))
        for tree in range(len(forest.roots)):
            at[:] = forest.roots[tree]
            for _ in range(forest.depths[tree]):
                for i in range(count):
                    above = (
                        features[forest.feature[at[i]], np.uint64(first) + i]
                        > forest.threshold[at[i]]
                    )
                    at[i] = forest.children[at[i], np.uint32(above)]
            for i in range(count):
                out[np.uint64(first) + i] += forest.value[at[i]]
