"""The source `paths`: in a run, on new entities, at chance, and in its explanations."""

import json
import re

import numpy as np
import pytest
import torch
from helpers import write_rows

import dglwa
from dglwa.evaluation import LinkEvaluator
from dglwa.graph.triples import FlatGraph
from dglwa.nn import PathNetwork, PathPredictor
from dglwa.prediction.sources.paths import PathEvidence
from dglwa.sampling import SubgraphLoader, SubgraphSampler
from dglwa.training.paths import train_paths


def chain_rows(seed, prefix="e", count=150):
    """`far` is three steps, which no rule spans: a, then b, then c. `noise` says nothing."""
    rng = np.random.default_rng(seed)
    a, b, c, noise = (rng.permutation(count) for _ in range(4))
    ends = {"a": a, "b": b, "c": c, "noise": noise, "far": c[b[a]]}
    return [
        (f"{prefix}{head}", relation, f"{prefix}{tail}", int(rng.integers(5, 10)))
        for relation, tails in ends.items()
        for head, tail in enumerate(tails)
    ]


def splits_of(rows):
    return {"train": rows[:-50], "valid": rows[-50:-25], "test": rows[-25:]}


def mrr(graph, predictor):
    return LinkEvaluator(graph)(predictor).metrics["both"]["mrr"]


@pytest.fixture(scope="module")
def run():
    paths = {"queries": 6000, "layers": 3, "nodes": 150}
    settings = {"dim": 10, "epochs": 2, "estimate_weights": False, "paths": paths}
    return dglwa.fit(splits_of(chain_rows(0)), sources=["rules", "paths"], **settings)


def test_it_finds_what_the_model_cannot_alone_and_combined(run):
    held_out = run.graph
    assert mrr(held_out, run.model) < 0.2
    assert mrr(held_out, run.sources["paths"]) > 0.9
    assert mrr(held_out, run.predictor) > 0.8


def test_its_scan_agrees_with_its_scores_of_negative_graphs(run):
    evaluator, predictor = LinkEvaluator(run.graph), run.sources["paths"].predictor
    by_edges = evaluator(lambda graph: predictor(graph))
    assert torch.equal(evaluator(run.sources["paths"]).raw_ranks, by_edges.raw_ranks)


def test_a_loaded_run_answers_alike_whatever_the_defaults_are(run, tmp_path):
    run.save(tmp_path / "run")
    loaded, queries = dglwa.load(tmp_path / "run"), run.flat.test.queries(run.flat.schema)
    assert len(loaded.sources["paths"].predictor.network.layers) == 3
    np.testing.assert_allclose(
        loaded.predictor.score_answers(*queries), run.predictor.score_answers(*queries), 1e-5
    )


def test_every_stored_array_is_checked(run):
    state, source = run.sources["paths"].state(), PathEvidence(run.pipeline.context)
    damaged = [{key: x for key, x in state.items() if key != name} for name in state]
    damaged += [state | {name: x[:-1]} for name, x in state.items()]
    damaged += [state | {"query": state["query"] * np.nan}]
    for arrays in damaged:
        with pytest.raises(ValueError, match="path network"):
            source.load_state(arrays)


def test_it_answers_for_new_entities_with_relations_matched_by_name(run):
    rows = [row for row in chain_rows(1, "new") if row[1] != "noise"]
    graph = dglwa.read_graph(splits_of(rows))
    assert graph.etypes != run.flat.schema.relations[:4]
    predictor = run.sources["paths"].predictor
    moved = predictor.on_graph(graph)
    assert mrr(graph, moved) > 0.9
    assert mrr(graph, moved.on_graph(graph)) > 0.9
    with pytest.raises(dglwa.InputError, match="Unknown relation 'other'"):
        predictor.on_graph([("x", "other", "y")])


def test_an_explanation_is_a_path_of_training_facts_and_never_the_fact_itself(run):
    rows = chain_rows(0)
    for head, relation, tail, weight in (rows[-1], rows[-60]):  # one held out, and one in training
        paths = json.loads(json.dumps(run.explain(head, relation, tail)))["paths"]
        assert [step["relation"] for step in paths[0]["triples"]] == ["a", "b", "c"]
        assert paths[0]["triples"][0]["head"] == head and paths[0]["triples"][-1]["tail"] == tail
        steps = {tuple(step.values()) for path in paths for step in path["triples"]}
        assert steps <= set(rows[:-50]) - {(head, relation, tail, weight)}


def test_the_command_shows_the_paths(run, tmp_path, cli):
    run.save(tmp_path / "run")
    head, relation, tail, _ = chain_rows(0)[-1]
    text = cli("explain", tmp_path / "run", head, relation, tail).out
    assert f" by ({head}, a, " in text and f", c, {tail}) [" in text
    assert re.search(r"paths +\d\d+% +1\n", text)


def test_evaluate_on_ranks_a_folder_of_new_entities_and_its_valid_only_filters(run, tmp_path, cli):
    run.save(tmp_path / "run")
    splits = splits_of(chain_rows(1, "new"))
    for name, rows in splits.items():
        write_rows(tmp_path / f"{name}.tsv", rows)
    found = json.loads(cli("evaluate", tmp_path / "run", "--on", tmp_path, "--json").out)["test"]
    assert found["triples"] == 25 and found["blend"]["both"]["mrr"] > 0.9
    assert "embedding" not in found["baselines"]
    moved = run.on_graph(splits)
    head, relation, tail, _ = splits["valid"][0]
    assert moved.score([(head, relation, tail)])[0]["probability"] < 1  # it is no training fact
    moved.save(tmp_path / "moved")
    assert dglwa.load(tmp_path / "moved").score(splits["test"]) == moved.score(splits["test"])


@pytest.mark.parametrize("weighting", ["none", "waext"])
def test_the_network_alone_is_a_model(weighting, tmp_path, cli):
    paths = {"queries": 4000, "layers": 4, "nodes": 150}
    splits, out = splits_of(chain_rows(0)), tmp_path / "run"
    run = dglwa.fit(splits, out, model="paths", weighting=weighting, paths=paths)
    test = run.metrics["test"]
    assert test["both"] == test["blend"]["both"] and test["both"]["mrr"] > 0.9
    head, relation, tail, _ = splits["test"][0]
    loaded = dglwa.load(out)
    assert loaded.predict(head, relation, include_known=True)[0]["tail"] == tail
    assert loaded.explain(head, relation, tail)["paths"]
    assert "no vectors" in cli("export", out, "--out", tmp_path / "vectors", status=2).err
    cli("report", out, "--out", tmp_path / "report.html")


def test_removing_an_explanation_lowers_the_score_more_than_removing_other_edges_nearby(run):
    predictor, (schema, train) = run.sources["paths"].predictor, (run.flat.schema, run.flat.train)
    labels = zip(*(column.to_pylist() for column in train.labelled(schema).values()), strict=True)
    row_of, rng, falls = {x: i for i, x in enumerate(labels)}, np.random.default_rng(0), []
    for i in range(15):
        triple = run.flat.test[i : i + 1]
        steps = predictor.paths_of(triple, 1)[0]["triples"]
        named = [row_of[step["head"], step["relation"], step["tail"]] for step in steps]
        ends = np.append(triple.head, triple.tail)
        nearby = np.flatnonzero(np.isin(train.head, ends) | np.isin(train.tail, ends))
        others = rng.choice(np.setdiff1d(nearby, named), len(named), replace=False)
        rest = (train[np.delete(np.arange(len(train)), rows)] for rows in (named, others))
        after = [predictor.on_graph(FlatGraph.whole(schema, x)).score_triples(triple) for x in rest]
        falls.append(predictor.score_triples(triple) - np.concatenate(after))
    of_named, of_others = np.transpose(falls)
    assert (of_named > of_others).mean() > 0.9 and of_named.mean() > of_others.mean() + 0.2


def random_split(with_inverses):
    rng, count = np.random.default_rng(0), 100
    pairs = np.column_stack(np.divmod(rng.choice(count**2, 700, replace=False), count))
    rows = [(f"e{h}", f"r{rng.integers(2)}", f"e{t}") for h, t in pairs if h != t]
    rows += [(t, f"inverse_{r}", h) for h, r, t in rows] * with_inverses
    return dglwa.transforms.SplitEdges(seed=0)(dglwa.read_graph(rows))


def trained_on(graph, **settings):
    torch.manual_seed(0)
    sampler = SubgraphSampler(graph, nodes=100, **settings)
    network = PathNetwork(len(graph.etypes), layers=2)
    losses = train_paths(
        network, SubgraphLoader(sampler, 1000), dglwa.nn.Unweighted(dglwa.nn.SoftmaxLoss())
    )
    return PathPredictor(network, sampler), np.mean(losses[-15:])


@pytest.mark.parametrize("with_inverses", [False, True])
def test_it_stays_at_chance_on_a_random_graph(with_inverses):
    graph = random_split(with_inverses)
    predictor, loss = trained_on(graph)
    chance = np.mean(1 / np.arange(1, 101))
    found = [LinkEvaluator(graph, split)(predictor) for split in ("valid", "test")]
    # Three standard errors, for 140 facts whose two ends rise and fall together.
    assert abs(np.mean([result.metrics["both"]["mrr"] for result in found]) - chance) < 0.03
    assert loss > np.log(100) - 0.25  # a leak would show here, since held-out facts do not have it


def test_without_hiding_the_inverse_copies_training_would_learn_them():
    assert trained_on(random_split(with_inverses=True), hide="edge")[1] < 1


def test_a_run_moved_to_a_graph_without_weights_is_saved_whole(run, tmp_path):
    rows = [row[:3] for row in chain_rows(1, "new")]
    moved = run.on_graph(splits_of(rows))
    moved.save(tmp_path)
    assert dglwa.load(tmp_path).score(rows[-5:]) == moved.score(rows[-5:])
