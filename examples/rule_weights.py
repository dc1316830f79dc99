"""Each stage of rule-supported weights: the rules, the inference graph, the weights, training."""

import dglwa

g = dglwa.read_graph("demo")

rules = dglwa.mine_rules(g)
for rule in rules[:3]:
    print(f"{rule.pca:.2f}  {rule}")

inferences = dglwa.inference_graph(g, "pca")
print(f"{inferences.num_edges():,} inferences among {inferences.num_nodes():,} triples")

g = dglwa.RuleWeights("pca")(g)
print("The lightest import weighs", g.edges["imports"].data["weight"].min().item())

run = dglwa.fit(g, model="transe", weighting="rw", dim=50)
print("MRR", round(run.metrics["test"]["both"]["mrr"], 3))
