"""The split, as a DGL transform."""

from collections.abc import Sequence
from typing import Any

import dgl
import numpy as np

from dglwa.data.options import DataOptions
from dglwa.graph.added_reverses import with_reverse_features
from dglwa.graph.convert import edges_of, times_of
from dglwa.graph.edges import MASKS, set_edge_feature
from dglwa.graph.heterograph import ARRIVING_MASKS
from dglwa.graph.masks import TRAIN, UNUSED
from dglwa.progress import log
from dglwa.transforms.splitting import split_graph


class SplitEdges(dgl.transforms.BaseTransform):
    """Returns a copy of a graph with `train_mask`, `val_mask` and `test_mask` in `edata`.

    It is the split that `fit` makes. An edge lands with its repeats, its reverse, and its copies
    under an inverse or duplicate relation. Training keeps every node and relation. Masks that the
    graph has are kept, and only a missing validation split is added.

    Parameters
    ----------
    seed : int
        Fixes the split.
    valid, test : float
        The shares to hold out.
    max_held_out : int
        The most edges in each held-out split.
    relations : list of str
        Hold out only these relations. By default all are.
    by : str
        `random`; `time`, for the edges with the latest `edata["time"]`; or `entity`, for whole
        nodes. Those arrive with the edges in `val_arriving_mask` and `test_arriving_mask`.

    Examples
    --------
    >>> split = dglwa.transforms.SplitEdges(seed=1, test=0.2)(dglwa.read_graph("demo"))
    >>> held_out = split.edges["imports"].data["test_mask"]
    """

    def __init__(
        self,
        seed: int = 0,
        valid: float = 0.1,
        test: float = 0.1,
        max_held_out: int = 20_000,
        relations: Sequence[str] = (),
        by: str = "random",
    ) -> None:
        given: dict[str, Any] = {
            "seed": seed,
            "valid": valid,
            "test": test,
            "max_held_out": max_held_out,
        }
        given |= {"relations": relations, "split": by}
        self.settings = DataOptions.parse(given).model_dump(include=set(given))

    def __call__(self, graph: dgl.DGLGraph) -> dgl.DGLGraph:
        edges = edges_of(graph)
        schema, whole = edges.schema, edges.flat().with_non_links_apart()
        times = times_of(graph, edges, "time") if self.settings["split"] == "time" else None
        merged = whole.with_splits(train=whole.train.merged(schema)[0], times=times)
        flat = split_graph(merged, **self.settings)
        for note in flat.notes:
            log.info(note)
        if edges.split is not None and (self.settings["seed"] or self.settings["test"] != 0.1):
            log.warning("The graph has masks, so it keeps its test split. Delete them for another.")
        split = np.full(len(edges.triples), TRAIN) if edges.split is None else edges.split
        keys, was_train = edges.triples.keys(schema), split == TRAIN
        for number, name in ((1, "valid"), (2, "test")):
            newly_held_out = flat.splits[name][len(whole.splits[name]) :]
            split[was_train & np.isin(keys, newly_held_out.keys(schema))] = number
            if name in flat.non_links and not whole.is_split:
                split[np.isin(keys, flat.non_links[name].keys(schema))] = number
        masked = with_reverse_features(graph).clone()
        for name, part in flat.arriving.items():
            is_arriving = np.isin(keys, part.keys(schema))
            split[is_arriving] = UNUSED
            set_edge_feature(masked, ARRIVING_MASKS[name], is_arriving)
        for number, names in enumerate(MASKS.values()):
            set_edge_feature(masked, names[0], split == number)
        return masked
