"""From whatever the user has to a flat graph."""

from dataclasses import replace
from typing import Any

import numpy as np

from dglwa.data.assemble import assemble
from dglwa.data.options import DataOptions
from dglwa.data.sources import read_sources
from dglwa.errors import InputError
from dglwa.graph.leakage import unseen
from dglwa.graph.triples import FlatGraph

_ENOUGH_LINKS = 10_000  # to see whether any is listed both ways


def unwrapped(source: Any) -> Any:
    """A `DGLDataset`'s graph; anything else as it is."""
    return source[0] if hasattr(source, "has_cache") else source


def load_flat(source: Any, options: DataOptions | None = None) -> FlatGraph:
    """The facts of anything that `read_graph` takes, or of a DGL graph."""
    options = options or DataOptions()
    return with_reverses(read_flat(source, options), options).with_non_links_apart()


def with_reverses(graph: FlatGraph, options: DataOptions) -> FlatGraph:
    """Both directions of each triple, where the user or its file says that it is undirected."""
    if options.undirected:
        return graph.mirrored()
    if options.undirected is None and graph.undirected:
        return graph.mirrored(graph.undirected)
    if options.undirected is None and _may_list_pairs(graph):
        return graph.noting(
            "No link is listed both ways, so each is taken to go one way only. If the order of "
            "its ends means nothing, set data.undirected = true."
        )
    return graph


def _may_list_pairs(graph: FlatGraph) -> bool:
    """One kind of link, among things that stand at either end, and never the reverse of another."""
    schema, links = graph.schema, graph.train
    if schema.num_relations > 1 or not np.isin(links.head, links.tail).any():
        return False
    some = links[links.head != links.tail][:_ENOUGH_LINKS]
    return not np.isin(some.reversed().keys(schema), links.keys(schema)).any()


def read_flat(source: Any, options: DataOptions, nodes: Any = None) -> FlatGraph:
    """The rows as they are listed, with repeats merged. `nodes` may be a table in memory."""
    source = unwrapped(source)
    if isinstance(source, FlatGraph):
        return source
    if hasattr(type(source), "edge_stores"):
        from dglwa.data.formats.pyg import from_pyg

        source = from_pyg(source, options)
    if hasattr(source, "canonical_etypes"):
        graph = _from_dgl(source, options)
    else:
        contents = read_sources(source, options, nodes)
        if not all(contents.edges.values()):
            raise InputError("There are no triples to read.")
        graph = assemble(contents, options)
    if not len(graph.train):
        raise InputError("There are no training triples.")
    for name, triples in graph.splits.items():
        merged, place = triples.merged(graph.schema, options.merge)
        graph = graph.with_splits(**{name: merged})
        if name == "train" and place is not None and options.merge == "mean":
            graph = replace(graph, repeats=triples.differing_repeats(place))
        where = f" in {name}" if graph.is_split else ""
        if len(merged) < len(triples):
            graph = graph.noting(
                f"Merged {len(triples) - len(merged):,} repeated rows{where}, with the "
                f"{options.merge} weight."
            )
        if name != "train" and len(merged) and (count := unseen(graph, merged).sum()):
            graph = graph.noting(
                f"Kept {count:,} {name} triples with an entity or relation that train lacks."
            )
    return graph


def _from_dgl(source: Any, options: DataOptions) -> FlatGraph:
    from dglwa.graph.convert import flatten
    from dglwa.graph.edges import edge_feature

    weight = options.weight_column
    if weight not in (None, "none") and edge_feature(source, weight) is None:
        raise InputError(f"The graph has no edata[{weight!r}].")
    time = (options.time_column or "time") if options.wants_times else None
    graph = flatten(source, weight or "weight", time)
    if options.nodes:
        graph = graph.noting("A DGL graph has its own nodes, so data.nodes is not used.")
    return graph
