"""One cell of WaExt's Table 2, DistMult on PPI5K, in a loop of its own. The paper has MRR 0.450.

python examples/waext_loop.py [DATA] [EPOCHS]
"""

import sys

import dglwa  # isort: skip  (it lets DGL 2.x load beside a current torch)
import dgl
import torch

from dglwa.evaluation import LinkEvaluator
from dglwa.sampling import EdgeLoader, Uniform
from dglwa.transforms import ScaleWeights, SplitEdges

data = sys.argv[1] if len(sys.argv) > 1 else "ppi5k"
epochs = int(sys.argv[2]) if len(sys.argv) > 2 else 20
g = ScaleWeights()(SplitEdges()(dglwa.read_graph(data)))  # a benchmark keeps its split and weights

torch.manual_seed(0)
model = dglwa.nn.LinkModel(g, dglwa.nn.DistMult(len(g.etypes), 50))
margin = dglwa.nn.MarginLoss(1.0, pairing="all")
loss = dglwa.nn.WaExt(margin, activation="static", base=1.5, negative_weight=1)
optimizer = torch.optim.Adam(model.parameters(), lr=0.001, fused=True)
loader, validate = EdgeLoader(g, Uniform(k=1), batch_size=256), LinkEvaluator(g, split="valid")

best, kept = 0, None
for _ in range(epochs):
    for positive, negative in loader:
        relations = model.scorer.relation[positive.edata[dgl.ETYPE]]
        penalty = 2 * 0.1 * relations.norm(dim=1).mean() / 50**0.5  # for positives and negatives
        optimizer.zero_grad()
        (loss(model(positive), model(negative), positive.edata["weight"]) + penalty).backward()
        optimizer.step()
        torch.nn.functional.normalize(model.vectors, out=model.vectors)
    if (score := validate(model).metrics["both"]["wa_mrr"]) > best:
        best, kept = score, {name: x.clone() for name, x in model.state_dict().items()}

model.load_state_dict(kept)
test = LinkEvaluator(g, split="test")(model).metrics["both"]
print(f"MRR {test['mrr']:.3f}, WaMRR {test['wa_mrr']:.3f}, Hits@10 {test['hits@10']:.3f}")
