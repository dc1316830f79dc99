"""GNN encoders: their formulas, their message graph, and their use."""

import os

import dglwa  # isort: skip
import dgl
import numpy as np
import plugin  # noqa: F401
import pytest
import torch
from helpers import QUICK, as_tuples, random_graph

from dglwa.nn.encoders import segments
from dglwa.nn.encoders.base import ENCODERS
from dglwa.nn.scorers.base import SCORERS
from dglwa.training.gathering import Gathered
from dglwa.training.trainer import Trainer

NAMES = ["rgcn", "compgcn", "attention"]


def by_hand(name, layer, g, x, etypes, w):
    rows, (u, v) = [], g.edges()
    for node in range(g.num_nodes()):
        edges, summed = (v == node).nonzero()[:, 0], 0
        if name == "attention":
            logits = (
                layer.end_logits(x)[u[edges], 0]
                + layer.end_logits(x)[node, 1]
                + layer.relation_logit[etypes[edges]]
            )
            whole = (w[edges] * torch.nn.functional.leaky_relu(logits, 0.2).exp()).sum()
        for i, e in enumerate(edges):
            if name == "rgcn":
                matrix = sum(
                    mix[etypes[e]] * basis
                    for mix, basis in zip(layer.mix, layer.bases.weight.split(10, 1), strict=True)
                )
                summed = summed + matrix @ x[u[e]] * w[e] / len(edges)
            elif name == "compgcn":
                matrix = layer.directions.weight.split(10, 1)[int(etypes[e] >= 2)]
                summed = summed + matrix @ (x[u[e]] * layer.relation[etypes[e]]) * w[e] / len(edges)
            else:
                share = w[e] * torch.nn.functional.leaky_relu(logits[i], 0.2).exp() / whole
                summed = summed + layer.neighbours(x[u[e]] * layer.relation[etypes[e]]) * share
        rows.append(layer.loop(x[node]) + summed)
    return torch.stack(rows)


@pytest.mark.parametrize("backend", ["kernel", "dgl", "torch", "torch_scatter"])
@pytest.mark.parametrize("name", NAMES)
def test_each_layer_follows_its_formula_on_every_backend(name, backend, monkeypatch):
    if backend == "torch_scatter" and not os.environ.get("DGLWA_SCATTER"):
        pytest.importorskip(backend)
    if backend == "dgl":
        monkeypatch.setattr(segments, "kernels_enabled", lambda: False)
    elif backend != "kernel":
        library = __import__(backend) if backend == "torch_scatter" else None
        monkeypatch.setattr(segments, "runs_in_dgl", lambda g, values: False)
        monkeypatch.setattr(segments, "torch_scatter", lambda: library)
    torch.manual_seed(0)
    g = dgl.graph((torch.randint(9, (40,)), torch.randint(8, (40,))), num_nodes=9)
    x, etypes, w = torch.randn(9, 10, requires_grad=True), torch.randint(4, (40,)), torch.rand(40)
    layer = ENCODERS[name](10, 4).layers[0]
    got, expected = layer(g, x, etypes, w), by_hand(name, layer, g, x, etypes, w)
    slopes = [
        torch.autograd.grad(out.square().sum(), [x, *layer.parameters()]) for out in (got, expected)
    ]
    torch.testing.assert_close((got, slopes[0]), (expected, slopes[1]), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("fanout", [None, 3])
def test_the_kernel_and_autograd_agree_behind_an_encoder(fanout):
    settings = QUICK | {"encoder": "compgcn", "fanout": fanout, "optimizer": "sgd", "epochs": 2}
    fused, eager = (dglwa.fit(random_graph(), **settings, fused=f) for f in (True, False))
    torch.testing.assert_close(fused.embeddings(), eager.embeddings(), atol=1e-4, rtol=0)


class Double(torch.nn.Module):
    def forward(self, blocks, feat):
        return 2 * feat


def test_the_penalty_falls_on_an_encoders_outputs():
    graph, ids = random_graph(), np.int32([4, 7, 4])
    options = dglwa.Config.parse({"encoder": "double", "penalty": "l2", "penalty_weight": 0.3})
    trainer = Trainer(graph, options, encoder=Double())
    examples = trainer.batches(1, 0)[0].examples
    gathered = Gathered(trainer, ids, np.float32([1, 2, 3]), examples)
    gathered.vectors.backward(torch.zeros_like(gathered.vectors))
    table = trainer.entities.values.clone().requires_grad_()
    (0.3 * (2 * table[ids]).square().sum(1) @ torch.tensor([1.0, 2, 3])).backward()
    torch.testing.assert_close(gathered.grads()[1], table.grad)


class Spy(torch.nn.Module):
    def forward(self, blocks, feat):
        self.blocks = blocks
        return feat[: blocks[-1].num_dst_nodes()]


@pytest.mark.parametrize("fanout", [None, 99])
def test_the_message_graph_is_train_less_the_scored_edges_and_their_reverses(fanout):
    graph, spy = random_graph(entities=12), Spy()
    options = dglwa.Config.parse(
        {"encoder": "spy", "fanout": fanout, "layers": 2, "reciprocal": True}
    )
    trainer = Trainer(graph, options, encoder=spy)
    batch = next(trainer.batches(1, 0)[0].split(20))
    everyone = np.arange(12, dtype=np.int32)
    ids, encode = trainer.encoding.prepare(everyone, np.zeros(12), batch.examples, 0)
    assert torch.equal(encode(trainer.fetch(ids)), trainer.fetch(everyone))
    anchor, relation, _, answer = (column.tolist() for column in batch.examples)
    scored = {
        t
        for a, r, b in zip(anchor, relation, answer, strict=True)
        for t in ((a, r % 3, b), (b, r % 3, a))
    }
    expected = [
        edge
        for h, r, t in set(as_tuples(graph.train)) - scored
        for edge in ((h, r, t), (t, r + 3, h))
    ]
    for block in spy.blocks:
        names = block.srcdata.get(dgl.NID, torch.arange(12))
        u, v = (names[end].tolist() for end in block.edges())
        assert sorted(zip(u, block.edata[dgl.ETYPE].tolist(), v, strict=True)) == sorted(expected)


@pytest.mark.parametrize("encoder", NAMES)
@pytest.mark.parametrize("model", sorted(SCORERS.classes))
def test_every_encoder_trains_with_every_scorer(model, encoder, family):
    weighting = ["sample", "waext", "rw", "focuse", "none"][(len(model) + len(encoder)) % 5]
    run = dglwa.fit(
        family, **QUICK, model=model, encoder=encoder, weighting=weighting, epochs=3, fused=False
    )
    assert run.history[-1]["loss"] < run.history[0]["loss"]


@pytest.mark.parametrize("encoder", NAMES)
def test_sampled_training_repeats_and_serves_every_task(encoder, family, cli, tmp_path):
    flags = [
        "--encoder",
        encoder,
        "--dim",
        10,
        "--epochs",
        40,
        "--set",
        "patience=0",
        "--set",
        "encoder_options.dropout=0",
        "--set",
        "fanout=3",
        "--set",
        "layers=2",
    ]
    for out in "ab":
        cli("train", family, "--out", tmp_path / out, *flags)
    run = dglwa.load(tmp_path / "a")
    assert torch.equal(run.embeddings(), dglwa.load(tmp_path / "b").embeddings())
    assert (
        run.metrics["valid"]["both"]["mrr"] > 0.1  # chance is 0.035
        and run.metrics["test"]["tc"]
        and run.evaluate(task="ndcg")
        and run.explain("p1", "sibling", "p2")["rules"]
    )


def clustered(seed, count):
    """Nodes link within one of five groups, which their features give away."""
    rng = np.random.default_rng(seed)
    group, heads = np.arange(count) % 5, rng.integers(count, size=8 * count)
    g = dgl.heterograph(
        {("n", "near", "n"): (heads, (heads + 5 * rng.integers(1, 99, len(heads))) % count)},
        {"n": count},
    )
    g.ndata["feat"] = torch.from_numpy(np.eye(5)[group] + rng.normal(0, 0.1, (count, 5)))
    g.labels = [f"{seed}-{i}" for i in range(count)]
    return g


def test_features_let_unseen_entities_be_scored(tmp_path):
    dglwa.fit(clustered(0, 100), tmp_path, dim=10, encoder="compgcn", epochs=20)
    rows = (
        dglwa.load(tmp_path).on_graph(clustered(1, 150)).predict(head="1-7", relation="near", top=5)
    )
    assert [int(row["tail"][2:]) % 5 for row in rows] == [2] * 5


def test_on_its_own_graph_a_run_gives_its_own_vectors():
    g = clustered(0, 100)
    g.edata["stars"] = torch.arange(800.0) % 5 + 1
    g.edata["train_mask"] = torch.ones(800, dtype=torch.bool)
    run = dglwa.fit(
        g,
        **QUICK,
        encoder="rgcn",
        epochs=1,
        weights="product",
        data={"weight_column": "stars", "valid": 0},
    )
    torch.testing.assert_close(run.on_graph(g).embeddings(), run.embeddings())
