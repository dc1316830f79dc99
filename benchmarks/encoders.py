"""One encoder epoch on FB15k-237, against the same architecture in PyKEEN and PyG.

Every library has one layer of width 100 over the whole graph, DistMult, one negative, the margin
loss, Adam and batches of 8,192. Each step costs the same, so the peers are timed on a few.
"""

import peers
import torch
from harness import publish, rate
from speed import our_training

from dglwa.data.load import load_flat

DIM, BATCH, STEPS, BASES = 100, 8192, 2, 4


def pykeen(graph, name):
    from pykeen.models import RGCN, CompGCN
    from pykeen.training import SLCWATrainingLoop
    from pykeen.triples import CoreTriplesFactory

    def factory(triples):
        sizes = graph.schema.num_entities, graph.schema.num_relations
        return CoreTriplesFactory(
            peers.ids(triples), *sizes, create_inverse_triples=name == "compgcn"
        )

    common = {
        "triples_factory": factory(graph.train),
        "embedding_dim": DIM,
        "random_seed": 0,
        "loss": "marginranking",
    }
    if name == "rgcn":
        model = RGCN(
            num_layers=1,
            decomposition="bases",
            decomposition_kwargs={"num_bases": BASES},
            edge_dropout=0,
            self_loop_dropout=0,
            **common,
        )
    else:
        model = CompGCN(
            encoder_kwargs={"num_layers": 1, "layer_kwargs": {"composition": "multiplication"}},
            **common,
        )
    # With inverse triples it sees each twice, but is credited for every row of a batch.
    part = factory(graph.train.sample(STEPS * BATCH // (1 + (name == "compgcn")), 0))
    loop = SLCWATrainingLoop(
        model=model,
        triples_factory=part,
        optimizer=peers.optimiser("adam", model.parameters()),
        automatic_memory_optimization=False,
    )
    return peers.pykeen_epochs(loop, part, BATCH, STEPS * BATCH)


def pyg_rgcn(graph):
    from torch_geometric.nn import RGCNConv

    source, etypes, destination = (
        torch.from_numpy(column).long() for column in graph.train.queries(graph.schema)
    )
    entities = torch.nn.Embedding(graph.schema.num_entities, DIM)
    relations = torch.nn.Embedding(graph.schema.num_relations, DIM)
    layer = RGCNConv(DIM, DIM, 2 * graph.schema.num_relations, num_bases=BASES)
    step = peers.optimiser("adam", torch.nn.ModuleList([entities, relations, layer]).parameters())
    (h, r, t), edges = peers.ids(graph.train.sample(BATCH, 0)).T, torch.stack([source, destination])

    def work():
        step.zero_grad()
        x = layer(entities.weight, edges, etypes)
        (
            1 - (x[h] * relations(r) * (x[t] - x[torch.randint(len(x), (BATCH,))])).sum(1)
        ).relu().mean().backward()
        step.step()
        return BATCH

    return work


if __name__ == "__main__":
    graph, rows = load_flat("fb15k-237"), []
    for name in ("rgcn", "compgcn"):
        settings = {
            "model": "distmult",
            "dim": DIM,
            "encoder": name,
            "loss": "margin",
            "optimizer": "adam",
            "learning_rate": 0.01,
            "batch_size": BATCH,
        }
        our_training(graph.whole(graph.schema, graph.valid), 1, **settings)()
        ours = len(graph.train) / rate(our_training(graph, 1, **settings), 1, warm=False)
        works = {"PyKEEN": pykeen(graph, name)} | (
            {"PyG": pyg_rgcn(graph)} if name == "rgcn" else {}
        )
        theirs = {f"{peer}, s": len(graph.train) / rate(work, 1) for peer, work in works.items()}
        rows.append(
            {
                "Encoder": name,
                "dglwa, s": ours,
                **theirs,
                "Ratio to the faster": min(theirs.values()) / ours,
            }
        )
        print(rows[-1], flush=True)
    publish("encoders", rows)
