import dgl
import torch
from torch import Tensor, nn

from dglwa.nn.encoders.base import Encoder, mean_shares, self_loop
from dglwa.nn.encoders.segments import relational_sum


class CompGCNConv(nn.Module):
    """h_v' = W h_v + mean over edges of w W_direction (h_u * r) (Vashishth et al. 2020).

    The second half of the relations are the inverses of the first.
    """

    def __init__(self, in_feats: int, out_feats: int, num_rels: int) -> None:
        super().__init__()
        self.relation = nn.Parameter(torch.randn(num_rels, in_feats))
        self.directions = nn.Linear(2 * in_feats, out_feats, bias=False)
        self.loop = self_loop(in_feats, out_feats)

    def forward(self, g: dgl.DGLGraph, feat: Tensor, etypes: Tensor, edge_weight: Tensor) -> Tensor:
        shares, inverse = mean_shares(g, edge_weight), etypes >= len(self.relation) // 2
        summed = [
            relational_sum(g, feat, self.relation, etypes, shares * own)
            for own in (~inverse, inverse)
        ]
        return self.directions(torch.cat(summed, 1)) + self.loop(feat[: g.num_dst_nodes()])


class CompGCN(Encoder):
    def layer(self, in_feats: int, num_rels: int) -> nn.Module:
        return CompGCNConv(in_feats, in_feats, num_rels)
