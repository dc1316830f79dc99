"""PyKEEN's test MRR as it trains, and how soon the default embedding reaches its best.

    python benchmarks/pykeen_pace.py [NAME=SECONDS ...]

It has ComplEx of our default's size, with inverse relations, N3, Adagrad and a softmax over all
entities. Those settings were not tuned. Its time is that of training alone, and its MRR that of
2,000 test triples. Both hold for dglwa too.
"""

import os
import sys
import time
from pathlib import Path

import peers
import torch
from harness import publish
from pykeen.models import ComplEx
from pykeen.regularizers import LpRegularizer
from pykeen.training import LCWATrainingLoop
from pykeen.triples import CoreTriplesFactory

import dglwa
from dglwa.data.load import load_flat
from dglwa.evaluation.link_evaluator import link_task
from dglwa.graph.adjacency import Adjacency

ALONE = {"blend": False, "calibrate": False, "estimate_weights": False, "refit": False}


def mrr(model, flat, triples):
    anchor, directed, answer = triples.queries(flat.schema)
    known, relations = (
        Adjacency(flat.schema, flat.everything()).known(anchor, directed),
        flat.schema.num_relations,
    )
    with torch.no_grad():  # PyKEEN gives a relation the even number, and its inverse the next
        asked = torch.stack(
            [
                torch.from_numpy(x)
                for x in (anchor, directed % relations * 2 + directed // relations)
            ],
            1,
        )
        scores = model.eval().score_t(asked.long())
    own = scores[torch.arange(len(answer)), answer][:, None]
    owner, at = known.expand()
    scores[owner, known.ids[at]] = -torch.inf
    return float((1 / (1 + (scores > own).sum(1))).mean())


def curve(flat, seconds):
    sizes = flat.schema.num_entities, flat.schema.num_relations
    factory = CoreTriplesFactory(peers.ids(flat.train), *sizes, create_inverse_triples=True)
    small = {
        f"{part}_initializer": lambda x: 1e-3 * torch.randn_like(x)
        for part in ("entity", "relation")
    }
    penalty = LpRegularizer(weight=0.01, p=3.0, normalize=True)
    model = ComplEx(
        triples_factory=factory,
        embedding_dim=128,
        loss="crossentropy",
        regularizer=penalty,
        random_seed=0,
        **small,
    )
    optimizer = torch.optim.Adagrad(model.parameters(), 0.1)
    loop = LCWATrainingLoop(
        model=model,
        triples_factory=factory,
        optimizer=optimizer,
        automatic_memory_optimization=False,
    )
    epoch, spent, points = peers.pykeen_epochs(loop, factory, 1024, 1), 0.0, []
    while spent < seconds:
        start = time.perf_counter()
        epoch()
        spent += time.perf_counter() - start
        points.append([round(spent, 1), round(mrr(model, flat, flat.test.sample(2000, 0)), 4)])
        print(points[-1], flush=True)
    return points


def shortest_run(flat, wanted):
    """The seconds and the MRR of the first that reaches that MRR, or else of the longest."""
    dglwa.fit(flat, epochs=1, **ALONE)  # loads the kernels
    for epochs in (1, 2, 3, 4, 6, 9, 14):
        run = dglwa.fit(flat, epochs=epochs, **ALONE)
        task = link_task(run.start.held_out, flat.test.sample(2000, 0), run.config.evaluation)
        found = task.report(task.ranks(run.model))["both"]["mrr"]
        if found >= wanted:
            break
    return run.record.seconds, found


if __name__ == "__main__":
    for asked in sys.argv[1:] or ["networks/string_yeast=60", "fb15k-237=1200"]:
        name, _, seconds = asked.partition("=")
        flat = load_flat(Path(os.environ["DGLWA_DATA"], name))
        points = curve(flat, float(seconds))
        publish("pykeen-pace", [{"Graph": name, "Curve": points}], key="Graph")
        theirs, best = max(points, key=lambda point: point[1])
        ours, found = shortest_run(flat, best)
        row = {"Graph": name, "PyKEEN, s": theirs, "Its MRR": best, "dglwa, s": ours, "MRR": found}
        publish("pykeen-reach", [row | {"Ratio": theirs / ours}], key="Graph")
