"""Reads what earlier formats stored as the current one would hold it. No file is rewritten."""

from typing import Any

import numpy as np

from dglwa.arrays import Arrays
from dglwa.prediction.forest import encode_names
from dglwa.transforms.scaling import LINEAR, LOG


def current_settings(settings: dict[str, Any], found: int) -> dict[str, Any]:
    if found == 1 and settings["rules"]["max_steps"] == 5e10:  # how it wrote "not set"
        settings["rules"]["max_steps"] = None
    settings["data"].setdefault("seed", settings["seed"])  # one seed used to fix both
    return settings


def current_graph_header(header: dict[str, Any]) -> dict[str, Any]:
    if "format" in header:
        return header
    names = [name for _, name, _ in header["edge_types"]]
    return header | {
        "scaling": _current_scaling(header["scaling"]),
        "seen": [],
        "is_homogeneous": False,
        "is_numbered": header["node_types"] == ["_N"] and all(map(str.isdecimal, names)),
        "has_node_ids": False,
    }


def _current_scaling(stored: dict[str, Any]) -> dict[str, Any]:
    """Up to format 3, all relations shared one scale."""
    method, low, high = stored["method"], stored["low"], stored["high"]
    spans = {"none": 1, "max": high, "minmax": high - low, "log": float(np.log1p(high))}
    return {
        "curve": LOG if method == "log" else LINEAR,
        "offset": low * (method == "minmax"),
        "span": spans[method],
        "ceiling": max(50, high * (method == "none")),
    }


def current_model(arrays: Arrays, header: dict[str, Any]) -> tuple[Arrays, dict[str, Any]]:
    """Up to format 3, the fitted parts had other names, and trees numbered their features."""
    if "format" in header:
        return arrays, header
    renames = {
        "strength": "blend.rules.strength",
        "curve.blend": "calibrator",
        "curve.plain": "model_calibrator",
    }
    for old, new in renames.items():
        arrays = {
            new + key[len(old) :] if key.startswith(old) else key: x for key, x in arrays.items()
        }
    if "regressor.axes" in arrays:
        arrays["regressor.names"] = encode_names(_triple_features())
    if "reranker.axes" in arrays:
        arrays["reranker.0.names"] = arrays["reranker.1.names"] = encode_names(_reranker_features())
        floors = [arrays.pop(f"reranker.{half}.floor")[0] for half in range(2)]
        arrays["reranker.floor"] = np.array([max(floors)])
    return arrays, header | {"scorer": None}


def _triple_features() -> list[str]:
    names = []
    for key in ("relation", "head", "tail", "tail query", "head query", "pair", "triple"):
        for way in [key] if key == "relation" else [key, f"reversed {key}"]:
            names += [f"{way} count", f"{way} mean", f"{way} deviation"]
        if key in ("pair", "triple"):
            names += [f"unmatched {key} count", f"unmatched {key} mean"]
        if key.endswith("query"):
            names += [f"{key} lookalike {name}" for name in ("cosine", "weight", "mean")]
    return names + [f"{end} axis {i}" for end in ("head", "tail") for i in range(4)]


def _reranker_features() -> list[str]:
    names = ["place", "directed relation", "asks head", "is anchor"]
    for score in ("score", "blended", "evidence", "turned score", "both scores"):
        names += [score, f"{score} lead"]
    close = ["shared neighbours", "rare shared neighbours", "links to known answers"]
    close += ["rare links to known answers", "cosine", "answer length"]
    return names + _triple_features() + close + [f"{name} lead" for name in close]


def with_every_entity(arrays: Arrays, rows: int) -> Arrays:
    """Up to format 3, a run with node features had no entity table, which is one of zeros."""
    if "inputs.weight" not in arrays:
        return arrays
    empty = [name for name, x in arrays.items() if name.endswith("entities") and not len(x)]
    return arrays | {name: np.zeros((rows, arrays[name].shape[1]), np.float32) for name in empty}
