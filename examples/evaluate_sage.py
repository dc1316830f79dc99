"""WaMRR and WaF1 for a model that owes nothing to dglwa: DGL's SAGEConv with a dot product.

python examples/evaluate_sage.py [DATA]
"""

import sys

import dglwa  # isort: skip  (it lets DGL 2.x load beside a current torch)
import dgl
import dgl.function as fn
import torch
from torch.nn.functional import cross_entropy

from dglwa.evaluation import ClassificationEvaluator, LinkEvaluator

g = dglwa.transforms.SplitEdges()(dglwa.read_graph(sys.argv[1] if len(sys.argv) > 1 else "demo"))
flat = dgl.to_homogeneous(g, edata=["train_mask"])
train = dgl.edge_subgraph(flat, flat.edata["train_mask"], relabel_nodes=False)
messages = dgl.add_reverse_edges(train)

torch.manual_seed(0)
table, conv = torch.nn.Embedding(g.num_nodes(), 32), dgl.nn.SAGEConv(32, 64, "mean")
torch.nn.init.normal_(table.weight, std=0.1)
optimizer = torch.optim.Adam([*table.parameters(), *conv.parameters()], lr=0.02)
heads, tails = train.edges()
for _ in range(40):
    as_head, as_tail = conv(messages, table.weight).chunk(2, 1)
    scores = as_head @ as_tail.T
    optimizer.zero_grad()
    (cross_entropy(scores[heads], tails) + cross_entropy(scores.T[tails], heads)).backward()
    optimizer.step()
as_head, as_tail = conv(messages, table.weight).detach().chunk(2, 1)


def predictor(negative):
    """All that an evaluator needs: from a graph to a score for each of its edges."""
    negative.ndata["head"], negative.ndata["tail"] = as_head.contiguous(), as_tail.contiguous()
    negative.apply_edges(fn.u_dot_v("head", "tail", "score"))
    return negative.edata["score"]


ranking = LinkEvaluator(g, split="test")(predictor).metrics["both"]
classification = ClassificationEvaluator(g, split="test")(predictor).metrics
print(f"WaMRR {ranking['wa_mrr']:.3f}, WaF1 {classification['wa_f1']:.3f}")
