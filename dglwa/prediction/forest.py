"""Boosted trees from scikit-learn, kept as arrays so that a saved run holds no code."""

from typing import Any

import numpy as np

from dglwa._kernels.predict.forest import ABREAST, Forest, add_forest
from dglwa._kernels.threads import spread, thread_count
from dglwa.arrays import check_floats, check_indices, require


def export_forest(trees: Any) -> dict[str, np.ndarray]:
    """scikit-learn offers only pickles, so its trees are read from their arrays of nodes."""
    parts = [stage[0].nodes for stage in trees._predictors]
    roots, nodes = np.cumsum([0] + [len(part) for part in parts[:-1]]), np.concatenate(parts)
    first, is_leaf = np.repeat(roots, [len(part) for part in parts]), nodes["is_leaf"].astype(bool)
    children = np.stack(
        [
            np.where(is_leaf, np.arange(len(nodes)), first + nodes[side])
            for side in ("left", "right")
        ],
        1,
    )
    value = nodes["value"] + trees._baseline_prediction.item() * (first == 0)
    depths = np.array([part["depth"].max() for part in parts], np.int64)
    unsigned = [x.astype(np.uint32) for x in (roots, nodes["feature_idx"] * ~is_leaf, children)]
    return Forest(
        unsigned[0], depths, unsigned[1], nodes["num_threshold"].copy(), unsigned[2], value
    )._asdict()


def check_forest(arrays: dict[str, np.ndarray], num_features: int) -> None:
    forest = Forest(**{name: arrays[name] for name in Forest._fields})
    nodes = len(forest.value)
    shapes = forest.feature.shape, forest.children.shape, forest.depths.shape
    require(
        shapes == ((nodes,), (nodes, 2), (forest.roots.size,)), "the trees' arrays differ in size"
    )
    check_floats("the trees' thresholds", forest.threshold, nodes)
    check_floats("the trees' values", forest.value, nodes)
    check_indices("a tree's feature", forest.feature, num_features)
    for name in ("roots", "children", "depths"):
        check_indices(f"one of the trees' {name}", arrays[name], nodes)


def run_forest(arrays: dict[str, np.ndarray], features: np.ndarray) -> np.ndarray:
    forest = Forest(**{name: arrays[name] for name in Forest._fields})
    out = np.zeros(features.shape[1])
    spread(
        add_forest,
        forest,
        np.ascontiguousarray(features),
        out,
        np.empty((thread_count(), ABREAST), np.uint32),
    )
    return out
