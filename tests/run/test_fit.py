"""What `fit` does with weights, seeds and settings."""

from cProfile import Profile
from dataclasses import replace
from pstats import Stats

import numpy as np
import plugin
import pytest
import torch
from helpers import QUICK, random_graph

import dglwa
from dglwa.nn.scorers.base import SCORERS

EAGER = QUICK | {"fused": False, "epochs": 2}


def with_weights(graph, **weights):
    return replace(
        graph,
        **{name: replace(graph.splits[name], weight=np.float32(w)) for name, w in weights.items()},
    )


@pytest.mark.parametrize("weighting", ["sample", "waext", "rw", "focuse"])
@pytest.mark.parametrize("model", sorted(SCORERS.classes))
def test_weights_change_the_model(model, weighting):
    graph = random_graph()
    settings = EAGER | {
        "model": model,
        "weighting": weighting,
        "weights": "given",
        "penalty": "none",
    }
    unit = with_weights(graph, train=np.ones(len(graph.train)))
    assert not torch.equal(
        dglwa.fit(graph, **settings).embeddings(), dglwa.fit(unit, **settings).embeddings()
    )


@pytest.mark.parametrize(
    "extra",
    [
        {"filtered": True},
        {"weighting": "rw", "rules": {"min_head_size": 5}},
        {"encoder": "compgcn"},
    ],
)
def test_held_out_triples_influence_nothing_in_training(extra):
    graph, other = random_graph(entities=15), random_graph(1, entities=15)
    changed = with_weights(
        replace(graph, valid=other.valid, test=other.test), test=np.full(30, 999)
    )
    first, second = (dglwa.fit(g, **EAGER, validate_every=9, **extra) for g in (graph, changed))
    assert torch.equal(first.embeddings(), second.embeddings())
    assert np.isfinite(second.metrics["test"]["both"]["wa_mr"])


@pytest.mark.parametrize("model", sorted(SCORERS.classes))
def test_every_scorer_learns_with_its_defaults(model, family):
    run = dglwa.fit(family, **QUICK, model=model, fused=False)
    assert run.metrics["test"]["relations"]["sibling"]["hits@10"] > 0.3  # chance is 0.06


def test_early_stopping_keeps_the_best_epoch(family):
    run = dglwa.fit(family, **QUICK, patience=2, validate_every=1, epochs=500)
    scores = [row["wa_mrr"] for row in run.history]
    assert len(scores) == np.argmax(scores) + 3 and run.metrics["valid"]["both"]["wa_mrr"] == max(
        scores
    )


def test_a_diverged_model_is_never_kept(tmp_path):
    with pytest.raises(dglwa.InputError, match="not finite"):
        dglwa.fit(
            random_graph(),
            tmp_path / "run",
            **EAGER,
            optimizer="sgd",
            learning_rate=1e30,
            checkpoint_seconds=0,
        )
    assert not list(tmp_path.glob("run/[mc]*.safetensors"))
    assert dglwa.fit(random_graph(), tmp_path / "run", **EAGER).metrics


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epochz": 1}, "Did you mean 'epochs'"),
        ({"data": {"mrege": "max"}}, "Did you mean 'data.merge'"),
        ({"model": "transee"}, "Did you mean 'transe'"),
        ({"weighting": "waex"}, "Did you mean 'waext'"),
        ({"loss": "margins"}, "Did you mean 'margin'"),
        ({"encoder": "rgnc"}, "Did you mean 'rgcn'"),
        ({"dim": 0}, "dim = 0"),
        ({"negatives": "many"}, "negatives"),
        ({"model_options": {"p": 1}}, "cannot take"),
        ({"device": "tpu"}, "Unknown device"),
        ({"base": 1}, "ignores the weights"),
        ({"weighting": "focuse", "beta": 1}, "ignores the weights"),
        ({"beta": 0.5}, "no effect"),
        ({"weighting": "none", "weights": "rules"}, "would be ignored"),
        ({"weighting": "waext", "activation": "linear", "negative_weight": 0}, "no gradient"),
        ({"loss": "softmax", "pairing": "all"}, "needs the margin loss"),
        ({"relation_constraint": "normal"}, "for TransH"),
        ({"encoder_rate": 0.5}, "need an encoder"),
        ({"nearby": 10**9}, "needs about"),
        ({"dim": 10**9}, "needs about"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, message):
    with pytest.raises(dglwa.InputError, match=message):
        dglwa.fit(random_graph(), **EAGER | settings)


def test_thousands_of_relations_take_no_loop_over_them():
    def calls(relations):
        graph, profile = random_graph(entities=300, relations=relations, count=30_000), Profile()
        run = profile.runcall(dglwa.fit, graph, **QUICK, epochs=1, batch_size=2048)
        assert len(run.metrics["test"]["relations"]) == len(set(graph.test.relation))
        return Stats(profile).total_calls

    _, few, many = map(calls, (10, 10, 5000))
    assert many < few + 5 * 5000


def test_counts_never_overflow_and_weight_zero_is_accepted():
    graph = with_weights(random_graph(), train=np.arange(240) * 1e6)
    run = dglwa.fit(graph, **EAGER)
    assert "divided by 2.39e+08" in run.record.notices[0]
    with pytest.raises(dglwa.InputError, match="out of range"):
        dglwa.fit(graph, **EAGER, data={"scaling": "none"})


def test_a_graph_too_small_to_split_still_predicts():
    run = dglwa.fit([("a", "r", "b", 1), ("c", "s", "d", 2)], dim=10, epochs=2)
    assert run.metrics == {} and [
        row["probability"] for row in run.predict(head="a", relation="r")
    ] == [None, None]


def test_components_of_ones_own_take_one_file(family, tmp_path):
    run = dglwa.fit(
        family,
        tmp_path,
        **QUICK,
        epochs=3,
        model=plugin.PairRE,
        loss=plugin.SquaredMargin,
        encoder="sage",
    )
    assert run.history[-1]["loss"] < run.history[0]["loss"]
    assert dglwa.load(tmp_path).evaluate()["test"] == run.metrics["test"]


@pytest.mark.parametrize("shared", [False, True])
def test_a_scorers_own_message_function_is_what_trains(shared, monkeypatch):
    monkeypatch.setattr(SCORERS, "classes", dict(SCORERS.classes))

    class Deaf(dglwa.nn.HolE):
        def message(self, edges):
            return {"score": 0 * super().message(edges)["score"]}

    run = dglwa.fit(
        random_graph(),
        **QUICK,
        model=Deaf,
        epochs=2,
        loss="margin",
        shared=shared,
        negatives=40,
        weighting="none",
    )
    assert [row["loss"] for row in run.history] == pytest.approx([1 - shared / 40] * 2)


@pytest.mark.parametrize("loss", ["logistic", "rectified"])
def test_ukge_fits_the_weights(loss, family):
    run = dglwa.fit(
        family,
        **QUICK,
        loss=loss,
        model="distmult",
        epochs=60,
        patience=0,
        validate_every=99,
        fused=False,
    )
    assert (
        run.evaluate("train", "weight")["train"]["weight"]["objective"]["mse"]
        < 0.5 * run.pipeline.context.scaled_rows.weight.var()
    )


def test_new_entities_start_beside_the_old_vectors(family, trained, run_folder, tmp_path):
    more = tmp_path / "more.tsv"
    more.write_text(
        "".join(f"new{i % 9}\tmeets\tp{i}\t500\n" for i in range(99)) + family.read_text()
    )
    run = dglwa.fit(more, warm_start=run_folder, **QUICK, epochs=1, learning_rate=1e-7, seed=5)
    moved = run.flat.schema.entity_ids(trained.flat.schema.entities)
    torch.testing.assert_close(
        run.embeddings()[moved], trained.model.embeddings(), atol=1e-4, rtol=0
    )
    held_out = zip(
        *(c.to_pylist() for c in run.flat.test.labelled(run.flat.schema).values()), strict=True
    )
    old = set(
        zip(
            *(c.to_pylist() for c in trained.flat.train.labelled(trained.flat.schema).values()),
            strict=True,
        )
    )
    assert len(run.flat.test) and not old & set(held_out)


@pytest.mark.parametrize(("name", "least"), [("nl27k", 0.80)])
def test_the_defaults_beat_the_paper(name, least, data_root):
    run = dglwa.fit(data_root / name, blend=False, calibrate=False, estimate_weights=False)
    assert run.metrics["test"]["both"]["mrr"] >= least
