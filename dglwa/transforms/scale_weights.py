"""Weight scaling, as a DGL transform."""

from typing import Literal

import dgl
import numpy as np

from dglwa.data.options import DataOptions
from dglwa.graph.added_reverses import with_reverse_features
from dglwa.graph.convert import edges_of
from dglwa.graph.edges import set_edge_feature
from dglwa.progress import log
from dglwa.transforms.scaling import Scaling


class ScaleWeights(dgl.transforms.BaseTransform):
    """Returns a copy of a graph whose `edata["weight"]` lies within 0 to 1.

    It is the scaling that `fit` applies. Each relation has its own scale, fitted on its training
    edges alone, so split the graph first. An edge type with no weights gets 1, and 0 stays 0.

    Parameters
    ----------
    method : str
        `auto` leaves weights within 0 to 1 as they are, divides others by their largest that is
        not wild, and passes those with a heavy tail through a logistic curve. The others are
        `max`, `minmax`, `log` and `none`.

    Examples
    --------
    >>> scaled = dglwa.transforms.ScaleWeights()(dglwa.read_graph("demo"))
    >>> assert scaled.edges["calls"].data["weight"].max() <= 1
    """

    def __init__(self, method: Literal["auto", "max", "minmax", "log", "none"] = "auto") -> None:
        self.method = DataOptions.parse({"scaling": method}).scaling

    def __call__(self, graph: dgl.DGLGraph) -> dgl.DGLGraph:
        edges = edges_of(graph)
        scaling = Scaling.fit(edges.training_facts()[0], edges.schema.num_relations, self.method)
        log.info(scaling.describe(edges.schema.relations))
        is_fact = edges.triples.weight > 0
        weight = np.zeros(len(is_fact), np.float32)
        # `minmax` takes the lightest fact to 0, which in a graph would say that there is no link.
        weight[is_fact] = scaling(edges.triples[is_fact]).clip(min=np.finfo(np.float32).tiny)
        scaled = with_reverse_features(graph).clone()
        set_edge_feature(scaled, "weight", weight)
        return scaled
