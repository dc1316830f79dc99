"""TransR on rule-supported weights, with Bernoulli negatives.

python examples/transr.py [DATA]
"""

import sys

import dglwa

run = dglwa.fit(
    sys.argv[1] if len(sys.argv) > 1 else "demo",
    model="transr",
    weighting="rw",
    loss="margin",
    negatives=1,
    sampler="bernoulli",
    dim=20,
    margin=2,
    epochs=50,
)
test = run.metrics["test"]["both"]
print(f"MRR {test['mrr']:.3f}, WaMRR {test['wa_mrr']:.3f}")
