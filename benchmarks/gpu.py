"""On a GPU: training and ranking on NL27K against PyKEEN there, and whole runs against the CPU.

python benchmarks/gpu.py [train] [rank] [EFFORT:NAME[:DEVICE] ...]
"""

import os
import sys
from pathlib import Path

import answers
import peers
from harness import NAMES, publish, rate
from speed import CONSTRAINTS, DIM, PAPER, our_training

import dglwa
from dglwa.data.load import load_flat
from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.training.trainer import Trainer

SCORERS = ["transe", "transh", "distmult", "complex", "rotate"]
AS_DEFAULT = {"dim": 128, "shared": True, "negatives": 512, "batch_size": 2048}
AS_DEFAULT |= {"optimizer": "adagrad", "penalty": "n3", "penalty_weight": 0.01}


def row(work, ours, theirs):
    gpu, cpu = (rate(ours(device), 2) for device in ("cuda", "cpu"))
    found = {"Work": work, "dglwa": gpu, "PyKEEN": theirs, "Ratio": gpu / theirs}
    return found | {"dglwa on the CPU": cpu}


def training(graph, name, epochs, settings, theirs):
    def ours(device):
        return our_training(graph, epochs, model=name, device=device, **settings)

    negatives = "1 negative" if settings["negatives"] == 1 else "512 negatives"
    return row(f"Train {NAMES[name]}, {negatives}", ours, theirs)


def ranking(graph, name):
    task = LinkPrediction(graph, graph.test, *[graph.test.weight] * 2)

    def ours(device):
        settings = dglwa.Config.parse({"model": name, "dim": DIM, "device": device})
        model = Trainer(graph, settings).model()
        return lambda: len(task.ranks(model).filtered)

    pykeen = peers.PyKEEN(graph, DIM, "cuda")
    theirs = max(rate(pykeen.rank(name, batch, len(graph.test)), 1) for batch in (256, 1024))
    return row(f"Rank {NAMES[name]}", ours, theirs)


def whole_run(effort, name, device="cuda"):
    data = Path(os.environ["DGLWA_DATA"], name)
    metrics, cost = answers.train(data, "--effort", effort, "--device", device)
    found = answers.ranking(metrics["test"]["blend"])
    where = "the GPU" if device == "cuda" else "the CPU"
    return {
        "Run": f"{name}, {effort}",
        f"Seconds on {where}": cost["seconds"],
        f"MRR on {where}": found["mrr"],
    }


if __name__ == "__main__":
    parts = sys.argv[1:] or ["train", "rank", *(f"best:{name}" for name in answers.BENCHMARKS)]
    if "train" in parts:
        graph = load_flat("nl27k")
        for name in SCORERS:
            theirs = rate(peers.PyKEEN(graph, DIM, "cuda").train(name, 1024, epochs=3), 1)
            settings = PAPER | CONSTRAINTS.get(name, {}) | {"batch_size": 1024}
            publish("gpu", [training(graph, name, 20, settings, theirs)], key="Work")
        pykeen = peers.PyKEEN(graph, AS_DEFAULT["dim"], "cuda")
        theirs = rate(pykeen.train("complex", 2048, "adagrad", "crossentropy", 512), 1)
        publish("gpu", [training(graph, "complex", 5, AS_DEFAULT, theirs)], key="Work")
    if "rank" in parts:
        graph = load_flat("nl27k")
        publish("gpu", [ranking(graph, name) for name in SCORERS], key="Work")
    for part in parts:
        if ":" in part:
            publish("gpu-runs", [whole_run(*part.split(":"))], key="Run")
