"""One vector for a whole weighted graph, after Seo and Lee (2020).

python examples/graph_vectors.py [DATA]

An LSTM autoencoder learns the node-and-weight sequences of weighted walks, and a graph's vector is
the mean code of its own. The graphs here are noisy copies of three that have the same edges and
differ only in their weights, so nothing but the weights can tell the families apart.
"""

import sys

import dglwa  # isort: skip  (it lets DGL 2.x load beside a current torch)
import dgl
import torch
from torch import nn

from dglwa.sampling import WalkSampler

LENGTH, WALKS, COPIES, WIDTH = 6, 256, 4, 32


class Autoencoder(nn.Module):
    """Each item of a sequence is a node, with the weight of the edge that led to it."""

    def __init__(self, num_nodes):
        super().__init__()
        self.nodes = nn.Embedding(num_nodes, 8)
        self.encoder = nn.LSTM(8 + 1, WIDTH, batch_first=True)
        self.decoder = nn.LSTM(WIDTH, WIDTH, batch_first=True)
        self.to_node, self.to_weight = nn.Linear(WIDTH, num_nodes), nn.Linear(WIDTH, 1)

    def encode(self, nodes, weights):
        _, (last, _) = self.encoder(torch.cat([self.nodes(nodes), weights[..., None]], -1))
        return last[0]

    def forward(self, nodes, weights):
        """The loss of rebuilding each sequence from its code alone."""
        states, _ = self.decoder(self.encode(nodes, weights)[:, None].expand(-1, LENGTH, -1))
        on_nodes = nn.functional.cross_entropy(self.to_node(states).flatten(0, 1), nodes.flatten())
        return on_nodes + 10 * nn.functional.mse_loss(self.to_weight(states)[..., 0], weights)


def sequences(edges, weight, seed):
    graph = dgl.graph(edges)
    graph.edata["weight"] = weight
    sampler = WalkSampler(graph, LENGTH)
    walks = sampler(sampler.starts[torch.randint(len(sampler.starts), (WALKS,))], seed)
    return walks.nodes[:, 1:], walks.weights


g = dglwa.read_graph(sys.argv[1] if len(sys.argv) > 1 else "demo")
g = dgl.to_homogeneous(dglwa.transforms.ScaleWeights()(g), edata=["weight"])
torch.manual_seed(0)
given = g.edata["weight"]
families = [given, given**3, 1 - 0.9 * given]
noisy = [w * torch.empty_like(w).uniform_(0.8, 1) for w in families for _ in range(COPIES)]
of_graphs = [sequences(g.edges(), weight, seed) for seed, weight in enumerate(noisy)]
nodes, weights = map(torch.cat, zip(*of_graphs, strict=True))

model = Autoencoder(g.num_nodes())
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(150):
    batch = torch.randint(len(nodes), (64,))
    optimizer.zero_grad()
    model(nodes[batch], weights[batch]).backward()
    optimizer.step()

with torch.no_grad():
    vectors = torch.stack([model.encode(*walks).mean(0) for walks in of_graphs])
nearest = torch.cdist(vectors, vectors).fill_diagonal_(torch.inf).argmin(1)
family = torch.arange(len(vectors)) // COPIES
matches = int((family[nearest] == family).sum())
print(f"{matches} of {len(vectors)} graphs are nearest to one of their own family")
