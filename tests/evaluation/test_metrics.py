"""Metrics against worked examples, brute force and scikit-learn."""

import math

import numpy as np
import pytest
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingRegressor

from dglwa.errors import InputError
from dglwa.evaluation.classification import by_relation, classify
from dglwa.evaluation.metrics import ndcg, rank_metrics, weight_metrics
from dglwa.prediction.calibration import Calibrator, Lack
from dglwa.prediction.forest import Forest
from dglwa.prediction.population import Population

SEEDS = range(10)


def test_a_worked_example():
    # c = 2, so x = 2 * rank / g = 2, 2 and 8.
    found = rank_metrics(np.array([1.0, 2, 12]), np.array([0.5, 0.25, 0.25]), np.array([1.0, 2, 3]))
    plain = {
        "mr": 5,
        "mrr": 19 / 36,
        "hits@1": 1 / 3,
        "hits@3": 2 / 3,
        "hits@5": 2 / 3,
        "hits@10": 2 / 3,
    }
    aware = {
        "wa_mr": 4,
        "wa_mrr": 3 / 8,
        "wa_hits@1": 0,
        "wa_hits@3": 2 / 3,
        "wa_hits@5": 2 / 3,
        "wa_hits@10": 1,
    }
    assert found == pytest.approx(plain | aware | {"wmr": 4, "wmrr": 31 / 48})


@pytest.mark.parametrize("seed", SEEDS)
def test_equal_weights_give_exactly_the_plain_metrics(seed):
    rng = np.random.default_rng(seed)
    ranks = rng.integers(2, 25, rng.integers(1, 999)) / 2
    weights = np.full(len(ranks), rng.random())
    found = rank_metrics(ranks, weights, np.exp(weights))
    assert all(found[name] == found[name[3:]] for name in found if name.startswith("wa_"))


def test_weight_zero_fails_only_where_it_would_divide():
    assert rank_metrics(np.ones(2), np.zeros(2), np.ones(2))["wmrr"] is None
    with pytest.raises(InputError, match="divides by g"):
        rank_metrics(np.ones(2), np.array([0.0, 1]), np.array([0.0, 1]))


@pytest.mark.parametrize("seed", SEEDS)
def test_ndcg_matches_scikit_learn_and_ties_stay_below_one(seed):
    rng = np.random.default_rng(seed)
    scores, gains = rng.random((4, 30)), rng.random((4, 30)) * (np.arange(30) < 5)
    ranks, (query, answer) = 1 + (-scores).argsort(1).argsort(1), gains.nonzero()
    assert ndcg(query, ranks[query, answer], gains[query, answer]).mean() == pytest.approx(
        metrics.ndcg_score(gains, scores)
    )
    assert ndcg(query, np.full(20, 3.0), gains[query, answer]).max() < 1


@pytest.mark.parametrize("seed", SEEDS)
def test_classification_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth, relation = np.arange(300) < 60, rng.integers(2, size=300)
    scores = (rng.normal(size=300) + truth + relation).round(1).astype(np.float32)
    g = rng.uniform(1, 3, 60)
    parts = by_relation(scores[truth], g, relation[truth], scores[~truth], relation[~truth])
    found, counts = classify(parts, parts, ["a", "b"], False), np.append(g / g.mean(), np.ones(240))
    called = scores >= found["threshold"]
    best_f1, best_wa_f1 = (
        max(
            2 * p * r / (p + r)
            for p, r in zip(
                *metrics.precision_recall_curve(truth, scores, sample_weight=w)[:2], strict=True
            )
            if p + r
        )
        for w in (None, counts)
    )
    expected = {
        "f1": best_f1,
        "wa_f1": best_wa_f1,
        "accuracy": metrics.accuracy_score(truth, called),
        "precision": metrics.precision_score(truth, called),
        "recall": metrics.recall_score(truth, called),
        "auroc": metrics.roc_auc_score(truth, scores),
        "auprc": metrics.average_precision_score(truth, scores),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found["relations"]["b"]["f1"] == pytest.approx(
        metrics.f1_score(truth[relation == 1], called[relation == 1])
    )
    own = classify(parts, parts, ["a", "b"], True)["relations"]
    assert all(own[name]["f1"] >= found["relations"][name]["f1"] for name in "ab")
    assert own["a"]["threshold"] != own["b"]["threshold"]


def test_weight_metrics_do_not_call_the_threshold_itself_strong():
    found = weight_metrics(np.array([0.9, 0.9, 0.1]), np.array([0.85, 1.0, 0.9], np.float32), 0.85)
    assert found == pytest.approx(
        {"mse": (0.05**2 + 0.1**2 + 0.8**2) / 3, "mae": 0.95 / 3, "strong_f1": 0.5}
    )


@pytest.mark.parametrize("share", [0.01, 0.5])
def test_calibration_recovers_the_odds_of_two_gaussians(share):
    rng = np.random.default_rng(0)
    true, false = rng.normal(2, 1, 200_000), rng.normal(0, 1, 2_000_000)
    score, none = np.append(true, false[:200_000]), np.zeros(400_000, bool)
    is_true = np.arange(400_000) < 200_000
    population = Population(
        score, is_true, np.where(is_true, 1, 10.0), none, np.arange(400_000), none
    )
    calibrator, scores = Calibrator.fit(population, len(true)), np.linspace(-0.5, 3, 8)
    exact = 1 / (1 + np.exp(2 - 2 * scores - math.log(share / (1 - share))))
    all_known = Lack(1, beside_validation=False)
    np.testing.assert_allclose(calibrator.probability(scores, all_known, share), exact, atol=0.03)
    assert calibrator.reliability(population, all_known, share)["error"] < 0.01
    too_sure = Calibrator(np.array([[0], [math.log(9)]]), 1, share)
    assert too_sure.reliability(population, all_known, share)["error"] == pytest.approx(0.9 - share)


def test_exported_trees_predict_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    features = rng.integers(9, size=(999, 5)).astype(np.float32)
    trees = HistGradientBoostingRegressor(max_iter=20).fit(
        features, features[:, 0] * features[:, 3] + rng.random(999)
    )
    forest = Forest.from_state(Forest.from_sklearn(trees, list("abcde")).state())
    by_name = {"new": features[:, 1]} | dict(reversed(list(zip("abcde", features.T, strict=True))))
    np.testing.assert_allclose(forest.predict(by_name), trees.predict(features))
