"""This checkout's speed against an earlier revision's, in one run.

    python benchmarks/regression.py REVISION [GROUP ...]

A process for each version does the same work through documented names, and the two take turns. Each
time is the best of several.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import generate
from harness import NAMES, ROOT, checkout, publish

import dglwa

ALONE = {"blend": False, "calibrate": False, "estimate_weights": False, "device": "cpu"}
PAPER = {"dim": 50, "loss": "margin", "negatives": 1, "optimizer": "adam", "weighting": "waext"}
PAPER |= {"learning_rate": 1e-3, "validate_every": 999} | ALONE
FEW_HELD_OUT = {"max_held_out": 300}


class OwnDistMult(dglwa.nn.Scorer):
    def query(self, h, r):
        return h * r


def training_graph(name):
    """With next to nothing to rank, so that a fit is all training."""
    g = dglwa.read_graph(name)
    for edge_type in g.canonical_etypes:
        for mask in ("val_mask", "test_mask"):
            g.edges[edge_type].data[mask][1:] = False
    return g


def training(folder):
    import dgl

    g = dgl.to_homogeneous(training_graph("nl27k"), edata=["weight", "train_mask", "val_mask"])
    fit = partial(dglwa.fit, g)
    for name, batch in itertools.product([*NAMES, "owndistmult"], (256, 1024)):
        epochs = {"transr": 2, "owndistmult": 3, "hole": 8}.get(name, 20)
        work = partial(fit, **PAPER, model=name, batch_size=batch, epochs=epochs)
        yield f"Train {NAMES.get(name, 'own scorer')}, batch {batch}", work
    sgd = PAPER | {"optimizer": "sgd", "learning_rate": 10, "constraint": "unit"}
    yield "Train TransE, SGD", partial(fit, **sgd, model="transe", epochs=80)
    for loss, k in (("softplus", 1), ("softmax", 16), ("adversarial", 16), ("logistic", 1)):
        own = {"loss": loss, "negatives": k, "shared": False, "weighting": "none", "epochs": 5}
        yield f"Train DistMult, {loss}", partial(fit, **PAPER | own, model="distmult")
    yield "Train the default", partial(fit, **ALONE, epochs=1, validate_every=9)
    for name in ("rgcn", "compgcn"):
        own = {"encoder": name, "model": "distmult", "dim": 100, "batch_size": 8192, "epochs": 1}
        yield f"Train {name}", partial(fit, **PAPER | own)


def ranking(folder):
    for name, title in NAMES.items():
        yield f"Rank {title}", dglwa.fit("nl27k", **PAPER, model=name, epochs=1).evaluate


def serving(folder):
    run = dglwa.fit("nl27k", epochs=2, device="cpu")
    g, labels = run.graph, run.graph.labels["entity"]
    queries = [(labels[u], t, "?") for t in g.etypes for u in g.edges(etype=t)[0][::12].tolist()]
    for name, options in {
        "model": {"rules": False, "weights": False},
        "blend and weights": {},
    }.items():
        yield f"`predict_many`, {name}", lambda o=options: list(run.predict_many(queries, **o))
    yield "`evaluate`, tc, NL27K", partial(run.evaluate, task="tc")
    for name in ("nl27k", "fb15k-237"):
        yield f"`mine_rules`, {name}", partial(dglwa.mine_rules, name)
        yield f"`RuleWeights`, {name}", partial(dglwa.RuleWeights(), dglwa.read_graph(name))


def calls(size, shape, folder):
    names = (folder / f"{size}{i}" for i in itertools.count())
    path = generate.write(next(names).with_suffix(".tsv"), *shape, 7)
    quick = PAPER | {"model": "transe"}
    quick |= {"epochs": 2, "data": FEW_HELD_OUT}
    # Versions split a file differently, so the runs that are evaluated are given their splits.
    rows = [tuple(line.split("\t")) for line in path.read_text().splitlines()]
    held_out = rows[:: len(rows) // 600]
    train = sorted(set(rows) - set(held_out))
    splits = {"train": train, "valid": held_out[::2], "test": held_out[1::2]}
    run, full = dglwa.fit(splits, saved := next(names), **quick), dglwa.fit(splits, epochs=1)
    triples = [row[:3] for row in rows[:100_000]]
    queries = [(h, r, "?") for h, r, _ in triples[:5000]]
    works = {
        "read_graph": partial(dglwa.read_graph, path),
        "inspect": partial(dglwa.inspect, path),
        "fit": lambda: dglwa.fit(path, next(names), **quick),
        "load": partial(dglwa.load, saved),
        "evaluate": run.evaluate,
        "predict": partial(run.predict, *triples[0][:2]),
        "predict_many": lambda: list(run.predict_many(queries)),
        "score_many": lambda: list(run.score_many(triples)),
        "save": lambda: run.save(next(names)),
        **{f"evaluate {t}": partial(full.evaluate, task=t) for t in ("tc", "weight", "ndcg")},
        "export": lambda: run.export(next(names)),
        "explain": partial(full.explain, *triples[0]),
        "report": lambda: dglwa.report([full], next(names)),
    }
    yield from ((f"`{name}`, {size}", work) for name, work in works.items())
    if size == "small":
        query = ["--head", triples[0][0], "--relation", triples[0][1]]
        for words in (
            ["inspect", path],
            ["train", "demo"],
            ["evaluate", saved],
            ["predict", saved, *query],
        ):
            command = [sys.executable, "-m", "dglwa", *words, "--quiet"]
            yield (
                f"`dglwa {words[0]}`",
                partial(subprocess.run, command, check=True, capture_output=True),
            )


def loading(folder):
    path = generate.write(folder / "large.tsv", 10_000_000, 1_000_000, 100)
    yield "`read_graph`, 10 million rows", partial(dglwa.read_graph, path)


GROUPS = {
    "training": training,
    "ranking": ranking,
    "serving": serving,
    "small": partial(calls, "small", (8_000, 500, 12)),
    "large": partial(calls, "large", (400_000, 40_000, 30)),
    "loading": loading,
}


def serve(groups):
    """Names each piece of work, then times it once for each line that asks."""
    with tempfile.TemporaryDirectory() as folder:
        for name, work in itertools.chain(*(GROUPS[group](Path(folder)) for group in groups)):
            print(json.dumps(name), flush=True)
            while input() == "time":
                start = time.perf_counter()
                work()
                print(time.perf_counter() - start, flush=True)


def ask(worker, line):
    print(line, file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline() or "null")


def compare(trees, groups):
    workers = []
    for tree in trees:
        command, pipe = [sys.executable, __file__, "--serve", *groups], subprocess.PIPE
        environment = os.environ | {"PYTHONPATH": str(tree)}
        workers.append(
            subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment, cwd=tree)
        )
        name = json.loads(workers[-1].stdout.readline())
    while name:
        slowest = max(ask(worker, "time") for worker in workers)  # this one warms it up
        repeats = 3 if slowest > 0.5 else 8 if slowest > 0.03 else 40
        before, now = map(
            min, zip(*([ask(w, "time") for w in workers] for _ in range(repeats)), strict=True)
        )
        print(f"{name}: {now / before:.2f}", file=sys.stderr)
        yield {"Work": name, "Before, s": before, "Now, s": now, "Ratio": round(now / before, 2)}
        name, _ = [ask(worker, "next") for worker in workers]


if __name__ == "__main__":
    revision, groups = sys.argv[1], sys.argv[2:] or list(GROUPS)
    if revision == "--serve":
        serve(groups)
    else:
        publish("regression", list(compare([checkout(revision), ROOT], groups)), key="Work")
