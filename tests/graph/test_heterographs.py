"""Heterographs in and out, splitting, and the built-in data sets."""

import hashlib
import http.server
import threading
import zipfile
from functools import partial

import dglwa  # isort: skip
import dgl
import numpy as np
import pytest
import torch
from helpers import QUICK, as_tuples, labelled, random_graph, write_rows

from dglwa.data import builtin
from dglwa.data.load import load_flat
from dglwa.graph.heterograph import to_heterograph
from dglwa.graph.triples import FlatGraph, Triples
from dglwa.transforms.splitting import split_graph


def shop(seed=0):
    rng = np.random.default_rng(seed)
    sizes = {"user": 30, "item": 12, "shop": 3}
    types = [("user", "likes", "item"), ("user", "likes", "user"), ("shop", "sells", "item")]
    g = dgl.heterograph(
        {
            t: (rng.integers(sizes[t[0]], size=150), rng.integers(sizes[t[2]], size=150))
            for t in types
        },
        sizes,
    )
    g.edges[types[0]].data["weight"] = torch.from_numpy(rng.random(150))
    return g


def test_a_file_becomes_a_heterograph_with_labels(tmp_path):
    g = dglwa.read_graph(
        write_rows(
            tmp_path / "g.tsv", [("x", "z.b", "y", 5), ("y", "a", "007", 7), ("007", "z.b", "x", 9)]
        )
    )
    assert isinstance(g, dgl.DGLGraph) and sorted(g.etypes) == ["a", "z.b"]
    names = g.labels["entity"]
    assert [(names[u], names[v]) for u, v in zip(*g.edges(etype="z.b"), strict=True)] == [
        ("x", "y"),
        ("007", "x"),
    ]
    assert g.edata["weight"]["entity", "z.b", "entity"].tolist() == [5, 9]


def test_splits_survive_the_round_trip():
    flat = random_graph()
    back = load_flat(to_heterograph(flat))
    assert labelled(back) == labelled(flat)
    assert all(
        set(as_tuples(back.splits[name])) == set(as_tuples(part))
        for name, part in flat.splits.items()
    )


@pytest.mark.parametrize("settings", [{}, {"model": "transe", "loss": "margin", "fused": False}])
def test_node_types_bound_negatives_ranks_and_predictions(settings):
    g = shop()
    run = dglwa.fit(g, **QUICK | {"epochs": 2, "blend": True, "calibrate": True} | settings)
    assert run.evaluate("train")["train"]["relations"]["shop:sells:item"]["mr"] <= (12 + 3) / 2
    tails = [
        row["tail"]
        for row in run.predict(head=3, relation="user:likes:item", top=99, include_known=True)
    ]
    assert sorted(tails) == sorted(f"item:{i}" for i in range(12))
    with pytest.raises(dglwa.InputError, match="needs a user"):
        run.predict(head="item:3", relation="user:likes:item")
    as_dgl = run.predict(torch.tensor(3), ("user", "likes", "item"), torch.tensor(2))
    assert as_dgl == run.score([(3, "user:likes:item", 2)])
    g.ndata["h"] = run.embeddings()
    assert g.nodes["shop"].data["h"].shape == (3, run.model.scorer.in_feats)


@pytest.mark.parametrize("shared", [False, True])
def test_sampled_negatives_have_the_answers_type(shared):
    from dglwa.training.trainer import Trainer

    flat = load_flat(shop())
    options = dglwa.Config.parse({"shared": shared, "negatives": 5, "nearby": 3, "batch_size": 16})
    for batch in Trainer(flat, options).batches(1, 0):
        answers, negatives = (
            np.searchsorted(flat.schema.offsets, x, "right")
            for x in (
                batch.examples.answer,
                np.hstack([batch.own, np.tile(batch.shared, (len(batch), 1))]),
            )
        )
        assert (answers[:, None] == negatives).all()


def test_a_homogeneous_graph_keeps_its_relations():
    flat = random_graph()
    g = dgl.to_homogeneous(to_heterograph(FlatGraph.whole(flat.schema, flat.train)))
    assert set(as_tuples(load_flat(g).train)) == set(as_tuples(flat.train))


def test_a_data_sets_rule_weights_are_derived_again():
    run = dglwa.fit(dglwa.BuiltinDataset("demo", transform=dglwa.RuleWeights()), **QUICK, epochs=1)
    assert run.config.weights == "rules" and run.rules.num_triples == len(run.flat.train)


def test_a_bad_graph_is_refused():
    g = shop()
    g.edges["sells"].data["weight"] = torch.arange(150.0) - 0.5
    with pytest.raises(
        dglwa.InputError, match=r"Edge 0 of \('shop', 'sells', 'item'\) has weight -0.5"
    ):
        dglwa.fit(g)
    with pytest.raises(dglwa.InputError, match=r"needs about [\d,.]+ GB"):
        dglwa.fit(dgl.graph(([0], [1]), num_nodes=100_000_000), dim=4000)


def test_rule_weights_run_on_a_heterograph(family):
    g = dglwa.read_graph(family)
    weighted = dglwa.RuleWeights("pca")(g)
    assert isinstance(dglwa.RuleWeights(), dgl.transforms.BaseTransform)
    weights = torch.cat(list(weighted.edata["weight"].values()))
    assert weights.mean().item() == pytest.approx(1) and weights.std() > 0
    assert g.edges["lives_in"].data["weight"].unique().tolist() == [900]


@pytest.mark.parametrize("seed", range(10))
def test_a_split_leaks_nothing_and_strands_nobody(seed):
    graph = random_graph(seed, entities=20 + 15 * seed, count=300)
    some = graph.everything()
    whole = FlatGraph.whole(
        graph.schema, Triples.join([some, some[::2].reversed()]).merged(graph.schema)[0]
    )
    split = split_graph(whole, seed)
    where = {triple: name for name, part in split.splits.items() for triple in as_tuples(part)}
    assert sorted(as_tuples(split.everything())) == sorted(as_tuples(whole.train))
    assert all(where.get((t, r, h), name) == name for (h, r, t), name in where.items())
    assert {*split.train.head, *split.train.tail} == {*some.head, *some.tail}
    assert all(abs(len(part) - len(where) / 10) <= 2 for part in (split.valid, split.test))
    assert as_tuples(split.test) != as_tuples(split_graph(whole, seed + 1).test)


def test_an_infeasible_split_says_why():
    rows = [(f"e{i}", "r", f"e{i + 1}") for i in range(5)] + [
        ("hub", "r", f"leaf{i}") for i in range(195)
    ]
    split = split_graph(load_flat(rows), 0)
    assert 0 < len(split.valid) + len(split.test) <= 2 and "not feasible" in split.notes[-1]


def test_one_relation_can_be_held_out_and_ranked_against_a_list(family):
    towns = [f"town{i}" for i in range(10)]
    run = dglwa.fit(
        family,
        **QUICK,
        epochs=2,
        data={"relations": ["lives_in"]},
        evaluation={"candidates": towns},
    )
    test = run.metrics["test"]
    assert (
        test["relations"].keys() == {"lives_in"}
        and test["triples"] == 15
        and test["raw"]["tail"]["mr"] <= 10
    )


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.delenv("DGLWA_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setattr(builtin, "_RETRIES", 0)
    served, sums = tmp_path / "served", []
    served.mkdir()
    with zipfile.ZipFile(served / "all.zip", "w") as archive:
        for i, (name, member) in enumerate(
            [("train", "train"), ("val", "valid"), ("test", "test")]
        ):
            path = write_rows(served / f"{name}.tsv", [("a", "r", f"b{i}", 0.5)])
            archive.write(path, f"folder/{member}.txt")
            sums.append(hashlib.md5(path.read_bytes()).hexdigest())
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as http_server:
        threading.Thread(target=http_server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{http_server.server_port}", " ".join(sums)
        http_server.shutdown()


@pytest.mark.parametrize("zipped", [False, True])
def test_a_download_is_checked_then_kept(zipped, server, tmp_path, monkeypatch):
    url, sums = server[0] + "/all.zip" * zipped, server[1]
    for bad, message in (
        (builtin.Source(url, zipped, sums[:-1] + "x"), "checksum"),
        (builtin.Source(url + "/no", zipped, sums), "404"),
    ):
        monkeypatch.setitem(builtin.SOURCES, "nl27k", bad)
        with pytest.raises(dglwa.InputError, match=message):
            dglwa.read_graph("nl27k")
        assert not any((tmp_path / "cache").glob("[!.]*"))
    monkeypatch.setitem(builtin.SOURCES, "nl27k", builtin.Source(url, zipped, sums))
    dataset = dglwa.BuiltinDataset("nl27k")
    assert isinstance(dataset, dgl.data.DGLDataset) and dataset[0].edata["val_mask"].tolist() == [
        False,
        True,
        False,
    ]
    monkeypatch.setitem(builtin.SOURCES, "nl27k", bad)
    assert dglwa.read_graph("nl27k").num_edges() == 3
