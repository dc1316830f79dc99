"""Which relation joins two entities: filtered test MRR, on the runs that answers.py left."""

from answers import folder_of
from harness import publish

import dglwa

rows = []
for name in ("wn18rr", "fb15k-237", "cn15k", "nl27k"):
    found = dglwa.load(folder_of(name)).evaluate(task="relation")["test"]["relation"]
    alone = {f"{key.capitalize()} alone": x["mrr"] for key, x in found["baselines"].items()}
    rows.append({"Graph": name, "MRR": found["mrr"], "Hits@1": found["hits@1"]} | alone)
publish("relations", rows)
