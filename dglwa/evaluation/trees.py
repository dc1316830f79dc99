"""Boosted trees from scikit-learn, kept as arrays so that a saved run holds no code."""

from typing import Any

import numpy as np

from dglwa.kernels.forest import ABREAST, Forest, add_forest
from dglwa.kernels.threads import spread, thread_count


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
