"""Boosted trees from scikit-learn, kept as arrays so that a saved run holds no code."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dglwa._kernels.predict.forest import ABREAST, Nodes, add_forest
from dglwa._kernels.threads import spread, thread_count
from dglwa.arrays import Arrays, check_floats, check_indices, decode_names, encode_names, require
from dglwa.errors import InputError

Features = dict[str, np.ndarray]  # a column for each name


def as_matrix(features: Features, names: list[str] | None = None) -> np.ndarray:
    """(features, rows)"""
    return np.stack(
        [features[name] for name in names or features], dtype=np.float32, casting="unsafe"
    )


@dataclass(frozen=True)
class Forest:
    """It finds its features by name, so that others can be added without upsetting a saved one."""

    names: list[str]
    nodes: Nodes

    @classmethod
    def from_sklearn(cls, trees: Any, names: list[str]) -> "Forest":
        """scikit-learn offers only pickles, so its trees are read from their arrays of nodes."""
        parts = [stage[0].nodes for stage in trees._predictors]
        sizes, nodes = [len(part) for part in parts], np.concatenate(parts)
        roots, is_leaf = np.cumsum([0, *sizes[:-1]]), nodes["is_leaf"].astype(bool)
        root_of, itself = roots.repeat(sizes), np.arange(len(nodes))
        children = [np.where(is_leaf, itself, root_of + nodes[side]) for side in ("left", "right")]
        return cls(
            names,
            Nodes(
                roots=roots.astype(np.uint32),
                depths=np.array([part["depth"].max() for part in parts], np.int64),
                feature=(nodes["feature_idx"] * ~is_leaf).astype(np.uint32),
                threshold=nodes["num_threshold"].copy(),
                children=np.stack(children, 1).astype(np.uint32),
                value=nodes["value"] + trees._baseline_prediction.item() * (root_of == 0),
            ),
        )

    def predict(self, features: Features) -> np.ndarray:
        for name in (name for name in self.names if name not in features):
            raise InputError(f"The run is damaged: its trees ask for a feature {name!r}.")
        matrix = as_matrix(features, self.names)
        out = np.zeros(matrix.shape[1])
        scratch = np.empty((thread_count(), ABREAST), np.uint32)
        spread(add_forest, self.nodes, matrix, out, scratch)
        return out

    def state(self) -> Arrays:
        return self.nodes._asdict() | {"names": encode_names(self.names)}

    @classmethod
    def from_state(cls, arrays: Arrays) -> "Forest":
        nodes = Nodes(**{name: arrays[name] for name in Nodes._fields})
        names, count = decode_names(arrays["names"]), len(nodes.value)
        shapes = nodes.feature.shape, nodes.children.shape, nodes.depths.shape, nodes.roots.shape
        fits = shapes == ((count,), (count, 2), (nodes.roots.size,), (nodes.roots.size,))
        require(fits, "the trees' arrays differ in size")
        check_floats("the trees' thresholds", nodes.threshold, count)
        check_floats("the trees' values", nodes.value, count)
        check_indices("a tree's feature", nodes.feature, len(names))
        for name in ("roots", "children", "depths"):
            check_indices(f"one of the trees' {name}", arrays[name], count)
        return cls(names, nodes)
