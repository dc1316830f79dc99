"""ComplEx, the default: shared negatives, reciprocal relations and an N3 penalty.

python examples/complex.py [DATA]
"""

import sys

import dglwa

run = dglwa.fit(
    sys.argv[1] if len(sys.argv) > 1 else "demo",
    model="complex",
)
test = run.metrics["test"]["both"]
print(f"MRR {test['mrr']:.3f}, WaMRR {test['wa_mrr']:.3f}")
