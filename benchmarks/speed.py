"""Training and filtered ranking on NL27K, against each peer at its best, in one run.

python benchmarks/speed.py [train] [rank] [general] [--only transe ...]
"""

import argparse
from dataclasses import replace

import peers
from harness import NAMES, publish, rate

import dglwa
from dglwa.data.load import load_flat
from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.training.loop import State, train
from dglwa.training.trainer import Trainer

DIM = 50
PAPER = {
    "dim": DIM,
    "loss": "margin",
    "negatives": 1,
    "optimizer": "adam",
    "learning_rate": 1e-3,
    "weighting": "waext",
}
CONSTRAINTS = {
    "transe": {"constraint": "unit"},
    "distmult": {"constraint": "unit"},
    "transh": {"relation_constraint": "normal"},
}
FUSED = ["transe", "transh", "distmult", "complex"]


class OwnDistMult(dglwa.nn.Scorer):
    """As a user would write it, with no kernel. The peers run their built-in DistMult."""

    def query(self, h, r):
        return h * r


def our_training(graph, epochs, **settings):
    """Each call starts afresh, so that no epoch is made cheap by margins that are already met."""
    options = dglwa.Config.parse({"epochs": epochs, "device": "cpu"} | settings)

    def work():
        train(Trainer(graph, options), State())
        return epochs * len(graph.train)

    return work


def row(job, ours, theirs, target):
    best = max(theirs, key=theirs.get)
    found = {
        "Work": job,
        "dglwa": ours,
        "Fastest peer": best,
        "Its rate": theirs[best],
        "Ratio": ours / theirs[best],
        "Target": target,
    }
    print(found, theirs, flush=True)
    return found


def training(graph, rivals, names):
    for name in names:
        for batch in (256, 1024):
            ours = our_training(
                graph,
                10 if name in [*FUSED, "rotate"] else 2,
                model=name,
                batch_size=batch,
                **PAPER,
                **CONSTRAINTS.get(name, {}),
            )
            works = {
                type(peer).__name__: peer.train(name.removeprefix("own"), batch) for peer in rivals
            }
            theirs = {peer: rate(work, 2) for peer, work in works.items() if work}
            yield row(
                f"{NAMES.get(name, 'Own scorer')}, batch {batch}",
                rate(ours, 2),
                theirs,
                10 if name in FUSED else 2,
            )


def specialists(graph):
    sgd = PAPER | {"model": "transe", "constraint": "unit", "optimizer": "sgd", "learning_rate": 10}
    yield row(
        "TransE, SGD",
        rate(our_training(graph, 20, **sgd)),
        {"GRAPE": rate(peers.grape_transe(graph, DIM, 20))},
        4,
    )
    shared = {
        "dim": 50,
        "shared": True,
        "negatives": 100,
        "batch_size": 2000,
        "reciprocal": True,
        "init_scale": 1e-3,
    }
    theirs = {"PyTorch-BigGraph": peers.biggraph_complex(graph, 100, 100)}
    yield row(
        "ComplEx, 100 shared negatives, softmax", rate(our_training(graph, 3, **shared)), theirs, 2
    )


def ranking_rates(graph, rivals, name, seconds):
    """Ours, and each peer's over about that long."""
    model = Trainer(graph, dglwa.Config.parse({"model": name, "dim": DIM, "device": "cpu"})).model()
    task, theirs = LinkPrediction(graph, graph.test, *[graph.test.weight] * 2), {}
    for peer in rivals:
        # Find its best batch size on a few triples, then time enough that setting up is slight.
        works = {batch: peer.rank(name, batch, max(8, batch)) for batch in (1, 4, 16, 64)}
        small = graph.schema.num_entities < 5000
        if trials := {b: rate(work, 1) for b, work in works.items() if work and (small or b < 64)}:
            batch = max(trials, key=trials.get)
            count = max(32, int(seconds * trials[batch]))
            theirs[type(peer).__name__] = rate(peer.rank(name, batch, count), 1)
    return rate(lambda: len(task.ranks(model).filtered), 2), theirs


def without_kernels(graph, rivals, names):
    """The same work on the general path, which need only match the fastest peer."""
    with dglwa.use_kernels(False):
        for name in names:
            settings = PAPER | CONSTRAINTS.get(name, {}) | {"model": name, "batch_size": 1024}
            works = {type(peer).__name__: peer.train(name, 1024) for peer in rivals}
            theirs = {peer: rate(work, 2) for peer, work in works.items() if work}
            yield row(
                f"Train {NAMES[name]}", rate(our_training(graph, 1, **settings), 2), theirs, 1
            )
            some = replace(
                graph, test=graph.test.sample(200 if name in ("transe", "rotate") else 1000, 0)
            )
            if name in ("transh", "transr"):  # every relation's keys cost a pass over the table
                some = graph
            yield row(f"Rank {NAMES[name]}", *ranking_rates(some, rivals, name, 1.0), 1)


def ranking(graph, rivals, names):
    for name in names:
        rates = ranking_rates(graph, rivals, name, 1.5)
        yield row(NAMES[name], *rates, 60 if name == "transe" else 15)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["train", "rank", "general"])
    parser.add_argument("--only", nargs="*", help="scorers; the other rows are kept as they were")
    args, graph = parser.parse_args(), load_flat("nl27k")
    rivals = [kind(graph, DIM) for kind in (peers.PyKEEN, peers.TorchKGE, peers.PyG)]
    names = args.only or [*FUSED, "transr", "hole", "rotate", "owndistmult"]
    if "train" in args.parts:
        rows = list(training(graph, rivals, names))
        publish("training", rows + list([] if args.only else specialists(graph)), key="Work")
    if "rank" in args.parts:
        rows = list(ranking(graph, rivals, [name for name in names if name in NAMES]))
        publish("ranking", rows, key="Work")
    if "general" in args.parts:
        rows = list(without_kernels(graph, rivals, [name for name in names if name in NAMES]))
        publish("general", rows, key="Work")
