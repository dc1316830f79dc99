import dgl
import torch
from torch import Tensor, nn

from dglwa.nn.encoders.base import Encoder, mean_shares, self_loop
from dglwa.nn.encoders.segments import relational_sum


class RGCNConv(nn.Module):
    """h_v' = W h_v + mean over edges of w W_r h_u (Schlichtkrull et al. 2018).

    Each W_r is a mix of shared bases.

    Parameters
    ----------
    in_feats, out_feats : int
        The widths of the input and the output.
    num_rels : int
        The number of directed relations.
    num_bases : int
        The number of shared matrices.

    Examples
    --------
    >>> flat = dgl.to_homogeneous(g)
    >>> conv = dglwa.nn.RGCNConv(8, 16, 2 * len(g.etypes))
    >>> feat, weight = torch.randn(flat.num_nodes(), 8), torch.ones(flat.num_edges())
    >>> h = conv(flat, feat, flat.edata[dgl.ETYPE], weight)
    """

    def __init__(self, in_feats: int, out_feats: int, num_rels: int, num_bases: int = 4) -> None:
        super().__init__()
        self.mix = nn.Parameter(torch.randn(num_bases, num_rels))
        self.bases = nn.Linear(num_bases * in_feats, out_feats, bias=False)
        self.loop = self_loop(in_feats, out_feats)

    def forward(self, g: dgl.DGLGraph, feat: Tensor, etypes: Tensor, edge_weight: Tensor) -> Tensor:
        # Summing before the bases are applied costs a product for each node, not for each edge.
        shares = mean_shares(g, edge_weight)
        summed = torch.cat(
            [relational_sum(g, feat, mix[:, None], etypes, shares) for mix in self.mix], 1
        )
        return self.bases(summed) + self.loop(feat[: g.num_dst_nodes()])


class RGCN(Encoder):
    """A stack of `RGCNConv` layers.

    Parameters
    ----------
    in_feats, num_rels, num_layers, dropout
        See `Encoder`.

    Examples
    --------
    >>> run = dglwa.fit(g, encoder=dglwa.nn.RGCN, dim=10, epochs=1)
    """

    def layer(self, in_feats: int, num_rels: int, num_bases: int = 4) -> nn.Module:
        return RGCNConv(in_feats, in_feats, num_rels, num_bases)
