"""A graph's statistics and leakage, for `inspect` and the report."""

from typing import Any

import numpy as np

from dglwa._kernels.search import locate
from dglwa.data.load import read_flat
from dglwa.data.options import DataOptions
from dglwa.graph.leakage import leaks, unseen
from dglwa.graph.triples import FlatGraph, plain
from dglwa.transforms.scaling import Scaling


def summarise(graph: FlatGraph) -> dict[str, Any]:
    schema, triples = graph.schema, graph.everything()
    degree = triples.degrees(schema)
    sizes = np.bincount(triples.relation, minlength=schema.num_relations)
    weight, some = triples.weight, triples.sample(1_000_000, seed=0)
    both_ways = locate(np.sort(triples.keys(schema)), np.sort(some.reversed().keys(schema))) >= 0
    summary: dict[str, Any] = {
        "triples": len(triples),
        "entities": schema.num_entities,
        "relations": schema.num_relations,
        "weight": {
            "min": plain(weight.min()),
            "median": plain(np.median(weight)),
            "mean": plain(weight.mean(dtype=float)),
            "max": plain(weight.max()),
        },
        "degree": {"median": float(np.median(degree)), "max": int(degree.max())},
        "listed_both_ways": float(both_ways.mean()),
        "largest_relations": {
            schema.relations[r]: int(sizes[r]) for r in np.argsort(-sizes, kind="stable")[:10]
        },
        "notes": list(graph.notes),
    }
    if len(schema.node_types) > 1:
        counts = np.diff(schema.offsets).tolist()
        summary["node_types"] = dict(zip(schema.node_types, counts, strict=True))
    if graph.is_split:
        summary["splits"] = {name: len(part) for name, part in graph.splits.items()}
        summary["leakage"] = {}
        for name, part in graph.splits.items():
            if name != "train" and len(part):
                direct, reverse = leaks(graph, part)
                shares = {
                    "in_train": direct,
                    "reversed_in_train": reverse,
                    "clean": ~(direct | reverse),
                    "unseen": unseen(graph, part),
                }
                summary["leakage"][name] = {
                    kind: float(rows.mean()) for kind, rows in shares.items()
                }
    return summary


def inspect(source: Any, nodes: Any = None, **options: Any) -> dict[str, Any]:
    """How data is read, with its statistics and, if it comes split, its leakage.

    Parameters
    ----------
    source
        A DGL graph, or anything that `read_graph` takes.
    nodes
        A node table, or a list of them.
    options
        Any `data` setting.

    Examples
    --------
    >>> dglwa.inspect("demo")["relations"]
    6
    """
    parsed = DataOptions.parse(options)
    graph = read_flat(source, parsed, nodes).with_non_links_apart()
    scaling = Scaling.fit(graph.train, graph.schema.num_relations, parsed.scaling)
    return summarise(graph.noting(scaling.describe(graph.schema.relations)))
