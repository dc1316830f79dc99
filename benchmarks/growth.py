"""Entities that arrive with half of their links: answered as `predict --add` does, and retrained.

python benchmarks/growth.py [NAME ...]
"""

import os
import sys
import time
from pathlib import Path

import pyarrow as pa
from harness import publish

import dglwa
from dglwa.data.load import load_flat
from dglwa.graph.triples import FlatGraph

LIGHT = {"calibrate": False, "estimate_weights": False, "refit": False}


def row(name):
    whole = load_flat(name if name == "demo" else Path(os.environ["DGLWA_DATA"], name))
    facts = FlatGraph.whole(whole.schema, whole.everything().merged(whole.schema)[0])
    run = dglwa.fit(facts, **LIGHT, data={"split": "entity"})
    retrained = dglwa.fit(run.start.graph_with(), **LIGHT)
    added, again = (x.metrics["test"]["blend"]["both"]["mrr"] for x in (run, retrained))

    # The time to bring in as many facts about entities that this run has never met.
    links = pa.table(run.flat.arriving["test"].labelled(run.flat.schema)).to_pylist()
    new = [(f"new {x['head']}", x["relation"], x["tail"]) for x in links]
    start = time.perf_counter()
    run.adding(new).predict(*new[0][:2])
    seconds = time.perf_counter() - start
    found = {"Graph": name, "Added": added, "Retrained": again, "Share": added / again}
    return found | {"Facts added": len(new), "Seconds to add and answer": seconds}


if __name__ == "__main__":
    for name in sys.argv[1:] or ["demo", "networks/krogan", "typed", "inductive/fb237-v2"]:
        publish("growth", [row(name)], key="Graph")
