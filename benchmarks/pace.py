"""Time to an accuracy, and what the fused forms save, each as a ratio taken in one run.

python benchmarks/pace.py [embedding] [paths] [query]
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import dgl
import numpy as np
import torch
from harness import checkout, measure, publish, rate
from safetensors import safe_open

import dglwa
from dglwa.graph.triples import Triples
from dglwa.prediction.sources.paths import PathEvidence
from dglwa.run.prepare import prepare
from dglwa.storage.state import context_of
from dglwa.training.group import SINGLE_PROCESS
from dglwa.training.paths import path_loss

DATA = Path(os.environ.get("DGLWA_DATA", ""))
# It trains once to load the kernels, and prints the test MRR.
EMBEDDING = """
import json, sys, dglwa
settings = {"blend": False, "calibrate": False, "estimate_weights": False} | json.loads(sys.argv[3])
dglwa.fit(sys.argv[1], **settings | {"epochs": 1})
print(dglwa.fit(sys.argv[1], sys.argv[2], **settings).metrics["test"]["both"]["mrr"])
"""


def training_seconds(run):
    with safe_open(run / "model.safetensors", "numpy") as file:
        return json.loads(file.metadata()["dglwa"].partition(" ")[2])["seconds"]


def trained(name, cwd=None, **settings):
    with tempfile.TemporaryDirectory() as out:
        mrr = measure("-c", EMBEDDING, DATA / name, out, json.dumps(settings), cwd=cwd)[2]
        return training_seconds(Path(out)), float(mrr)


def embedding():
    for name in ("nl27k", "cn15k", "fb15k-237"):
        before, mrr = trained(name, checkout("ad0b543"))
        row = {"Graph": name, "0.3.0": f"{before:.1f} s, {mrr:.3f}"}
        for title, bfloat16 in (("With bfloat16", True), ("Without", False)):
            seconds, mrr = trained(name, bfloat16=bfloat16)
            row[title] = f"{seconds:.1f} s, {mrr:.3f} ({before / seconds:.1f}x)"
        yield row


def whole_graph(flat, query, answer):
    """As one subgraph that holds everything. The inputs' values do not affect the time."""
    source, directed, target = (torch.from_numpy(x).long() for x in flat.train.queries(flat.schema))
    g, nodes = (
        dgl.graph((source, target), num_nodes=flat.schema.num_entities),
        flat.schema.num_entities,
    )
    g.edata.update(
        {
            dgl.ETYPE: directed,
            "weight": torch.ones(len(source)),
            "norm": torch.full((len(source),), 0.1),
        }
    )
    g.ndata.update({"query": torch.full((nodes,), query), "feat": torch.zeros(nodes, 5)})
    g.ndata.update(
        {"is_answer": torch.arange(nodes) == answer, "is_candidate": torch.ones(nodes, dtype=bool)}
    )
    return g


def path_rates(name):
    start = prepare(DATA / name, {"paths": {"queries": 6400}}, SINGLE_PROCESS)[0]
    source, flat = PathEvidence(context_of(start, None)), start.flat
    weighting, network = dglwa.nn.Unweighted(dglwa.nn.SoftmaxLoss()), source.predictor.network
    anchor, directed, _ = Triples.queries(flat.test.sample(3000, 0), flat.schema)
    g = whole_graph(flat, 0, 1)

    def train_whole():
        path_loss(network, g, torch.ones(1), weighting).backward()
        return 1

    def rank_whole():
        with torch.no_grad():
            return len(network(g).elsewhere)

    with dglwa.use_kernels(False):
        theirs = rate(train_whole), rate(rank_whole)
    network.zero_grad()
    ours = (
        rate(lambda: 16 * max(source.trainer(weighting, SINGLE_PROCESS).run()), 2),
        rate(lambda: len(source.shortlists(anchor, directed).start), 2),
    )
    for work, own, whole in zip(("Training", "Ranking"), ours, theirs, strict=True):
        yield {
            "Work": f"{work}, {name}",
            "Queries/s": own,
            "On the whole graph": whole,
            "Ratio": own / whole,
        }


def paths():
    for name in ("wn18rr", "fb15k-237"):
        yield from path_rates(name)


def milliseconds(work):
    times = []
    for _ in range(40):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * float(np.median(times))


def one_query(entities, dim):
    ends = np.arange(entities), np.random.default_rng(0).permutation(entities)
    alone = {"blend": False, "estimate_weights": False, "refit": False, "calibrate": False}
    run = dglwa.fit(dgl.graph(ends), dim=dim, epochs=1, data={"valid": 0, "test": 0}, **alone)
    table = run.embeddings()
    torch.set_num_threads(1)  # as one query has
    own, one_pass = (
        milliseconds(lambda: run.predict(head=7)),
        milliseconds(lambda: table @ table[7]),
    )
    size = {"Entities": f"{entities:,}", "Floats each": table.shape[1]}
    return size | {"`predict`, ms": own, "One pass, ms": one_pass, "Ratio": own / one_pass}


def query():
    return [one_query(entities, dim) for dim in (32, 128) for entities in (10_000, 100_000)]


if __name__ == "__main__":
    for part in sys.argv[1:] or ["embedding", "paths", "query"]:
        publish(f"pace-{part}", list(globals()[part]()))
