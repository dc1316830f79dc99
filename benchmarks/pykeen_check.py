"""A PyKEEN model gets the same figures from `LinkEvaluator` as from PyKEEN's own evaluator.

python benchmarks/pykeen_check.py [DATA]
"""

import sys

import dglwa  # isort: skip
import dgl
import torch
from harness import publish
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import DistMult, TransE
from pykeen.training import SLCWATrainingLoop
from pykeen.triples import CoreTriplesFactory

MASKS = ["train_mask", "val_mask", "test_mask"]
TIES = {"mean": "realistic", "optimistic": "optimistic", "pessimistic": "pessimistic"}


def as_triples(graph):
    heads, tails = graph.edges()
    return torch.stack([heads, graph.edata[dgl.ETYPE], tails], 1)


def compared(name, model, g, splits):
    def predictor(negative):
        return model.score_hrt(as_triples(negative))

    theirs = RankBasedEvaluator().evaluate(
        model, splits[2], batch_size=64, use_tqdm=False, additional_filter_triples=splits[:2]
    )
    for ties, their_name in TIES.items():
        ours = dglwa.evaluation.LinkEvaluator(g, ties=ties)(predictor).metrics["both"]["mrr"]
        mrr = theirs.get_metric(f"both.{their_name}.inverse_harmonic_mean_rank")
        if abs(ours - mrr) > 1e-4:
            raise SystemExit(f"{name}, {ties} ties: {ours} is not PyKEEN's {mrr}.")
        yield {
            "Model": name,
            "Ties": ties,
            "MRR, dglwa": f"{ours:.5f}",
            "MRR, PyKEEN": f"{mrr:.5f}",
        }


def rows(data):
    g = dglwa.transforms.SplitEdges()(dglwa.read_graph(data))
    relations, g = len(g.etypes), dgl.to_homogeneous(g, edata=MASKS)
    splits = [as_triples(g)[g.edata[mask]] for mask in MASKS]
    train = CoreTriplesFactory.create(splits[0], g.num_nodes(), relations)
    distmult, transe = (
        kind(triples_factory=train, embedding_dim=32, random_seed=0) for kind in (DistMult, TransE)
    )
    for model in (distmult, transe):
        loop = SLCWATrainingLoop(
            model=model, triples_factory=train, optimizer=torch.optim.Adam(model.parameters(), 0.02)
        )
        loop.train(train, num_epochs=30, batch_size=512, use_tqdm=False)
    yield from compared("DistMult", distmult, g, splits)
    for parameter in transe.parameters():  # coarse values make many ties
        parameter.data = (4 * parameter.data).round()
    yield from compared("TransE, rounded", transe, g, splits)


if __name__ == "__main__":
    publish("pykeen-check", list(rows(sys.argv[1] if len(sys.argv) > 1 else "demo")))
