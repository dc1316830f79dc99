"""Named arrays, as a run stores them, and the checks that they pass before a kernel sees them."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]


def under[T](prefix: str, values: Mapping[str, T]) -> dict[str, T]:
    return {f"{prefix}.{name}": value for name, value in values.items()}


def inside[T](prefix: str, values: Mapping[str, T]) -> dict[str, T]:
    start = f"{prefix}."
    return {name[len(start) :]: value for name, value in values.items() if name.startswith(start)}


def encode_names(names: list[str]) -> np.ndarray:
    return np.frombuffer("\n".join(names).encode(), np.uint8)


def decode_names(encoded: np.ndarray) -> list[str]:
    return encoded.tobytes().decode().split("\n")


def checksum(arrays: Arrays, text: str = "") -> int:
    crc = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{name}{array.shape}{array.dtype}".encode(), crc)
        crc = zlib.crc32(np.ascontiguousarray(array).data if array.size else b"", crc)
    return crc


def require(condition: Any, fault: str) -> None:
    """The reader of a run turns this error into a message that names the damaged file."""
    if not condition:
        raise ValueError(fault)


def check_indices(what: str, indices: np.ndarray, count: int) -> None:
    is_inside = not indices.size or 0 <= indices.min() <= indices.max() < count
    require(indices.dtype.kind in "iu" and is_inside, f"{what} is out of range")


def check_floats(what: str, values: np.ndarray, *shape: int) -> None:
    require(values.dtype.kind == "f" and values.shape == shape, f"{what} has the wrong shape")
