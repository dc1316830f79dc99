"""A scorer, a loss and an encoder of a user's own: no kernel, no inverse, no edit elsewhere."""

import dglwa  # isort: skip
import dgl


class PairRE(dglwa.nn.Scorer):
    comparator = dglwa.nn.L1()

    def relation_feats(self):
        return 2 * self.dim

    def query(self, h, r):
        return h * r[..., : self.dim]

    def key(self, t, r):
        return t * r[..., self.dim :]


class SquaredMargin(dglwa.Loss):
    def forward(self, pos, neg, weight):
        return (self.options.margin - pos[:, None] + neg).relu().square().mean(1)


class _Sage(dgl.nn.SAGEConv):
    def forward(self, g, feat, etypes, edge_weight):
        return super().forward(g, feat, edge_weight)


class Sage(dglwa.nn.Encoder):
    def layer(self, in_feats, num_rels):
        return _Sage(in_feats, in_feats, "mean")
