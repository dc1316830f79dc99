"""A graph that grows; names, text and features; and the questions other than a missing end."""

import json
import sys
import types
import zlib

import numpy as np
import pandas as pd
import pytest
from helpers import labelled, write_rows
from worlds import grouped_rows, random_rows

import dglwa
from dglwa.prediction import sentences

CHEAP = {"dim": 32, "epochs": 15, "sources": ["l3"], "estimate_weights": False}


def first_answers(run, queries, top=1, **options):
    return [[x["tail"] for x in run.predict(*query, top=top, **options)] for query in queries]


@pytest.fixture(scope="module")
def grown():
    """A run without the entities e0, e10, ..., e390; half of their facts; and the other half."""
    rows = grouped_rows(6000)
    is_new = [row[0].endswith("0") or row[2].endswith("0") for row in rows]
    later = [row for row, new in zip(rows, is_new, strict=True) if new]
    earlier = [row for row, new in zip(rows, is_new, strict=True) if not new]
    return dglwa.fit(earlier, **CHEAP), earlier, later[::2], later[1::2]


@pytest.mark.parametrize("rules", [True, False])
def test_new_entities_are_answered_nearly_as_well_as_after_retraining(grown, rules):
    run, earlier, added, rest = grown
    asked = [row for row in rest if row[0].endswith("0")][:100]

    def hits(run):
        found = first_answers(run, [row[:2] for row in asked], top=10, rules=rules)
        return np.mean([row[2] in tails for row, tails in zip(asked, found, strict=True)])

    larger = run.adding(added)
    assert (
        hits(larger)
        > 0.9
        * hits(
            dglwa.fit(
                earlier + added,
                **CHEAP | {"blend": rules, "sources": ["l3"] if rules else dglwa.Config().sources},
            )
        )
        > 0.7
    )
    assert larger.predict(head=asked[0][0], tail=asked[0][2])[0]["relation"] == asked[0][1]
    old = larger.flat.schema.entity_ids(run.flat.schema.entities)
    np.testing.assert_array_equal(larger.embeddings()[old], run.embeddings())


def test_the_command_adds_facts_and_leaves_the_run_as_it_was(grown, tmp_path, cli):
    run, _, added, _ = grown
    run.save(tmp_path / "run")
    ask = "predict", tmp_path / "run", "--head", "e10", "--relation", "r0", "--json"
    found = json.loads(cli(*ask, "--add", write_rows(tmp_path / "new.tsv", added)).out)
    assert found == run.adding(added).predict("e10", "r0")
    assert not {(x["head"], x["relation"], x["tail"]) for x in found} & set(added)
    assert "Unknown entity 'e10'" in cli(*ask, status=2).err
    assert (
        "another input"
        in cli(*ask, "--add", tmp_path / "new.tsv", "--out", tmp_path / "new.tsv", status=2).err
    )


def test_a_split_by_entity_judges_entities_that_training_never_met(tmp_path):
    run = dglwa.fit(grouped_rows(6000), tmp_path, **CHEAP, data={"split": "entity"})
    test, train = run.flat.test, run.flat.train
    assert not (np.isin(test.head, train.head) & np.isin(test.tail, train.head)).any()
    found = run.metrics["test"]
    retrained = dglwa.fit(run.start.graph_with(), **CHEAP).metrics["test"]
    assert found["both"]["mrr"] > 0.9 * retrained["both"]["mrr"] > 0.3
    assert found["blend"]["both"]["mrr"] > found["both"]["mrr"]
    assert dglwa.load(tmp_path).evaluate()["test"]["blend"] == found["blend"]


class Encoder:
    """Stands in for a pretrained model: a vector for each word, summed."""

    calls = 0

    def __init__(self, name, device):
        if name != "words":
            raise OSError(f"{name} is not a model.\nMore about that.")

    def encode(self, texts, **_):
        Encoder.calls += 1
        words = [[zlib.crc32(word.encode()) for word in text.split()] for text in texts]
        sums = np.array(
            [sum(np.random.default_rng(w).normal(size=24) for w in own) for own in words]
        )
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)


@pytest.fixture
def encoder(monkeypatch, tmp_path):
    monkeypatch.setitem(
        sys.modules, "sentence_transformers", types.SimpleNamespace(SentenceTransformer=Encoder)
    )
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    sentences._encoder.cache_clear()


def test_text_finds_what_links_cannot_and_serves_an_entity_that_has_only_text(
    encoder, tmp_path, cli
):
    rows = grouped_rows(900, 400, relations=1)
    table = [
        ("id", "name", "text"),
        *((f"e{i}", f"thing{i}", f"kind{i // 10} " * 3) for i in range(400)),
    ]
    data, nodes = (
        write_rows(tmp_path / "facts.tsv", rows),
        write_rows(tmp_path / "things.tsv", table),
    )
    settings = {"dim": 10, "epochs": 1, "sources": ["text"], "data": {"nodes": nodes}}
    run = dglwa.fit(data, tmp_path / "run", text="words", **settings)
    test, calls = run.metrics["test"], Encoder.calls
    assert test["blend"]["both"]["mrr"] > 0.25 > 2 * test["both"]["mrr"]
    assert dglwa.fit(data, text="words", **settings).metrics == run.metrics
    assert dglwa.load(tmp_path / "run").predict(head="thing7")[0]["head_name"] == "thing7"
    assert Encoder.calls == calls  # the cache served the second run, and the run its own answers

    new = write_rows(tmp_path / "new.tsv", [table[0], ("x", "newcomer", "kind3 " * 3)])
    found = json.loads(
        cli(
            "predict", tmp_path / "run", "--nodes", new, "--head", "newcomer", "--top", 5, "--json"
        ).out
    )
    (group,) = {int(t[1:]) // 10 for h, _, t in rows if int(h[1:]) // 10 == 3}
    assert {int(x["tail"][1:]) // 10 for x in found} == {group}
    assert "'other' cannot be loaded" in cli("train", data, "--text", "other", status=2).err


def test_numeric_columns_are_a_source_on_any_scale():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(40, 8)).repeat(10, 0) * 10.0 ** np.arange(8)
    nodes = pd.DataFrame(columns, columns=list("abcdefgh")).assign(id=[f"e{i}" for i in range(400)])
    source = {"edges": grouped_rows(900, 400, relations=1), "nodes": nodes}
    test = dglwa.fit(source, dim=10, epochs=1, sources=["node_features"]).metrics["test"]
    assert test["blend"]["both"]["mrr"] > 0.25 > 2 * test["both"]["mrr"]


def test_the_relation_between_two_entities(grown, trained, cli, run_folder):
    found = grown[0].evaluate(task="relation")["test"]["relation"]
    assert found["mrr"] > 0.95 and found["baselines"]["popularity"]["mrr"] < 0.7
    rows = json.loads(cli("predict", run_folder, "--head", "p3", "--tail", "town5", "--json").out)
    assert rows[0]["relation"] == "lives_in" and sum(x["chance"] for x in rows) == pytest.approx(1)
    assert "lives_in" not in [x["relation"] for x in trained.predict(head="p3", tail="town0")]


def test_the_most_similar_entities_are_those_of_the_highest_cosine(grown, tmp_path, cli):
    run = grown[0]
    vectors, labels = run.embeddings().numpy(), run.flat.schema.entities.to_pylist()
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    expected = [labels[i] for i in np.argsort(-units @ units[labels.index("e11")])[1:6]]
    assert [x["entity"] for x in run.similar("e11", 5)] == expected
    assert {int(label[1:]) // 10 for label in expected} == {1}
    run.save(tmp_path / "run")
    assert cli("similar", tmp_path / "run", "e11").out.splitlines()[1].startswith(expected[0])


def test_unlinked_answers_join_pairs_that_have_no_link_at_all(trained):
    linked = {frozenset((h, t)) for h, _, t in labelled(trained.flat)}
    usual, unlinked = (
        trained.predict(relation="likes", top=10**5, unlinked=x) for x in (False, True)
    )
    assert (
        unlinked == [x for x in usual if frozenset((x["head"], x["tail"])) not in linked] != usual
    )


def test_a_users_own_test_triples_are_ranked_as_the_runs_are(trained, caplog):
    test = pd.DataFrame(
        {k: x.to_pylist() for k, x in trained.flat.test.labelled(trained.flat.schema).items()}
    )
    test["weight"] = trained.flat.test.weight
    own = trained.metrics["test"]
    assert trained.evaluate(triples=test)["test"]["blend"]["both"] == own["blend"]["both"]
    some = trained.evaluate(triples=test[test.relation == "sibling"])["test"]
    assert some["both"]["mrr"] == pytest.approx(own["relations"]["sibling"]["mrr"])
    assert "trained on" not in caplog.text
    trained.evaluate(
        triples=[("p0", "lives_in", f"town{i}") for i in range(2)] + [("p1", "lives_in", "town0")]
    )
    assert "trained on" in caplog.text


def test_a_split_by_entity_does_not_teach_that_answers_are_newcomers():
    run = dglwa.fit(random_rows(6000, 300), **CHEAP | {"epochs": 3}, data={"split": "entity"})
    chance = np.mean(1 / np.arange(1, 281))  # about 20 of the 300 answers are known
    assert run.metrics["test"]["blend"]["both"]["mrr"] < 1.3 * chance
