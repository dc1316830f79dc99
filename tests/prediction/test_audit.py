"""`audit`, on graphs with planted errors."""

import json

import dgl
import numpy as np
import pytest
from helpers import random_graph, write_rows
from worlds import as_rows, grouped, random_rows

import dglwa
from dglwa.data.load import load_flat
from dglwa.prediction.audit.facts import Facts
from dglwa.prediction.features.triangles import Triangles

ALONE = {"dim": 10, "epochs": 3, "blend": False, "calibrate": False, "refit": False}


def triple(row):
    return row["head"], row["relation"], row["tail"]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A weight is set by its head's group. Some tails are exchanged, and some weights are wild."""
    rng, (head, relation, tail) = np.random.default_rng(0), grouped(5000, 300)
    weight = 0.1 + head // 10 / 100 + rng.normal(0, 0.01, len(head))
    weight[100:110] = 0.95
    tail[:100] = (tail[:100] + 10 * rng.integers(1, 30, 100)) % 300
    rows = as_rows(head, relation, tail, weight) + [
        (f"lone{i}", "r0", f"e{i}", 0.9) for i in range(30)
    ]
    folder = tmp_path_factory.mktemp("audit")
    dglwa.fit(write_rows(folder / "facts.tsv", rows), folder / "run", **ALONE | {"dim": 32})
    return folder / "run", [row[:3] for row in rows]


def test_planted_facts_come_first_and_those_of_barely_known_entities_never(world, cli):
    out, facts = world
    found = json.loads(cli("audit", out, "--json", "--top", 10_000).out)
    assert sum(triple(row) in facts[:100] for row in found[:50]) >= 48
    assert {triple(row) for row in found} <= set(facts[:-30]) and len(found) > 4900
    assert np.all(np.diff([row["doubt"] for row in found]) <= 0)
    assert all("neighbour" in row["reason"] for row in found)


def test_wild_weights_come_first_with_what_was_expected(world, cli):
    out, facts = world
    found = dglwa.load(out).audit(10, by="weight")
    assert {triple(row) for row in found} == set(facts[100:110])
    for row in found:
        assert row["expected_weight"] == pytest.approx(
            0.1 + int(row["head"][1:]) // 10 / 100, abs=0.1
        )
        assert row["weight_high"] < row["weight"] == pytest.approx(0.95)
    text = cli("audit", out, "--top", 3).out
    assert "least supported" in text and "It weighs 0.95" in text
    assert "belongs to the run" in cli("audit", out, "--out", out / "run.json", status=2).err
    assert "top" in cli("audit", out, "--top", 0, status=2).err


def test_a_random_graph_has_nothing_to_find_and_no_weights_to_predict():
    run = dglwa.fit(random_rows(4000, 300, 2), **ALONE)
    assert run.audit(5) == run.audit(5) and len(run.audit(5)) == 5
    check = run._audit.doubts.check
    assert check["the audit"] < 1.4 * check["chance"]
    for call in (lambda: run.audit(by="weight"), lambda: run.predict("e1", "r0", by="weight")):
        with pytest.raises(dglwa.InputError, match="no weights to predict"):
            call()


def test_a_graph_too_small_to_judge_is_refused():
    with pytest.raises(dglwa.InputError, match="too small"):
        dglwa.fit(random_rows(40, 30), **ALONE).audit()


def test_decoys_are_new_of_the_right_types_and_as_symmetric_as_their_relation():
    rng = np.random.default_rng(0)
    u, v = rng.integers(60, size=(2, 300))
    edges = {("a", "near", "a"): (np.append(u, v), np.append(v, u)), ("a", "has", "b"): (u, v // 2)}
    flat = load_flat(dgl.heterograph(edges))
    schema, decoys = flat.schema, Facts.of(flat.schema, flat.train).decoys(200, rng)
    assert len(decoys) > 150 and not np.isin(decoys.keys(schema), flat.train.keys(schema)).any()
    _, directed, answer = decoys.queries(schema)
    assert np.array_equal(schema.types_of(answer), schema.answer_types[directed])
    near = decoys[decoys.relation == schema.relation_ids(["near"])[0]]
    assert set(near.keys(schema)) == set(near.reversed().keys(schema))


def test_triangles_are_those_of_dense_matrices():
    flat = random_graph(relations=1, count=400)
    rows, asked, degree = (
        flat.train,
        flat.test[flat.test.head != flat.test.tail],
        flat.train.degrees(flat.schema),
    )
    sums, counts = np.zeros((2, 40, 40))
    for matrix, values in ((sums, rows.weight), (counts, 1)):
        np.add.at(matrix, (rows.head, rows.tail), values)
        matrix += matrix.T.copy()
        np.fill_diagonal(matrix, 0)
    weight = sums / counts.clip(min=1)
    weaker = np.minimum(weight[asked.head], weight[asked.tail])
    shares, found = (weaker > 0) / degree, Triangles(rows, degree)(asked)
    np.testing.assert_array_equal(found["triangles count"], (weaker > 0).sum(1))
    np.testing.assert_allclose(found["triangles allocation"], shares.sum(1), 1e-5)
    np.testing.assert_allclose(found["triangles best"], weaker.max(1), 1e-5)
    np.testing.assert_allclose(
        found["triangles weaker"], (shares * weaker).sum(1) / shares.sum(1), 1e-5
    )
