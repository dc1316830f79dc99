"""HolE as the rule-supported weights paper trains it: on the sigmoid of its score.

python examples/hole.py [DATA]
"""

import sys

import dglwa

run = dglwa.fit(
    sys.argv[1] if len(sys.argv) > 1 else "demo",
    model="hole",
    weighting="rw",
    sigmoid=True,
    margin=0.3,
    dim=50,
    epochs=50,
)
test = run.metrics["test"]["both"]
print(f"MRR {test['mrr']:.3f}, WaMRR {test['wa_mrr']:.3f}")
