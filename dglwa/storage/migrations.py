"""Reads what earlier formats stored as the current one would hold it. No file is rewritten."""

from typing import Any

import numpy as np

from dglwa.arrays import Arrays, encode_names, inside, under
from dglwa.prediction.options import ALL_SOURCES
from dglwa.transforms.scaling import LINEAR, LOG

_TWINS = ("weighted_resource_allocation", "weighted_l3", "weighted_ease")


def current_settings(settings: dict[str, Any], found: int) -> dict[str, Any]:
    if found == 1 and settings["rules"]["max_steps"] == 5e10:  # how it wrote "not set"
        settings["rules"]["max_steps"] = None
    settings["data"].setdefault("seed", settings["seed"])  # one seed used to fix both
    if found < 5:  # the blend had only rules, and probabilities assumed a fixed share
        settings.setdefault("sources", ["rules"])
        settings["sources"] += ["resource_allocation", "l3"] * settings.get("rerank", False)
        if settings["evaluation"].get("share") == 0.01:
            settings["evaluation"]["share"] = None
    if found < 6:  # the neighbourhood sources each had a twin that read the weights
        names = [
            name.removeprefix("weighted_") if name in _TWINS else name
            for name in settings["sources"]
        ]
        is_all = set(names) == set(ALL_SOURCES)
        settings["sources"] = ALL_SOURCES if is_all else list(dict.fromkeys(names))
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
    """The combiner, or before format 5 the blend and the reranker, must be fitted anew.

    Up to format 3, trees numbered their features. In format 5, a path's message was multiplied by
    the weight itself.
    """
    found = header.get("format", 3)
    if found >= 6:
        return arrays, header
    for prefix in ("network", "combiner.source.paths"):
        if (gain := arrays.get(f"{prefix}.layers.gain")) is not None:
            gate = np.stack([np.zeros_like(gain), np.ones_like(gain)], 1)
            arrays |= {
                f"{prefix}.layers.gate": gate,
                f"{prefix}.layers.usual": np.array([0, 1], "f"),
            }
    header = header | {"had_combiner": "combiner.names" in arrays}
    paths = under("kept_paths", inside("combiner.source.paths", arrays))
    outdated = (
        "strength",
        "curve",
        "blend",
        "reranker",
        "combiner",
        "calibrator",
        "model_calibrator",
    )
    arrays = {key: x for key, x in arrays.items() if key.partition(".")[0] not in outdated}
    if found < 4 and "regressor.axes" in arrays:
        arrays["regressor.names"] = encode_names(_triple_features())
    return arrays | paths, {"scorer": None} | header | {"is_outdated": True}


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


def with_every_entity(arrays: Arrays, rows: int) -> Arrays:
    """Up to format 3, a run with node features had no entity table, which is one of zeros."""
    if "inputs.weight" not in arrays:
        return arrays
    empty = [name for name, x in arrays.items() if name.endswith("entities") and not len(x)]
    return arrays | {name: np.zeros((rows, arrays[name].shape[1]), np.float32) for name in empty}
