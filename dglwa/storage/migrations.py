"""Reads what earlier formats stored as the current one would hold it. No file is rewritten."""

from typing import Any

import numpy as np

from dglwa.arrays import Arrays
from dglwa.transforms.scaling import LINEAR, LOG


def current_settings(settings: dict[str, Any], found: int) -> dict[str, Any]:
    if found == 1 and settings["rules"]["max_steps"] == 5e10:  # how it wrote "not set"
        settings["rules"]["max_steps"] = None
    settings["data"].setdefault("seed", settings["seed"])  # one seed used to fix both
    return settings


def current_scaling(stored: dict[str, Any]) -> dict[str, Any]:
    """Up to format 3, all relations shared one scale."""
    if "method" not in stored:
        return stored
    method, low, high = stored["method"], stored["low"], stored["high"]
    spans = {"none": 1, "max": high, "minmax": high - low, "log": float(np.log1p(high))}
    return {
        "curve": LOG if method == "log" else LINEAR,
        "offset": low * (method == "minmax"),
        "span": spans[method],
        "ceiling": max(50, high * (method == "none")),
    }


def with_every_entity(arrays: Arrays, rows: int) -> Arrays:
    """Up to format 3, a run with node features had no entity table, which is one of zeros."""
    if "inputs.weight" not in arrays:
        return arrays
    empty = [name for name, x in arrays.items() if name.endswith("entities") and not len(x)]
    return arrays | {name: np.zeros((rows, arrays[name].shape[1]), np.float32) for name in empty}
