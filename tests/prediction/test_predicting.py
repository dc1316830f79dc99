"""Predictions, explanations and the other tasks of a trained run."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from helpers import QUICK, as_tuples, family_rows, labelled, random_graph, write_rows
from sklearn.metrics import ndcg_score, roc_auc_score

import dglwa
from dglwa.data.options import DataOptions
from dglwa.data.queries import read_triples
from dglwa.graph.restatements import Restatements
from dglwa.prediction import answers as predict
from dglwa.prediction.features import triple as triple_features
from dglwa.prediction.features.weights import FOLDS, WeightStatistics
from dglwa.sampling.negative_graph import corrupted


def triple(row):
    return row["head"], row["relation"], row["tail"]


@pytest.mark.parametrize("rules", [False, True])
def test_the_top_answers_are_the_best_scored_new_triples(rules, trained):
    known, entities = labelled(trained.flat), trained.flat.schema.entities.to_pylist()
    scored = trained.score([("p3", "sibling", e) for e in entities if e != "p3"], rules=rules)
    expected = sorted(
        (row for row in scored if triple(row) not in known), key=lambda row: -row["score"]
    )[:5]
    got = trained.predict(head="p3", relation="sibling", top=5, rules=rules)
    assert [pytest.approx(row, abs=1e-4) for row in expected] == got
    assert [row["probability"] for row in got] == sorted(
        (row["probability"] for row in got), reverse=True
    )
    assert (
        triple(trained.predict(head="p3", relation="sibling", include_known=True, rules=rules)[0])
        in known
    )


def test_a_whole_relation_and_a_file_of_queries_agree_with_single_queries(trained, monkeypatch):
    monkeypatch.setattr(predict, "_ROWS_AT_ONCE", 90)
    entities = trained.flat.schema.entities.to_pylist()
    rows = pa.concat_tables(
        trained.predict_many(
            [(e, "lives_in", "?") for e in entities] + [("", "likes", "p7")], top=4
        )
    ).to_pylist()
    assert [row["query"] for row in rows] == list(np.arange(1, len(entities) + 2).repeat(4))
    assert list(map(triple, rows[-4:])) == list(
        map(triple, trained.predict(tail="p7", relation="likes", top=4))
    )
    best = sorted(rows[:-4], key=lambda row: -row["score"])[:4]
    assert list(map(triple, trained.predict(relation="lives_in", top=4))) == list(map(triple, best))


def test_pairs_listed_once_are_undirected_and_new_ones_come_once(tmp_path):
    rows = [(h, t, w) for h, r, t, w in family_rows() if r == "sibling" and h < t]
    path = write_rows(tmp_path / "links.tsv", [("#node1", "node2", "combined_score"), *rows])
    run = dglwa.fit(path, **QUICK | {"blend": True}, sources=["rules"], epochs=3)
    for part in run.flat.splits.values():
        assert set(as_tuples(part)) == set(as_tuples(part.reversed()))
    new = [frozenset(triple(row)) for row in run.predict(top=200)]
    assert len(set(new)) == 200 and not set(new) & {
        frozenset((h, "linked_to", t)) for h, t, _ in rows
    }
    held_out = pa.table(run.flat.test.labelled(run.flat.schema)).to_pylist()
    assert max(len(run.explain(**row)["rules"]) for row in held_out) == 1  # of four ways round
    directed = dglwa.fit(path, **QUICK, epochs=1, data={"undirected": False})
    assert len(directed.flat.everything()) == dglwa.inspect(path)["triples"] == len(rows)


def test_candidates_shares_and_the_users_scale(trained):
    rows = trained.predict(head="p3", relation="lives_in", candidates=["town4", "town0", "town5"])
    assert {row["tail"] for row in rows} == {"town4", "town5"}  # town0 is known
    assert all(row["weight"] == pytest.approx(900, abs=40) for row in rows)
    rare, even = (
        trained.score([("p3", "likes", "p77")], share=share)[0]["probability"]
        for share in (0.01, 0.5)
    )
    assert even / (1 - even) == pytest.approx(99 * rare / (1 - rare), rel=1e-3)


def test_an_unknown_label_is_named_with_its_row_and_near_matches(trained):
    with pytest.raises(
        dglwa.InputError, match=r"Row 2: Unknown entity 'twon3'. Did you mean 'town3'"
    ):
        trained.score(
            [("p1", "lives_in", "town1"), ("p1", "lives_in", "twon3"), ("p2", "lives_in", "town1")]
        )
    with pytest.raises(dglwa.InputError, match="Did you mean 'sibling'"):
        trained.predict(head="p1", relation="siblings")
    assert len(trained.score([("p1", "likes", "p2")] * 3)) == 3


def test_an_explanation_cites_only_the_users_other_facts(trained):
    train, test = labelled(trained.flat), pa.table(trained.flat.test.labelled(trained.flat.schema))
    head, relation, tail = next(triple(x) for x in test.to_pylist() if x["relation"] == "sibling")
    del train[head, relation, tail]
    found = trained.explain(head, relation, tail)
    cited = [atom for rule in found["rules"] for atoms in rule["because"] for atom in atoms]
    assert cited and all(train[triple(atom)] == atom["weight"] for atom in cited)
    assert (
        found["known_in"] in (["valid"], ["test"])
        and trained.explain("town1", "likes", "town2")["rules"] == []
    )


def test_too_much_mining_costs_a_run_only_its_rules(family):
    run = dglwa.fit(
        family, **QUICK | {"blend": True}, sources=["rules"], epochs=1, rules={"max_steps": 1}
    )
    assert (
        run.rules is None
        and "rules.max_steps" in run.record.notices[-1]
        and run.predict(head="p1", relation="likes")
    )


def test_corrupted_triples_are_false_seeded_and_one_step_from_a_true_one():
    graph = random_graph(entities=12)
    false = as_tuples(corrupted(graph.schema, graph.test, graph.everything(), 100, seed=1))
    assert len(false) == 200 * len(graph.test) and not set(false) & set(
        as_tuples(graph.everything())
    )
    assert [t[:2] for t in false[:3000:100]] == [t[:2] for t in as_tuples(graph.test)]
    assert [t[1:] for t in false[3000::100]] == [t[1:] for t in as_tuples(graph.test)]
    assert false == as_tuples(corrupted(graph.schema, graph.test, graph.everything(), 100, seed=1))


def test_classification_takes_the_users_own_negatives(family):
    run = dglwa.fit(family, **QUICK, epochs=3, reciprocal=False)
    true = pa.table(run.flat.test.labelled(run.flat.schema))
    false = [(f"p{i}", "sibling", f"p{i + 50}") for i in range(40)]
    found = run.evaluate(task="tc", negatives=false, valid_negatives=false[:20])["test"]["tc"]
    scores = [row["score"] for row in run.score(true) + run.score(false)]
    assert found["negatives"] == 40 and found["auroc"] == pytest.approx(
        roc_auc_score(np.arange(len(scores)) < len(true), scores)
    )


def test_ndcg_ranks_every_known_tail(trained):
    weights, entities = labelled(trained.flat), trained.flat.schema.entities.to_pylist()
    queries = {
        (entities[h], trained.flat.schema.relations[r]) for h, r, _ in as_tuples(trained.flat.test)
    }
    top = {"lives_in": 900, "likes": 199, "sibling": 880}
    triples = [(*query, e) for query in queries for e in entities]
    asked = read_triples(trained.flat.schema, triples, DataOptions())
    scores = trained.model.score_answers(*asked.columns[:3]).reshape(len(queries), -1)
    gains = np.reshape([weights.get(t, 0) / top[t[1]] for t in triples], scores.shape)
    found = trained.evaluate(task="ndcg")["test"]["ndcg"]
    assert [found["linear"], found["exponential"]] == pytest.approx(
        [ndcg_score(g, scores) for g in (gains, 2**gains - 1)], abs=1e-4
    )


def test_training_features_never_see_their_own_fold():
    graph = random_graph(entities=12)
    train, folds = graph.train, np.random.default_rng(0).integers(FOLDS, size=240, dtype=np.int8)
    vectors = np.random.default_rng(0).normal(0, 0.15, (12, 32)).astype(np.float32)
    restatements = Restatements.find(graph.schema, train)
    features = WeightStatistics(restatements, train, vectors).features(train, (folds, folds))

    def assert_same_without(left_out, rows, of_triangles):
        others = WeightStatistics(restatements, train[~left_out], vectors).features(train[rows])
        for name, column in features.items():
            if name.startswith("triangles") == of_triangles:
                np.testing.assert_allclose(column[rows], others[name], atol=1e-3)

    for fold in range(3):
        assert_same_without(folds == fold, folds == fold, of_triangles=False)
    # Triangles need no folds, since no row between the two ends has a part in them.
    pair = np.minimum(train.head, train.tail) * 12 + np.maximum(train.head, train.tail)
    for key in pair[train.head != train.tail][:5]:
        assert_same_without(pair == key, pair == key, of_triangles=True)


def test_the_regressor_sees_repeated_rows_of_training_triples_only(tmp_path):
    rows = [(f"e{i % 9}", "r", f"e{i % 11}", i) for i in range(198)]
    dglwa.fit(rows, tmp_path, **QUICK, epochs=1)
    flat = dglwa.load(tmp_path).flat
    assert sorted(as_tuples(flat.training_rows())) == sorted(2 * as_tuples(flat.train))


def test_a_relation_whose_weights_are_all_alike_is_given_that_weight():
    rows = [(h, r, t, 1 if r == "sibling" else w) for h, r, t, w in family_rows()]
    run = dglwa.fit(rows, **QUICK | {"estimate_weights": True}, epochs=1)
    alike, others = (run.predict(relation=r, top=50) for r in ("sibling", "likes"))
    assert [row["weight"] for row in alike] == pytest.approx([1] * 50)
    assert len({row["weight"] for row in others}) > 1


def test_the_regressor_learns_weights_and_a_large_graph_takes_the_same_path(trained, monkeypatch):
    test = trained.flat.test
    assert trained.metrics["test"]["weight"]["file_scale"]["mse"] < 0.05 * test.weight.var()
    assert (
        trained.evaluate(task="weight", with_false=True)["test"]["weight"]["mse"]
        < 0.5 * np.mean((test.weight / 900) ** 2) / 2
    )
    whole = trained.pipeline.regressor.estimate(test[:3])
    monkeypatch.setattr(triple_features, "_SMALL_GRAPH", len(trained.flat.train) - 1)
    np.testing.assert_allclose(trained.pipeline.regressor.estimate(test[:3]), whole)


def test_warm_queries_answer_as_cold_ones_and_see_a_changed_model(run_folder):
    def asked(run, head):
        return run.predict(head, "likes", rules=False, weights=False)

    warm = dglwa.load(run_folder)
    for head in ("p0", "p99", "p5", "p149", "p10", "p1", "town9"):
        assert asked(warm, head) == asked(dglwa.load(run_folder), head)
    for label in ("p", "p1000", "zzz", "Zürich"):
        with pytest.raises(dglwa.InputError, match="Unknown entity"):
            asked(warm, label)
    before = asked(warm, "p1")[0]["score"]
    with torch.no_grad():
        warm.served_model.entities.mul_(2)
    assert asked(warm, "p1")[0]["score"] == pytest.approx(4 * before)
