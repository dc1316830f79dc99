"""Trains with an encoder made of `dgl.nn` layers, saves the run, and loads both again."""

import tempfile

import dglwa  # isort: skip  (in an editable install it must come before dgl)
import dgl
import torch


class Sage(torch.nn.Module):
    """Any module from blocks and their input features to output features will do."""

    def __init__(self, feats):
        super().__init__()
        self.conv = dgl.nn.SAGEConv(feats, feats, "mean")

    def forward(self, blocks, feat):
        return self.conv(blocks[0], feat, edge_weight=blocks[0].edata["weight"])


with tempfile.TemporaryDirectory() as folder:
    encoder = Sage(50)
    dglwa.fit(
        "demo",
        folder,
        model="distmult",
        dim=50,
        encoder=encoder,
        fanout=10,
        epochs=10,
        device="cpu",
    )

    run = dglwa.load(folder, encoder=Sage(50))
    assert torch.equal(run.encoder.conv.fc_neigh.weight, encoder.conv.fc_neigh.weight)
    print(run.predict(head="logging", relation="imports", top=1))
