"""The base of every GNN encoder."""

from collections.abc import Sequence

import dgl
import torch
from torch import Tensor, nn

from dglwa.nn.encoders.segments import edge_feature, ends
from dglwa.registry import Registry

ENCODERS: Registry["Encoder"] = Registry("encoder")


class Encoder(nn.Module):
    """A stack of layers from node features to node features of the same width.

    A subclass gives `layer`. Its graphs have one node and edge type, each triple in both
    directions, `edata[dgl.ETYPE]` below `num_rels`, and `edata["weight"]` with mean 1.

    Parameters
    ----------
    in_feats : int
        The width of the features.
    num_rels : int
        The number of directed relations.
    num_layers : int
        Each after the first adds to its input.
    dropout : float
        On each layer's output.
    options
        They go to `layer`.

    Examples
    --------
    >>> class Wide(dglwa.nn.Encoder):
    ...     def layer(self, in_feats, num_rels):
    ...         return dglwa.nn.RGCNConv(in_feats, in_feats, num_rels, num_bases=8)
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        ENCODERS.add(cls)

    def __init__(
        self,
        in_feats: int,
        num_rels: int,
        num_layers: int = 1,
        dropout: float = 0.2,
        **options: object,
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            self.layer(in_feats, num_rels, **options) for _ in range(num_layers)
        )
        self.dropout = nn.Dropout(dropout)

    def layer(self, in_feats: int, num_rels: int) -> nn.Module:
        """A module called as `layer(g, feat, etypes, edge_weight)`, like DGL's `RelGraphConv`."""
        raise NotImplementedError

    def forward(self, blocks: Sequence[dgl.DGLGraph] | dgl.DGLGraph, feat: Tensor) -> Tensor:
        """`blocks` is a graph, or a graph or block for each layer."""
        blocks = [blocks] * len(self.layers) if isinstance(blocks, dgl.DGLGraph) else blocks
        for i, (layer, g) in enumerate(zip(self.layers, blocks, strict=True)):
            etypes, weight = (edge_feature(g, name, feat.device) for name in (dgl.ETYPE, "weight"))
            new = self.dropout(layer(g, feat.relu() if i else feat, etypes.long(), weight))
            feat = feat[: len(new)] + new if i else new  # a deeper stack hardly trains without this
        return feat


def self_loop(in_feats: int, out_feats: int) -> nn.Linear:
    """It starts as the identity, so that a layer starts close to the plain table."""
    loop = nn.Linear(in_feats, out_feats)
    nn.init.eye_(loop.weight)
    nn.init.zeros_(loop.bias)
    return loop


def mean_shares(g: dgl.DGLGraph, edge_weight: Tensor) -> Tensor:
    """Each edge's weight, over the number of edges into its destination."""
    v = ends(g, edge_weight.device)[1]
    if v.is_cpu:
        return edge_weight / v.bincount().index_select(0, v)
    # bincount would wait for the device, to learn the length of its result.
    return edge_weight / v.new_zeros(g.num_dst_nodes()).index_add_(0, v, torch.ones_like(v))[v]
