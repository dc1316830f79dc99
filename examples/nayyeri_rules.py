"""The rule loss of Nayyeri et al., added to UKGE's squared error in a loop of its own.

python examples/nayyeri_rules.py [DATA]
"""

import sys

import torch

import dglwa
from dglwa.sampling import EdgeLoader, Uniform
from dglwa.transforms import ScaleWeights, SplitEdges

g = ScaleWeights()(SplitEdges()(dglwa.read_graph(sys.argv[1] if len(sys.argv) > 1 else "demo")))
rules = dglwa.mine_rules(g)
inferred = dglwa.rules.sample_groundings(g, rules, most=2000)
print(f"{inferred.num_edges()} groundings of {len(rules)} rules have a head that training lacks")

torch.manual_seed(0)
scorer = dglwa.nn.DistMult(len(g.etypes), 32)
model = dglwa.nn.LinkModel(g, scorer, 0.1 * torch.randn(g.num_nodes(), scorer.in_feats))
logistic = dglwa.nn.LogisticLoss()
loss, rule_loss = dglwa.nn.Unweighted(logistic), dglwa.nn.ProductRuleLoss()
optimizer = torch.optim.Adam([*model.parameters(), *loss.parameters()], lr=0.02, weight_decay=1e-5)
loader = EdgeLoader(g, Uniform(k=10))

for _ in range(30):
    for positive, negative in loader:
        optimizer.zero_grad()
        on_facts = loss(model(positive), model(negative), positive.edata["weight"])
        on_rules = rule_loss(logistic.estimate(model(inferred)), inferred.edata["body"])
        (on_facts + 0.1 * on_rules).backward()
        optimizer.step()

test = dglwa.evaluation.LinkEvaluator(g)(model).metrics["both"]
print(f"MRR {test['mrr']:.3f}, with a rule loss of {on_rules.item():.3f}")
