"""TransH with WaExt's dynamic activation, whose base falls as training goes on.

python examples/transh.py [DATA]
"""

import sys

import dglwa

run = dglwa.fit(
    sys.argv[1] if len(sys.argv) > 1 else "demo",
    model="transh",
    weighting="waext",
    activation="dynamic",
    base=0.5,
    dim=50,
)
test = run.metrics["test"]["both"]
print(f"MRR {test['mrr']:.3f}, WaMRR {test['wa_mrr']:.3f}")
