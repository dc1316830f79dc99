"""Writes a skewed graph: python benchmarks/generate.py OUT TRIPLES ENTITIES RELATIONS"""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv


def skewed(rng, size, count):
    """Item i is drawn in proportion to (i + 1) ** -0.75."""
    return ((1 + rng.random(count) * (size**0.25 - 1)) ** 4).astype(np.int64) - 1


def write(path, triples, entities, relations, seed=0):
    """A fifth of the triples reverse another, and a tenth close a path, to give it rules."""
    rng = np.random.default_rng(seed)
    options = csv.WriteOptions(delimiter="\t", quoting_style="none", include_header=False)
    with open(path, "wb") as file:
        for first in range(0, triples, 1_000_000):
            count = min(1_000_000, triples - first) // 10
            h, t = skewed(rng, entities, 6 * count), rng.integers(entities, size=6 * count)
            r, z = skewed(rng, relations + 1, 6 * count), rng.integers(entities, size=count)
            last = slice(-count, None)
            parts = [
                (h, r, t),
                (t[: 2 * count], (r[: 2 * count] + 1) % relations, h[: 2 * count]),
                (t[last], (r[last] + 2) % relations, z),
                (h[last], (r[last] + 3) % relations, z),
            ]
            columns = [
                pa.array(np.concatenate(column)).cast(pa.string())
                for column in zip(*parts, strict=True)
            ]
            labels = [
                pc.binary_join_element_wise(prefix, c, "")
                for prefix, c in zip(("entity:", "rel:", "entity:"), columns, strict=True)
            ]
            csv.write_csv(
                pa.table([*labels, rng.integers(150, 1000, 10 * count)], list("hrtw")),
                file,
                options,
            )
    return path


def add_two_valued(path, entities):
    """Each entity gets one of two values, which become hubs of half the graph."""
    with open(path, "a") as file:
        file.writelines(f"entity:{i}\trel:kind\tkind:{i % 2}\t999\n" for i in range(entities))
    return path


if __name__ == "__main__":
    write(sys.argv[1], *map(int, sys.argv[2:]))
