"""Holds out the latest facts."""

from dataclasses import replace

import numpy as np

from dglwa.errors import InputError
from dglwa.graph.leakage import unseen
from dglwa.graph.restatements import Restatements
from dglwa.graph.triples import SPLITS, FlatGraph, Times, Triples


def split_by_time(
    graph: FlatGraph,
    restatements: Restatements,
    is_free: np.ndarray,
    is_asked: np.ndarray,
    wanted: np.ndarray,
) -> FlatGraph:
    """Train, then valid, then test. The last two hold about `wanted` of the asked triples.

    A fact dates from its first statement. Facts of one moment share a split, and those with no time
    stay in training.
    """
    if graph.times is None:
        raise InputError(
            "A split by time needs a time for each fact, and the data has none. Name its column "
            "with --time-column."
        )
    triples, is_link = graph.train, graph.times.rows.weight > 0
    time = _first_stated(graph.times, is_link, restatements, triples)
    cuts = _cuts(time[is_asked & is_free & ~np.isnan(time)], wanted)
    split = (time[:, None] >= cuts).sum(1) * is_free
    parts = {name: triples[split == i] for i, name in enumerate(SPLITS)}
    non_links = {}
    if false := graph.non_links.get("train"):
        own = (_first_stated(graph.times, ~is_link, restatements, false)[:, None] >= cuts).sum(1)
        non_links = {name: false[own == i] for i, name in enumerate(SPLITS) if (own == i).any()}
    graph = graph.with_splits(**parts, is_split=True, non_links=non_links, times=None)

    sizes = ", ".join(f"{len(part):,} {name}" for name, part in parts.items())
    notes = [f"Split by time: {sizes}."]
    if undated := np.isnan(time).sum():
        notes.append(f"{undated:,} triples have no time, and stay in train.")
    if count := unseen(graph, Triples.join([graph.valid, graph.test])).sum():
        notes.append(
            f"Kept {count:,} held-out triples with an entity or relation that train lacks."
        )
    return graph.noting(*notes)


def _first_stated(
    times: Times, rows: np.ndarray, restatements: Restatements, triples: Triples
) -> np.ndarray:
    times = replace(times, rows=times.rows[rows], time=times.time[rows])
    return times.earliest(restatements.keys(times.rows), restatements.keys(triples))


def _cuts(time: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The moments at which valid and test begin. Infinity leaves a split empty."""
    moments, counts = np.unique(time, return_counts=True)
    if len(moments) <= np.count_nonzero(wanted):
        raise InputError(
            f"The facts have only {len(moments)} distinct times, too few to split by. Use "
            "--split random" + (", or --set data.valid=0." if len(moments) == 2 else ".")
        )
    moments, since = np.append(moments, np.inf), np.append(counts[::-1].cumsum()[::-1], 0)
    test = len(moments) - 1
    if wanted[1]:  # each earlier split keeps at least one moment
        first = 1 + bool(wanted[0])
        test = first + int(np.abs(since[first:-1] - wanted[1]).argmin())
    valid = test
    if wanted[0]:
        valid = 1 + int(np.abs(since[1:test] - since[test] - wanted[0]).argmin())
    return moments[[valid, test]]
