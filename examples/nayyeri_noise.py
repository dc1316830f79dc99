"""The noise-tolerant loss of Nayyeri et al., with a fifth of the training weights made wrong.

python examples/nayyeri_noise.py [DATA]
"""

import sys

import torch

import dglwa
from dglwa.transforms import ScaleWeights, SplitEdges

g = ScaleWeights()(SplitEdges()(dglwa.read_graph(sys.argv[1] if len(sys.argv) > 1 else "demo")))
torch.manual_seed(0)
for edge_type in g.canonical_etypes:
    edges, count = g.edges[edge_type].data, g.num_edges(edge_type)
    is_wrong = edges["train_mask"].bool() & (torch.rand(count) < 0.2)
    edges["weight"] = torch.where(is_wrong, 1 - torch.rand(count), edges["weight"])

small = {"dim": 32, "negatives": 64, "nearby": 0, "epochs": 15}
alone = {"blend": False, "calibrate": False, "estimate_weights": False}
for loss in ("logistic", "tolerant"):
    run = dglwa.fit(g, loss=loss, **small, **alone)
    mse = run.evaluate(task="weight")["test"]["weight"]["objective"]["mse"]
    print(f"{loss}: MRR {run.metrics['test']['both']['mrr']:.3f}, weight MSE {mse:.3f}")
