"""Weights on their own terms. Only documented names are used."""

import dglwa  # isort: skip
import dgl
import numpy as np
import pytest
import torch
from helpers import write_rows
from worlds import as_rows, grouped, quick_fit, random_pairs, split_of

HEAD, RELATION, TAIL = TRIPLES = grouped()
LEARNABLE = 0.2 + 0.6 * np.random.default_rng(0).random(400)[HEAD]


def predicted_and_true(rows, **settings):
    run = quick_fit(rows, epochs=5, estimate_weights=True, **settings)
    test = split_of(run, "test")
    predicted = [row["weight"] for row in run.score(list(test))]
    return np.array(predicted), np.array(list(test.values())), np.array([r for _, r, _ in test])


def weights_in_the_loss(source):
    received = []

    class Recording(dglwa.Loss):
        def forward(self, pos, neg, weight):
            received.append(weight)
            return (neg - pos[:, None]).mean(1)

    quick_fit(source, loss=Recording)
    return torch.cat(received).numpy()


def test_a_relation_with_no_weights_trains_at_an_ordinary_weight():
    pairs = random_pairs(500, 50, 50)
    g = dgl.heterograph({("a", "counted", "b"): pairs, ("b", "plain", "c"): pairs})
    g.edges["counted"].data["weight"] = torch.linspace(500, 1000, 500)
    received = weights_in_the_loss(g)
    assert received.min() >= 0.5 and received.max() == 1


@pytest.mark.parametrize("new_type", [False, True])
def test_the_edges_that_add_reverse_makes_weigh_what_their_originals_do(new_type):
    g = dgl.graph(random_pairs(500, 500, 500))
    g.edata["weight"] = torch.linspace(0.25, 0.5, 500)
    both = dgl.AddReverse(sym_new_etype=new_type)(g)
    found = dglwa.inspect(both)
    assert found["triples"] > 990 and (found["weight"]["min"], found["weight"]["max"]) == (
        0.25,
        0.5,
    )
    assert new_type or not both.edata["weight"][500:].any()  # the user's graph is as it was


@pytest.mark.parametrize("after", [dgl.ToSimple(), dgl.DropEdge(0.3)])
def test_they_still_do_after_a_transform_that_moves_or_drops_edges(after):
    torch.manual_seed(0)
    g = dgl.graph(random_pairs(500, 500, 500))
    g.edata["weight"] = torch.linspace(1, 5, 500)
    moved = after(dgl.AddReverse()(g))
    assert dglwa.inspect(moved)["triples"] >= moved.num_edges() - 4


def test_a_test_triple_that_reverses_its_relation_s_one_training_triple_keeps_its_split():
    splits = {"train": [("a", "r", "b")], "valid": [("a", "s", "c")], "test": [("b", "r", "a")]}
    g = dglwa.read_graph(splits)
    model = dglwa.nn.LinkModel(g, dglwa.nn.DistMult(2, 4))
    assert dglwa.evaluation.LinkEvaluator(g)(model).ranks.shape == (1, 2)


def test_in_an_undirected_file_a_link_outranks_a_non_link_of_the_same_pair():
    g = dglwa.read_graph(
        [("a", "r", "b", 0.5), ("b", "r", "a", 0), ("a", "r", "c", 0)], undirected=True
    )
    assert sorted(g.edata["weight"].tolist()) == [0, 0, 0.5, 0.5]


def test_loops_that_every_node_has_cost_the_model_nothing():
    g = dgl.to_bidirected(dgl.graph(grouped(2500, relations=1)[::2]))

    def mrr(graph):
        runs = (quick_fit(graph, dim=32, epochs=10, data={"seed": seed}) for seed in range(4))
        return np.mean([run.metrics["test"]["both"]["mrr"] for run in runs])

    plain, looped = mrr(g), mrr(dgl.add_self_loop(g))
    assert looped > 0.9 * plain > 0.2


def test_weights_within_0_to_1_stay_as_they_are_beside_one_wild_value():
    weight = np.where(np.arange(4000) % 2000 == 0, 999, LEARNABLE).astype(np.float32)
    received = weights_in_the_loss(as_rows(*TRIPLES, weight))
    assert set(received) - set(weight) == {1}


def test_one_relations_unit_does_not_affect_the_others():
    errors = []
    for unit in (1, 1000):
        rows = as_rows(*TRIPLES, LEARNABLE * np.where(RELATION == 0, unit, 1))
        predicted, true, relation = predicted_and_true(rows)
        errors.append(np.abs(predicted - true) / np.where(relation == "r0", unit, 1))
    assert max(error.mean() for error in errors) < 0.02  # a constant is off by 0.15


def test_counts_with_a_heavy_tail_are_predicted_better_than_by_their_median():
    rng = np.random.default_rng(0)
    counts = np.round(rng.integers(1, 11, 400)[HEAD] * (1 + rng.pareto(0.7, 4000)))
    predicted, true, _ = predicted_and_true(as_rows(*TRIPLES, counts))
    ours, median = (np.median(np.abs(np.log(x / true))) for x in (predicted, np.median(counts)))
    assert ours < median


def test_one_wild_held_out_count_barely_moves_a_figure():
    rows = as_rows(*TRIPLES, np.random.default_rng(0).integers(1, 101, 4000))
    runs = []
    for count in (50, 3000):
        for at in (3000, 3500):
            rows[at] = (*rows[at][:3], count)
        splits = {"train": rows[:3000], "valid": rows[3000:3500], "test": rows[3500:]}
        runs.append(quick_fit(splits, epochs=40, validate_every=1))
    assert len(runs[0].history) == len(runs[1].history)
    assert runs[1].metrics["test"]["both"] == pytest.approx(runs[0].metrics["test"]["both"], 0.02)


def test_weight_0_is_a_known_non_link(tmp_path):
    head, kind, tail = grouped(5000, relations=2)
    rows = as_rows(head, 0 * kind, tail, 1 - kind)
    false = [row[:3] for row in rows if row[3] == 0]
    unlisted = set(false[:200])
    quick_fit([row for row in rows if row[:3] not in unlisted], tmp_path, dim=32, epochs=20)
    run = dglwa.load(tmp_path)
    assert set(split_of(run, "test").values()) == {1}
    offered = {
        (row["head"], row["relation"], row["tail"])
        for table in run.predict_many([(f"e{i}", "r0", "?") for i in range(400)], top=20)
        for row in table.to_pylist()
    }
    assert not offered & set(false[200:]) and len(offered & unlisted) <= 16  # chance is 8
    with pytest.raises(dglwa.InputError, match="Every training weight is 0"):
        quick_fit([("a", "r", "b", 0)])


@pytest.mark.parametrize("shared", [False, True])
def test_non_links_serve_as_negatives(shared):
    head, kind, tail = grouped(5000, relations=2)
    rows = as_rows(head, 0 * kind, tail, 1 - kind)
    unlisted = [row[:3] for row in rows[:400] if row[3] == 0]
    others = [(h, r, t) for (h, r, _), (*_, t) in zip(unlisted, unlisted[::-1], strict=True)]
    run = quick_fit(rows[400:], epochs=10, shared=shared, negatives=4)
    false, unrelated = ([row["score"] for row in run.score(x)] for x in (unlisted, others))
    assert np.mean(false) < np.quantile(unrelated, 0.3)


def test_a_non_link_is_no_evidence_for_a_rule_and_stays_one():
    u, v = random_pairs(300, 50, 50)
    g = dgl.heterograph({("n", "p", "n"): (u, v), ("n", "q", "n"): (u, v)})
    assert "?a  q  ?b   => ?a  p  ?b" in dglwa.mine_rules(g).texts()
    g.edges["q"].data["weight"] = torch.zeros(300)
    assert not any("q" in text for text in dglwa.mine_rules(g).texts())
    assert not dglwa.RuleWeights()(g).edges["q"].data["weight"].any()


def test_exact_repeats_change_nothing():
    rows = as_rows(*TRIPLES, LEARNABLE)
    np.testing.assert_array_equal(predicted_and_true(rows)[0], predicted_and_true(5 * rows)[0])


@pytest.mark.parametrize("form", ["measured again", "reversed", "under an inverse"])
def test_restated_rows_do_not_mislead_the_weight_regressor(form):
    rng = np.random.default_rng(1)
    weight = LEARNABLE + rng.normal(0, 0.03, 4000)
    rows = as_rows(*TRIPLES, weight)
    if form == "measured again":
        rows += [r for _ in range(4) for r in as_rows(*TRIPLES, weight + rng.normal(0, 1e-3, 4000))]
    else:
        rows += as_rows(TAIL, RELATION + 3 * (form != "reversed"), HEAD, weight)
    predicted, true, _ = predicted_and_true(rows)
    assert np.abs(predicted - true).mean() < 0.06  # a constant is off by 0.15


def test_given_splits_keep_their_repeated_rows_through_read_graph():
    rows = as_rows(*TRIPLES, LEARNABLE)
    again = [(*row[:3], row[3] / 2) for row in rows[:2000]]
    splits = {"train": rows[:3000] + again, "valid": rows[2500:3500], "test": rows[3500:]}
    direct, through = (predicted_and_true(s) for s in (splits, dglwa.read_graph(splits)))
    merged = dglwa.read_graph(splits)
    del merged.repeated_rows
    assert not np.array_equal(through[0], predicted_and_true(merged)[0])
    assert np.mean(direct[0]) == pytest.approx(np.mean(through[0]), abs=0.01)


def test_a_positive_weight_stays_positive(tmp_path):
    weight = 10 ** np.random.default_rng(0).uniform(-100, -2, 4000)
    rows = as_rows(*TRIPLES, weight)
    path = write_rows(tmp_path / "p.tsv", [*rows, ("e0", "r0", "new", "1e-400")])
    read = torch.cat(list(dglwa.read_graph(path).edata["weight"].values()))
    assert read.min() > 0 and read.sort().values[1:].tolist() == sorted(weight)
    assert weights_in_the_loss(path).min() > 0
    quick_fit(path, tmp_path / "run", estimate_weights=True)
    run = dglwa.load(tmp_path / "run")
    train = split_of(run, "train")
    assert [row["weight"] for row in run.score(list(train))] == list(train.values())
    assert all(row["weight"] > 0 for row in run.predict(head="e0", relation="r0"))


def test_a_runs_config_repeats_it(tmp_path):
    rows = as_rows(*TRIPLES, LEARNABLE)
    run = dglwa.fit(rows, tmp_path, dim=10, epochs=2, data={"seed": 3})
    for config in (run.config, dglwa.load(tmp_path).config, tmp_path / "config.yaml"):
        assert dglwa.fit(rows, config=config).metrics == run.metrics


def test_node_types_without_features_keep_their_learned_vectors():
    users, _, films = grouped(2500, relations=1)
    genres = torch.arange(400), torch.arange(400) % 5
    g = dgl.heterograph(
        {("user", "rates", "film"): (users, films), ("film", "is", "genre"): genres}
    )
    mrr = []
    for features in ({}, {"feat": torch.eye(5)}):
        g.nodes["genre"].data.update(features)
        run = quick_fit(g, encoder="rgcn", dim=32, epochs=10)
        mrr.append(run.metrics["test"]["relations"]["rates"]["mrr"])
    assert mrr[1] > 0.8 * mrr[0] > 0.2
    torch.testing.assert_close(run.on_graph(run_graph(run, g)).embeddings(), run.embeddings())


def run_graph(run, g):
    split = run.graph
    split.nodes["genre"].data["feat"] = g.nodes["genre"].data["feat"]
    return split
