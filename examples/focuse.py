"""FocusE, with beta falling from 1, on counts brought to a logarithmic scale.

python examples/focuse.py [DATA]
"""

import sys

import dglwa

run = dglwa.fit(
    sys.argv[1] if len(sys.argv) > 1 else "demo",
    model="distmult",
    weighting="focuse",
    beta=0.5,
    beta_epochs=20,
    dim=50,
    data={"scaling": "log"},
)
test = run.metrics["test"]["both"]
print(f"MRR {test['mrr']:.3f}, WaMRR {test['wa_mrr']:.3f}")
