import dgl
import torch
from torch import Tensor, nn

from dglwa.nn.encoders.base import Encoder, mean_shares, self_loop
from dglwa.nn.encoders.segments import relational_sum


class CompGCNConv(nn.Module):
    """h_v' = W h_v + mean over edges of w W_direction (h_u * r) (Vashishth et al. 2020).

    The second half of the relations are the inverses of the first.

    Parameters
    ----------
    in_feats, out_feats : int
        The widths of the input and the output.
    num_rels : int
        The number of directed relations.

    Examples
    --------
    >>> flat = dgl.to_homogeneous(g)
    >>> conv = dglwa.nn.CompGCNConv(8, 16, 2 * len(g.etypes))
    >>> feat, weight = torch.randn(flat.num_nodes(), 8), torch.ones(flat.num_edges())
    >>> h = conv(flat, feat, flat.edata[dgl.ETYPE], weight)
    """

    def __init__(self, in_feats: int, out_feats: int, num_rels: int) -> None:
        super().__init__()
        self.relation = nn.Parameter(torch.randn(num_rels, in_feats))
        self.directions = nn.Linear(2 * in_feats, out_feats, bias=False)
        self.loop = self_loop(in_feats, out_feats)

    def forward(self, g: dgl.DGLGraph, feat: Tensor, etypes: Tensor, edge_weight: Tensor) -> Tensor:
        shares = mean_shares(g, edge_weight)
        inverse = etypes >= len(self.relation) // 2
        summed = [
            relational_sum(g, feat, self.relation, etypes, shares * own)
            for own in (~inverse, inverse)
        ]
        return self.directions(torch.cat(summed, 1)) + self.loop(feat[: g.num_dst_nodes()])


class CompGCN(Encoder):
    """A stack of `CompGCNConv` layers.

    Parameters
    ----------
    in_feats, num_rels, num_layers, dropout
        See `Encoder`.

    Examples
    --------
    >>> run = dglwa.fit(g, encoder=dglwa.nn.CompGCN, dim=10, epochs=1)
    """

    def layer(self, in_feats: int, num_rels: int) -> nn.Module:
        return CompGCNConv(in_feats, in_feats, num_rels)
