"""Every scorer, loss, optimiser, call and command, on two graphs that nothing was tuned on.

python benchmarks/breadth.py [train] [rank] [calls] [--graphs Small Large]
"""

import argparse
import itertools
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import generate
import peers
import pykeen_commands as theirs
import yaml
from harness import NAMES, measure, publish, rate
from speed import CONSTRAINTS, DIM, PAPER, our_training, ranking_rates

import dglwa
from dglwa.data.load import load_flat
from dglwa.transforms.splitting import split_graph

GRAPHS = {"Small": (8_000, 500, 12), "Large": (400_000, 40_000, 30)}
LOSSES = {  # PyKEEN's nearest loss, and the negatives that it is used with
    "softplus": ("softplus", 1),
    "softmax": ("crossentropy", 16),
    "adversarial": ("nssa", 16),
    "logistic": ("mse", 1),
    "rectified": ("mse", 1),
}
SPLIT = {"valid": 0.1, "test": 0.1, "max_held_out": theirs.HELD_OUT}
# The same work as the peer's: no rules, probabilities or weights.
LIKE_PEER = theirs.SETTINGS | PAPER | {"data": SPLIT, "validate_every": 9}
LIKE_PEER |= {"blend": False, "calibrate": False, "estimate_weights": False}


def training(graph, rivals):
    """Each gives the work's name, our seconds, and each peer's, for a million triples."""
    cases = {f"Train {NAMES[name]}": {"model": name} for name in NAMES}
    cases |= {f"Train TransE, {o}": {"optimizer": o} for o in ("adagrad", "rmsprop", "sgd")}
    for loss, (_, k) in LOSSES.items():
        cases[f"Train DistMult, {loss}"] = {"model": "distmult", "loss": loss, "negatives": k}
    for work, case in cases.items():
        case = PAPER | {"model": "transe", "batch_size": 1024, "shared": False} | case
        case |= CONSTRAINTS.get(case["model"], {})
        if case["loss"] in ("logistic", "rectified"):
            case["weighting"] = "none"
        asked = case["model"], 1024, case["optimizer"]
        if case["loss"] == "margin":
            works = {type(peer).__name__: peer.train(*asked) for peer in rivals}
        else:
            works = {"PyKEEN": rivals[0].train(*asked, *LOSSES[case["loss"]])}
        if case["loss"] == "softplus":
            works["TorchKGE"] = rivals[1].train(*asked, "softplus")
        ours = our_training(graph, max(1, 400_000 // len(graph.train)), **case)
        times = {name: 1e6 / rate(job, 2) for name, job in works.items() if job}
        yield work, 1e6 / rate(ours, 2), times


def ranking(graph, rivals):
    """For 10,000 queries."""
    for name in NAMES:
        ours, rates = ranking_rates(graph, rivals, name, 0.3)
        yield f"Rank {NAMES[name]}", 1e4 / ours, {peer: 1e4 / x for peer, x in rates.items()}


def seconds(work):
    """Two repeats cannot tell a call of milliseconds from the machine's noise, so it gets more."""
    took = 1 / rate(lambda: len([work()]), 2)
    return took if took > 0.03 else min(took, 1 / rate(lambda: len([work()]), 10, warm=False))


def calls(path, folder):
    names = (folder / str(i) for i in itertools.count())
    their_run, our_run = next(names), next(names)
    (config := folder / "like-peer.yaml").write_text(yaml.safe_dump(LIKE_PEER))
    result = theirs.train(path, their_run)
    run = dglwa.fit(path, our_run, **LIKE_PEER)
    full = dglwa.fit(path, next(names), epochs=1, data=SPLIT)
    full.save(full_run := next(names))
    labels = run.flat.train.sample(100_000, 0).labelled(run.flat.schema).values()
    triples = list(zip(*(column.to_pylist() for column in labels), strict=True))
    query, queries = (theirs.HEAD, theirs.RELATION), [(h, r, "?") for h, r, _ in triples[:5000]]
    space = {"space": {"margin": [1, 2]}, "method": "grid", "base": LIKE_PEER}

    def peer(name, repeats=1):
        return {"PyKEEN": repeats * seconds(partial(getattr(theirs, name), path, their_run))}

    yield (
        "`read_graph`",
        seconds(lambda: dglwa.read_graph(path)),
        {"PyKEEN": seconds(lambda: theirs.read(path))},
    )
    yield "`inspect`", seconds(lambda: dglwa.inspect(path, **SPLIT)), peer("inspect")
    fitting = 1 / rate(lambda: len([theirs.train(path, their_run)]), 1, warm=False)
    yield "`fit`", seconds(lambda: dglwa.fit(path, next(names), **LIKE_PEER)), {"PyKEEN": fitting}
    yield (
        "`load`",
        seconds(lambda: dglwa.load(our_run)),
        {"PyKEEN": seconds(lambda: theirs.load.__wrapped__(their_run))},
    )
    yield "`evaluate`", seconds(run.evaluate), peer("evaluate")
    yield "`predict`", seconds(lambda: run.predict(*query)), peer("predict")
    yield (
        "`predict_many`, 5,000",
        seconds(lambda: list(run.predict_many(queries))),
        peer("predict", 5000),
    )
    scoring = {"PyKEEN": seconds(lambda: theirs.score(triples, their_run))}
    yield "`score_many`", seconds(lambda: list(run.score_many(triples))), scoring
    saving = {"PyKEEN": seconds(lambda: result.save_to_directory(next(names)))}
    yield "`save`", seconds(lambda: run.save(next(names))), saving
    alone = {
        **{
            f"`evaluate`, {task}": partial(full.evaluate, task=task)
            for task in ("tc", "weight", "ndcg")
        },
        "`export`": lambda: run.export(next(names)),
        "`explain`": lambda: full.explain(*triples[0]),
        "`mine_rules`": lambda: dglwa.mine_rules(path),
        "`RuleWeights`": partial(dglwa.RuleWeights("pca"), dglwa.read_graph(path)),
        "`sweep`, 2 trials": lambda: dglwa.sweep(path, space, next(names)),
        "`report`": lambda: dglwa.report([full_run], next(names)),
    }
    yield from ((name, seconds(work), {}) for name, work in alone.items())

    (sweep := folder / "sweep.yaml").write_text(yaml.safe_dump(space))
    commands = {
        "inspect": [path],
        "train": [path, "--config", config, "--out", next(names)],
        "evaluate": [our_run],
        "predict": [our_run, "--head", query[0], "--relation", query[1]],
        "export": [our_run, "--out", next(names)],
        "explain": [full_run, *triples[0]],
        "rules": [path, "--out", next(names)],
        "weights": [path, "--out", next(names)],
        "sweep": [path, "--config", sweep, "--out", next(names)],
        "report": [full_run, "--out", next(names)],
    }
    for name, arguments in commands.items():
        ours, script = measure("-m", "dglwa", name, *arguments, "--quiet")[0], theirs.__file__
        times = (
            {"PyKEEN": measure(script, name, path, their_run)[0]} if hasattr(theirs, name) else {}
        )
        yield f"`dglwa {name}`", ours, times


def results(size, folder, parts):
    path = generate.write(folder / "graph.tsv", *size, seed=7)
    graph = split_graph(load_flat(path), max_held_out=3000)
    graph = replace(graph, train=replace(graph.train, weight=graph.train.weight / 1000))
    if {"train", "rank"} & set(parts):
        rivals = [kind(graph, DIM) for kind in (peers.PyKEEN, peers.TorchKGE, peers.PyG)]
    yield from training(graph, rivals) if "train" in parts else ()
    yield from ranking(graph, rivals) if "rank" in parts else ()
    yield from calls(path, folder) if "calls" in parts else ()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["train", "rank", "calls"])
    parser.add_argument("--graphs", nargs="*", default=list(GRAPHS), choices=list(GRAPHS))
    args, peers.STEPS = parser.parse_args(), 12
    for title in args.graphs:
        rows = []
        with tempfile.TemporaryDirectory() as scratch:
            for work, ours, times in results(GRAPHS[title], Path(scratch), args.parts):
                best = min(times, key=times.get, default=None)
                ratio = best and f"{times[best] / ours:.1f} {best}"
                rows.append({"Work": work, f"{title}, s": ours, f"{title}: ratio": ratio})
        publish("breadth", rows, key="Work")
