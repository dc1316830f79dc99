"""TransE with WaExt: a heavier triple's score counts for more in the margin loss.

python examples/transe.py [DATA]
"""

import sys

import dglwa

run = dglwa.fit(
    sys.argv[1] if len(sys.argv) > 1 else "demo",
    model="transe",
    weighting="waext",
    loss="margin",
    activation="static",
    base=1.5,
    negative_weight="mean",
    dim=50,
)
test = run.metrics["test"]["both"]
print(f"MRR {test['mrr']:.3f}, WaMRR {test['wa_mrr']:.3f}")
