import dgl
import torch
from torch import Tensor, nn

from dglwa.devices import take_rows
from dglwa.nn.encoders.base import Encoder, self_loop
from dglwa.nn.encoders.segments import edge_softmax, ends, relational_sum


class WeightedAttentionConv(nn.Module):
    """Sums h_u * r by attention that is proportional to w exp(a(h_u, r, h_v)).

    Parameters
    ----------
    in_feats, out_feats : int
        The widths of the input and the output.
    num_rels : int
        The number of directed relations.

    Examples
    --------
    >>> flat = dgl.to_homogeneous(g)
    >>> conv = dglwa.nn.WeightedAttentionConv(8, 16, 2 * len(g.etypes))
    >>> feat, weight = torch.randn(flat.num_nodes(), 8), torch.ones(flat.num_edges())
    >>> h = conv(flat, feat, flat.edata[dgl.ETYPE], weight)
    """

    def __init__(self, in_feats: int, out_feats: int, num_rels: int) -> None:
        super().__init__()
        self.relation = nn.Parameter(torch.randn(num_rels, in_feats))
        self.relation_logit = nn.Parameter(torch.zeros(num_rels))
        self.end_logits = nn.Linear(in_feats, 2, bias=False)
        self.neighbours = nn.Linear(in_feats, out_feats, bias=False)
        self.loop = self_loop(in_feats, out_feats)

    def forward(self, g: dgl.DGLGraph, feat: Tensor, etypes: Tensor, edge_weight: Tensor) -> Tensor:
        (u, v), (source, destination) = ends(g, feat.device), self.end_logits(feat).T
        logits = (
            take_rows(source, u)
            + take_rows(destination, v)
            + take_rows(self.relation_logit, etypes)
        )
        logits = nn.functional.leaky_relu(logits, 0.2) + edge_weight.clamp(min=1e-12).log()
        summed = relational_sum(g, feat, self.relation, etypes, edge_softmax(g, logits))
        return self.neighbours(summed) + self.loop(feat[: g.num_dst_nodes()])


class Attention(Encoder):
    """A stack of `WeightedAttentionConv` layers.

    Parameters
    ----------
    in_feats, num_rels, num_layers, dropout
        See `Encoder`.

    Examples
    --------
    >>> run = dglwa.fit(g, encoder=dglwa.nn.Attention, dim=10, epochs=1)
    """

    def layer(self, in_feats: int, num_rels: int) -> nn.Module:
        return WeightedAttentionConv(in_feats, in_feats, num_rels)
