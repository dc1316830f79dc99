"""The combiner and its probabilities, on graphs whose truth is known."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from helpers import labelled, write_rows
from worlds import grouped_rows

import dglwa
from dglwa.evaluation import LinkEvaluator
from dglwa.prediction.calibration import Calibrator, Lack
from dglwa.prediction.census import Census
from dglwa.prediction.combiner.folded_network import FOLDS
from dglwa.prediction.combiner.ranker import Ranker
from dglwa.prediction.pipeline import Pipeline

CHEAP = {"dim": 10, "sources": ["rules", "l3", "ease"], "estimate_weights": False}


def triple(row):
    return row["head"], row["relation"], row["tail"]


def answers(run, queries, **options):
    return pa.concat_tables(run.predict_many(queries, **options)).to_pylist()


def test_it_loses_to_no_source_and_its_figures_are_those_of_its_scores(trained):
    test = trained.metrics["test"]
    assert (
        test["blend"]["both"]["mrr"]
        > max(x["both"]["mrr"] for x in test["baselines"].values()) - 0.01
    )
    by_edges = LinkEvaluator(trained.graph)(lambda graph: trained.predictor(graph))
    assert by_edges.metrics["both"] == pytest.approx(test["blend"]["both"], rel=2e-3)


def test_it_learns_nothing_from_test_or_from_a_querys_own_anchor(trained):
    def fitted(**splits):
        context = replace(trained.pipeline.context, flat=replace(trained.flat, **splits))
        pipeline = Pipeline(context)
        sources = {
            name: type(trained.sources[name])(context) for name in ("embedding", "popularity")
        }
        pipeline.fit_combiner(sources, context.flat.valid)
        return pipeline.combiner

    whole, blind = fitted(), fitted(test=trained.flat.test[:0])
    assert whole.state()["ranker.last"].any()
    assert all(np.array_equal(x, blind.state()[name]) for name, x in whole.state().items())

    network, anchor, seen = whole.ranker.network, np.arange(40), []
    network.fit(
        anchor, lambda rows, run: seen.append(rows) or network.parameters["offset"], 5, 8, 0.1, 0
    )
    assert [set(rows % FOLDS) for rows in np.concatenate(seen, 1)] == [
        set(range(FOLDS)) - {own} for own in range(FOLDS)
    ]


def test_validation_is_judged_by_one_fold_and_users_get_the_mean_of_all(trained):
    combiner = trained.pipeline.combiner
    network = combiner.ranker.network
    inputs = np.random.default_rng(0).normal(size=(8, len(combiner.names))).astype("f")
    directed = np.zeros(8, "i")
    each = [network.predict(inputs, directed, np.full(8, own)) for own in range(FOLDS)]
    assert np.ptp(each, axis=0).min() > 0
    assert network.predict(inputs, directed) == pytest.approx(np.mean(each, 0), abs=1e-4)
    fair, served = (
        LinkEvaluator(trained.graph, "valid")(x).metrics["both"]["mrr"]
        for x in (combiner.cross_validated, combiner)
    )
    assert fair == pytest.approx(trained.metrics["valid"]["blend"]["both"]["mrr"], rel=1e-3)
    assert fair != served


def test_a_correction_that_harms_is_dropped_for_the_best_sources_order(family, monkeypatch):
    def harm(self, lessons):
        self.network.parameters["linear"][:, 0] = -50

    monkeypatch.setattr(Ranker, "fit", harm)
    test = dglwa.fit(family, **CHEAP, epochs=1, refit=False).metrics["test"]
    best = max(found["both"]["mrr"] for found in test["baselines"].values())
    assert test["blend"]["both"]["mrr"] > best - 0.02 > test["both"]["mrr"] + 0.1


def test_nothing_is_gained_or_kept_on_a_dense_random_graph(cli, tmp_path):
    drawn = np.random.default_rng(0).choice(60 * 10 * 60, 15_000, replace=False)
    rows = [
        (f"e{h}", f"r{r}", f"e{t}")
        for h, r, t in zip(*np.unravel_index(drawn, (60, 10, 60)), strict=True)
    ]
    data, out = write_rows(tmp_path / "random.tsv", rows), tmp_path / "run"
    said = cli("train", data, "--out", out, "--dim=10", "--epochs=2", "--set=paths.queries=400").out
    run = dglwa.load(out)
    chance = np.mean(1 / np.arange(1, 37))  # about 24 of the 60 answers are known
    assert run.metrics["test"]["blend"]["both"]["mrr"] == pytest.approx(chance, abs=0.015)
    assert not run.sources.keys() & {"l3", "ease", "resource_allocation", "similar_anchors"}
    assert "Do not trust this run" in said and said.splitlines()[1].startswith("predictions")


def test_the_missing_reverse_of_a_symmetric_pair_comes_first():
    rng = np.random.default_rng(0)
    pairs = [
        (a, b) for a in range(400) for b in range(a + 1, a // 20 * 20 + 20) if rng.random() < 0.4
    ]
    rng.shuffle(pairs)
    rows = [(f"e{a}", "s", f"e{b}") for a, b in pairs + [pair[::-1] for pair in pairs[100:]]]
    run = dglwa.fit(rows, **CHEAP, epochs=5)
    found = {
        triple(row) for row in answers(run, [(f"e{b}", "s", "?") for _, b in pairs[:100]], top=3)
    }
    assert np.mean([(f"e{b}", "s", f"e{a}") in found for a, b in pairs[:100]]) > 0.95


@pytest.fixture(scope="module")
def world():
    """As many facts are kept out of the file as the run holds out of it."""
    rows = grouped_rows(7200, 600, size=20)
    return dglwa.fit(rows[1200:], **CHEAP, epochs=10), set(rows[:1200])


@pytest.mark.parametrize("rules", [True, False])
def test_probabilities_come_true_for_facts_that_the_file_lacks(world, rules):
    run, lacking = world
    queries = [(f"e{i}", f"r{r}", "?") for i in range(600) for r in range(3)]
    firsts = answers(run, queries, top=1, rules=rules)
    best = [row for r in range(3) for row in run.predict(relation=f"r{r}", top=1000, rules=rules)]
    for rows in (firsts, sorted(best, key=lambda row: -row["score"])[:1000]):
        stated, true = sum(x["probability"] for x in rows), sum(triple(x) in lacking for x in rows)
        assert 1 / 1.5 < stated / true < 1.5


def test_a_user_can_say_that_more_is_missing(world):
    run, _ = world
    usual, same, more = (
        run.predict("e1", "r0", missing=x)[0]["probability"] for x in (None, 1200, 3600)
    )
    assert same == pytest.approx(usual) and more / (1 - more) == pytest.approx(
        3 * usual / (1 - usual), 0.01
    )
    assert run.score([next(iter(labelled(run.flat)))])[0]["probability"] == 1


def test_precision_is_that_of_a_search_of_the_whole_graph(world):
    run = world[0]
    count, schema, (train, valid, test) = 600, run.flat.schema, run.flat.splits.values()
    head, relation, tail = (x.ravel().astype("i") for x in np.indices((count, 3, count)))
    keys, scores = (
        schema.key(head, relation, tail),
        run.predictor.score_answers(head, relation, tail),
    )
    barred = [part.keys(schema) for part in (train, valid, train.reversed())]
    order = np.argsort(-scores)
    order = order[~np.isin(keys, np.concatenate(barred))[order] & (head != tail)[order]]
    for size in (100, 1000):
        share = np.isin(keys[order[:size]], test.keys(schema)).mean()
        assert run.metrics["test"]["blend"][f"precision@{size}"] == pytest.approx(
            share, abs=1.1 / size
        )


def test_a_sample_too_coarse_for_the_top_gives_no_precision_and_no_inflated_probability(world):
    pipeline, valid = world[0].pipeline, world[0].flat.valid
    fine = pipeline.population(pipeline.cross_validated, valid)
    # As in a graph 3,000 times the size, with no more held-out facts.
    coarse = replace(
        pipeline, _sample=pipeline.sample._replace(weight=3000 * pipeline.sample.weight)
    )
    coarse = coarse.population(pipeline.cross_validated, valid)
    assert list(fine.bests()) == [100, 1000] and not coarse.bests()
    highest = [
        Calibrator.fit(x, len(valid)).probability(x.score, Lack()).max() for x in (fine, coarse)
    ]
    assert highest[1] < highest[0] / 10


def in_two_stages(census):
    census.first(250)
    return census.further(1.0 + census.likely.anchor % 3, 250)


@pytest.mark.parametrize("draw", [lambda census: census.first(500), in_two_stages])
def test_a_sample_of_the_queries_stands_for_them_all(world, draw):
    context = world[0].pipeline.context
    samples = [draw(Census(replace(context, seed=seed))) for seed in range(20)]
    assert max(len(sample.anchor) for sample in samples) < 650
    assert np.mean([sample.weight.sum() for sample in samples]) == pytest.approx(3600, rel=0.03)
    known = [x.weight @ context.known.known(x.anchor, x.directed).sizes for x in samples]
    assert np.mean(known) == pytest.approx(2 * len(context.flat.train), rel=0.03)


def test_the_saved_run_answers_from_every_row_and_is_judged_without_them(tmp_path):
    rows = grouped_rows(2200, 500)
    settings = {"dim": 32, "epochs": 30, "patience": 0, "blend": False, "calibrate": False}
    dglwa.fit(rows[450:], tmp_path, **settings)
    served, judged = dglwa.load(tmp_path), dglwa.fit(rows[450:], **settings, refit=False)
    assert served.evaluate()["test"] == judged.metrics["test"]
    entities = set(served.flat.schema.entities.to_pylist())
    further = [row for row in rows[:450] if {row[0], row[2]} <= entities]

    def hits(run):
        found = {triple(row) for row in answers(run, [(h, r, "?") for h, r, _ in further])}
        return np.mean([row in found for row in further])

    assert hits(served) > 0.9 * hits(
        dglwa.fit(rows[450:], **settings, data={"valid": 0, "test": 0})
    )
    assert hits(served) > 1.2 * hits(judged)


def test_the_shares_of_an_explanation_add_up_to_its_lead(trained):
    row = trained.predict("p3", "sibling", top=1)[0]
    shares = trained.explain(*triple(row))["sources"]
    assert sum(x["share"] for x in shares) == pytest.approx(1) and len(shares) == len(
        trained.sources
    )
    for share in shares:
        own = trained.served.sources[share["source"]]
        tails = own.shortlists(
            *own.schema.entity_ids(["p3"])[:, None], own.schema.relation_ids(["sibling"])
        )
        assert (share["rank"] is None) != (
            row["tail"] in own.schema.entity_labels(tails.ids).to_pylist()
        )
    rivals = [x["score"] for x in trained.predict("p3", "sibling", top=90)]
    assert sum(x["effect"] for x in shares) == pytest.approx(
        row["score"] - np.mean(rivals), rel=0.35
    )


@pytest.mark.parametrize(
    "settings", [{"blend": False}, {"blend": False, "rerank": True, "sources": ["rules", "l3"]}]
)
def test_the_settings_of_the_blend_keep_their_sense(settings, family):
    run = dglwa.fit(family, dim=10, epochs=2, estimate_weights=False, **settings)
    test = run.metrics["test"]
    assert run.rules is None and "popularity" in test["baselines"]
    assert (test["blend"]["both"] == test["both"]) != settings.get("rerank", False)
