"""RotatE with the self-adversarial loss.

python examples/rotate.py [DATA]
"""

import sys

import dglwa

run = dglwa.fit(
    sys.argv[1] if len(sys.argv) > 1 else "demo",
    model="rotate",
    loss="adversarial",
    margin=6,
    dim=50,
)
test = run.metrics["test"]["both"]
print(f"MRR {test['mrr']:.3f}, WaMRR {test['wa_mrr']:.3f}")
