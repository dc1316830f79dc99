"""UKGE with and without its rule term, on mined rules or on those of a file.

python examples/ukge_rules.py [DATA] [RULES]
"""

import sys

import dglwa

data = sys.argv[1] if len(sys.argv) > 1 else "demo"
rules = {"file": sys.argv[2]} if len(sys.argv) > 2 else {}
small = {"dim": 32, "negatives": 64, "nearby": 0, "epochs": 15}
alone = {"blend": False, "calibrate": False, "estimate_weights": False, "refit": False}

for rule_loss in ("none", "lukasiewicz"):
    run = dglwa.fit(data, loss="logistic", rule_loss=rule_loss, rules=rules, **small, **alone)
    mse = run.evaluate(task="weight")["test"]["weight"]["objective"]["mse"]
    print(f"{rule_loss}: MRR {run.metrics['test']['both']['mrr']:.3f}, weight MSE {mse:.3f}")
