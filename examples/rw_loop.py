"""TransE-RW on WN18, stage by stage, in a loop of its own. The paper has MRR 0.516.

python examples/rw_loop.py [DATA] [EPOCHS]

A dense Adam moves every row at every step, so the 300 epochs take about ten minutes.
"""

import sys

import torch

import dglwa
from dglwa.evaluation import LinkEvaluator
from dglwa.sampling import Bernoulli, EdgeLoader
from dglwa.transforms import RuleWeights, SplitEdges

data = sys.argv[1] if len(sys.argv) > 1 else "wn18"
epochs = int(sys.argv[2]) if len(sys.argv) > 2 else 300
g = SplitEdges()(dglwa.read_graph(data))  # a benchmark keeps its own split

rules = dglwa.mine_rules(g)
ranks = dglwa.rules.pagerank(dglwa.inference_graph(g, "freq", rules))
spread = dglwa.rules.information_content(ranks).std()
print(f"{len(rules)} rules, such as {rules[0]}, give weights that deviate by {spread:.3f}")
g = RuleWeights("freq")(g)  # those three stages, with the result put on the edges

torch.manual_seed(0)
model = dglwa.nn.LinkModel(g, dglwa.nn.TransE(len(g.etypes), 20))
loss = dglwa.nn.RW(dglwa.nn.MarginLoss(2.0, pairing="all"))
optimizer = torch.optim.Adam(model.parameters(), lr=0.0005, fused=True)
loader = EdgeLoader(g, Bernoulli(k=1), batch_size=512)

for _ in range(epochs):
    for positive, negative in loader:
        torch.nn.functional.normalize(model.vectors, out=model.vectors)
        optimizer.zero_grad()
        loss(model(positive), model(negative), positive.edata["weight"]).backward()
        optimizer.step()

test = LinkEvaluator(g, split="test")(model).metrics["both"]
print(f"MRR {test['mrr']:.3f}, Hits@10 {test['hits@10']:.3f}")
