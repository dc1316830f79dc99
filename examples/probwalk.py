"""ProbWalk beside unweighted walks, in a loop of its own: walks, skip-gram, and link prediction.

python examples/probwalk.py [DATA]
"""

import sys

import torch

import dglwa
from dglwa.sampling import Uniform, WalkLoader

g = dglwa.transforms.SplitEdges()(dglwa.read_graph(sys.argv[1] if len(sys.argv) > 1 else "demo"))
evaluator = dglwa.evaluation.LinkEvaluator(g)

for name, weighted in (("ProbWalk", True), ("Unweighted walks", False)):
    torch.manual_seed(0)
    scorer = dglwa.nn.SkipGram(2 * len(g.etypes), 16)  # either end of an edge can be the centre
    model = dglwa.nn.LinkModel(g, scorer, 0.1 * torch.randn(g.num_nodes(), scorer.in_feats))
    loss = dglwa.nn.Unweighted(dglwa.nn.SoftplusLoss())
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    loader = WalkLoader(g, Uniform(k=5), length=10, window=1, weighted=weighted)
    for _ in range(8):
        for positive, negative in loader:
            optimizer.zero_grad()
            loss(model(positive), model(negative), positive.edata["weight"]).backward()
            optimizer.step()
    test = evaluator(model).metrics["both"]
    print(f"{name}: MRR {test['mrr']:.3f}, WaMRR {test['wa_mrr']:.3f}")
