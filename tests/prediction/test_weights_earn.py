"""What weights add to the answers, their intervals, and the order by weight."""

import numpy as np
import pytest
from worlds import as_rows, grouped

import dglwa
from dglwa.prediction.intervals import Intervals
from dglwa.reporting.headlines import weights_verdict


def communities(shuffled):
    """Heavy links stay within a group of ten. There are more light ones, which lead anywhere."""
    rng = np.random.default_rng(0)
    a = rng.integers(400, size=4000)
    b = np.append(a[:1500] // 10 * 10 + rng.integers(10, size=1500), rng.integers(400, size=2500))
    weight = np.append(rng.uniform(0.7, 1, 1500), rng.uniform(0.05, 0.3, 2500))
    weight = rng.permutation(weight) if shuffled else weight
    pairs = {(min(x), max(x)): w for *x, w in zip(a, b, weight, strict=True) if x[0] != x[1]}
    return [
        (f"e{x}", "near", f"e{y}", w) for (u, v), w in pairs.items() for x, y in ((u, v), (v, u))
    ]


@pytest.fixture(scope="module")
def runs():
    settings = {
        "dim": 10,
        "epochs": 1,
        "estimate_weights": False,
        "calibrate": False,
        "refit": False,
    }
    return [dglwa.fit(communities(x), sources=["resource_allocation"], **settings) for x in (0, 1)]


def test_telling_weights_are_used_and_the_run_says_what_they_were_worth(runs):
    real = runs[0].metrics["valid"]
    worth = real["worth_of_weights"]
    assert worth["sharpness"]["resource_allocation"] > 0 and worth["with"] > 1.2 * worth["without"]
    assert worth["with"] == pytest.approx(real["blend"]["both"]["wa_mrr"])
    assert "improve the answers" in weights_verdict(real)
    assert (
        runs[0].metrics["test"]["blend"]["both"]["mrr"]
        > 1.2 * runs[1].metrics["test"]["blend"]["both"]["mrr"]
    )


def test_shuffled_weights_are_left_out_and_worth_nothing(runs):
    valid = runs[1].metrics["valid"]
    assert valid["worth_of_weights"]["sharpness"] == {"resource_allocation": 0}
    assert "no clear difference" in weights_verdict(valid)


def test_the_path_network_learns_to_follow_heavy_links():
    settings = {"model": "paths", "estimate_weights": False, "calibrate": False, "refit": False}
    settings["paths"] = {"queries": 3000, "layers": 2, "nodes": 400, "edges": 10_000}
    rows = communities(shuffled=False)
    real, none = (dglwa.fit(x, **settings).metrics["test"] for x in (rows, [r[:3] for r in rows]))
    assert real["both"]["mrr"] > 1.2 * none["both"]["mrr"]


def test_rule_supported_weights_reach_the_sources(family):
    settings = {"dim": 10, "epochs": 1, "estimate_weights": False, "calibrate": False}
    run = dglwa.fit(
        family, weights="rules", sources=["rules", "paths"], paths={"queries": 2000}, **settings
    )
    sampler = run.sources["paths"].predictor.sampler
    np.testing.assert_array_equal(sampler.train.weight, run.start.rule_weight)
    assert run.predict("p1", "sibling") and "worth_of_weights" in run.metrics["valid"]


@pytest.mark.parametrize("seed", range(3))
def test_intervals_cover_nine_in_ten_in_every_band_under_skewed_noise(seed):
    rng = np.random.default_rng(seed)
    predicted, spread = rng.random(60_000), rng.uniform(0.1, 1, 60_000)
    true = predicted + spread * predicted * (rng.exponential(size=60_000) - 1)
    bounds = np.array([[-9], [9]]).repeat(12_000, 1)
    fitted = Intervals.fit(predicted[:12_000], spread[:12_000], true[:12_000], bounds)
    low, high = Intervals.from_state(fitted.state()).around(predicted, spread)[:, 12_000:]
    holds, band = (
        (low <= true[12_000:]) & (true[12_000:] <= high),
        (predicted[12_000:] * 4).astype(int),
    )
    assert np.bincount(band, holds) / np.bincount(band) == pytest.approx([0.9] * 4, abs=0.02)
    # The exponential's narrowest such interval is 2.3 wide, and its central one 2.94.
    assert ((high - low) / (spread * predicted)[12_000:])[band > 0].mean() < 2.6


@pytest.fixture(scope="module")
def run():
    """A weight is set by its tail. Those of r0 are far less sure than the others."""
    rng, (head, relation, tail) = np.random.default_rng(0), grouped(9000, 600)
    noise = rng.uniform(-1, 1, len(head)) * np.where(relation == 0, 0.15, 0.02)
    rows = as_rows(head, relation, tail, 100 * (0.2 + tail % 10 / 15 + noise))
    return dglwa.fit(rows, dim=32, epochs=10, blend=False, refit=False)


def test_predictions_have_intervals_that_are_wider_where_weights_are_less_sure(run):
    assert run.metrics["test"]["weight"]["coverage"] == pytest.approx(0.9, abs=0.03)
    test = run.flat.test
    rows = run.score(
        list(zip(*(x.to_pylist() for x in test.labelled(run.flat.schema).values()), strict=True))
    )
    low, weight, high = (
        np.array([row[k] for row in rows]) for k in ("weight_low", "weight", "weight_high")
    )
    assert (low <= weight).all() and (weight <= high).all()
    assert ((low <= test.weight) & (test.weight <= high)).mean() == pytest.approx(0.9, abs=0.03)
    is_unsure = test.relation == run.flat.schema.relation_ids(["r0"])[0]
    assert (high - low)[is_unsure].mean() > 3 * (high - low)[~is_unsure].mean()


@pytest.mark.parametrize("head", ["e1", "e77", None])
def test_by_weight_is_the_best_of_all_by_probability_times_weight(run, head):
    def merits(rows):
        return [row["probability"] * row["weight"] for row in rows]

    found, usual = (
        run.predict(head, "r1", top=n, by=by) for n, by in ((5, "weight"), (3000, "probability"))
    )
    assert merits(found) == pytest.approx(sorted(merits(usual), reverse=True)[:5], rel=1e-5)
    assert merits(found) != merits(usual[:5])
