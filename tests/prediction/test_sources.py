"""Each neighbourhood source against its formula in dense matrices."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import rankdata

import dglwa
from dglwa._kernels.predict.shortlists import best_first
from dglwa._kernels.search import Lists
from dglwa.evaluation.link_evaluator import link_task
from dglwa.evaluation.options import EvaluationOptions
from dglwa.graph.schema import Schema
from dglwa.graph.triples import FlatGraph, Triples
from dglwa.prediction.context import Context
from dglwa.prediction.pipeline import SOURCES
from dglwa.prediction.sources import ease, walks
from dglwa.rules.options import RuleOptions
from dglwa.rules.rule_base import RuleBase
from dglwa.transforms.scaling import Scaling

N = 50


def context_of(matrices):
    relation, head, tail = np.nonzero(matrices)
    train = Triples.of(head, relation, tail, matrices[relation, head, tail])
    schema = Schema.untyped(pa.array([f"e{i}" for i in range(N)]), list("ab")[: len(matrices)])
    rule_base = RuleBase(schema, train, RuleOptions())
    return Context(
        FlatGraph.whole(schema, train), Scaling.fit(train, len(matrices)), None, rule_base
    )


def random_matrices(relations, symmetric, seed=0):
    rng = np.random.default_rng(seed)
    x = (
        (rng.random((relations, N, N)) < 0.15)
        * rng.uniform(0.2, 1, (relations, N, N))
        * (1 - np.eye(N))
    )
    return np.triu(x) + np.triu(x).swapaxes(1, 2) if symmetric else x


def assert_scores(source, directed, expected, known, **tolerance):
    lists = source.shortlists(np.arange(N, dtype=np.int32), np.full(N, directed, np.int32))
    found, (owner, at) = np.zeros((N, N)), lists.expand()
    found[owner, lists.ids[at]] = lists.values[at]
    assert (np.diff(lists.values[at])[np.diff(owner) == 0] <= 0).all()
    expected = expected.clip(min=0) * (known == 0) * (1 - np.eye(N))
    assert expected.any()
    np.testing.assert_allclose(found, expected, **{"atol": 1e-5, "rtol": 1e-4} | tolerance)


def links(matrix, sharpness):
    ranks = np.zeros_like(matrix)
    ranks[matrix > 0] = 2 * (rankdata(matrix[matrix > 0]) - 0.5) / (matrix > 0).sum()
    return ranks**sharpness * (matrix > 0)


def over(x, power):
    return np.diag(np.maximum(x.sum(1), 1e-9) ** -power)


def ease_of(x, penalty):
    p = np.linalg.inv(x.T @ x + penalty * np.eye(x.shape[1]))
    return x @ (np.eye(len(p)) - p / p.diagonal())


@pytest.mark.parametrize("sharpness", [0, 0.5, 2])
def test_a_network_gets_the_published_formulas(sharpness):
    matrices = random_matrices(1, symmetric=True)
    context, a = context_of(matrices), links(matrices[0], sharpness)

    def sharpened(name):
        source = SOURCES[name](context)
        source.sharpen(sharpness)
        return source

    formulas = {
        "resource_allocation": a @ over(a, 1) @ a,
        "l3": a @ over(a, 0.5) @ a @ over(a, 0.5) @ a,
    }
    for directed in (0, 1):
        for name, expected in formulas.items():
            assert_scores(sharpened(name), directed, expected, a)
        assert_scores(sharpened("ease"), directed, ease_of(a, 30), a, atol=2e-3)
    assert_scores(SOURCES["popularity"](context), 0, np.tile((a > 0).sum(0), (N, 1)), a)


@pytest.mark.parametrize("directed", range(4))
def test_several_relations_are_walked_by_metapath(directed):
    matrices = 1.0 * (random_matrices(2, symmetric=False) > 0)
    context, every = context_of(matrices), [*matrices, *matrices.swapaxes(1, 2)]
    x, either = every[directed], sum(every)

    def alike(power):
        return sum(p @ over(p.T, power) @ p.T for p in every)

    formulas = {
        "resource_allocation": either @ over(either, 1) @ either,
        "l3": x @ over(x.T, 0.5) @ x.T @ over(x, 0.5) @ x,
        "similar_anchors": alike(1) @ over(x, 1) @ x,
        "similar_answers": x @ alike(0.5),
    }
    for name, expected in formulas.items():
        assert_scores(SOURCES[name](context), directed, expected, x)
    assert_scores(SOURCES["ease"](context), directed, ease_of(x, 30), x, atol=2e-3)


def test_a_large_relation_gets_ease_of_low_rank_which_is_exact_at_full_rank(monkeypatch):
    monkeypatch.setattr(ease, "MOST_SOLVED", 10)
    matrices = 1.0 * (random_matrices(1, symmetric=False) > 0)
    source = SOURCES["ease"](context_of(matrices))
    assert_scores(source, 0, ease_of(matrices[0], 30), matrices[0], atol=1e-4)
    assert isinstance(source._model(0)[2], ease._LowRank)


def test_a_relation_with_too_many_answers_gets_ease_of_the_commonest(monkeypatch):
    monkeypatch.setattr(ease, "MOST_ANSWERS", 12)
    matrices = 1.0 * (random_matrices(1, symmetric=False) > 0)
    kept, expected = np.argsort(-matrices[0].sum(0), kind="stable")[:12], np.zeros((N, N))
    expected[:, kept] = ease_of(matrices[0][:, kept], 30)
    assert_scores(SOURCES["ease"](context_of(matrices)), 0, expected, matrices[0], atol=2e-3)


def test_past_its_work_a_walk_leaves_out_the_faintest(monkeypatch):
    context, queries = (
        context_of(random_matrices(1, True)),
        (np.arange(N, dtype="i"), np.zeros(N, "i")),
    )
    whole = SOURCES["l3"](context).shortlists(*queries)
    monkeypatch.setattr(walks, "_WORK", 150)
    bounded = SOURCES["l3"](context).shortlists(*queries)
    assert 0.3 < bounded.values.sum() / whole.values.sum() < 0.95


@pytest.mark.parametrize("seed", range(3))
def test_the_best_of_each_list_are_those_of_a_plain_sort(seed):
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=(20, 900)) ** 3).round(seed + 1).astype(np.float32)
    ids = np.stack([rng.permutation(950)[:900] for _ in range(20)])
    known, sizes = np.sort(ids[:, :40]), rng.integers(1, 200, 20)
    found = best_first(
        Lists.packed(ids.ravel(), np.full(20, 900), values.ravel()),
        Lists.packed(known.ravel(), np.full(20, 40)),
        np.column_stack([np.full(20, 100), np.full(20, 950), ids[:, 40]]),
        sizes,
    )
    for i, (start, stop) in enumerate(zip(found.start, found.stop, strict=True)):
        own = dict(zip(ids[i, 41:], values[i, 41:], strict=True))
        expected = sorted((x for e, x in own.items() if x > 0 and 100 <= e < 950), reverse=True)
        assert [own[e] for e in found.ids[start:stop]] == expected[: sizes[i]]


@pytest.mark.parametrize("candidates", [[], [f"p{i}" for i in range(0, 150, 2)]])
def test_the_table_gives_each_source_the_figures_that_an_evaluator_does(trained, candidates):
    found = trained.evaluate(candidates=candidates)["test"]["baselines"]
    task = link_task(
        trained.start.held_out, trained.flat.test, EvaluationOptions(candidates=candidates)
    )
    assert len(found) > 4
    for name, source in (trained.sources | {"embedding": trained.model}).items():
        assert found[name]["both"] == pytest.approx(
            task.both(task.ranks(source).filtered), rel=1e-3
        )


def test_words_are_weighed_by_rarity_and_meet_by_their_stems():
    context = context_of(random_matrices(1, True) * 0 + np.eye(N, k=25))
    names = ["Red translation", "translate", "red", "blue", *(f"red {i}" for i in range(4, N))]
    texts = [None, None, None, "A kind of TRANSLATOR.", *[None] * (N - 4)]
    schema = replace(context.flat.schema, names=pa.array(names), texts=pa.array(texts))
    source = SOURCES["words"](replace(context, flat=replace(context.flat, schema=schema)))
    rare, common = np.log1p(N / (1 + 3)), np.log1p(N / (1 + 48))
    share = rare / (rare + common)
    found = source.evidence(np.array([0]), np.array([0])).toarray()[0]
    assert found[1:4] == pytest.approx([1 + share, 2 - share, share])


def test_a_wrong_matrix_from_a_users_source_is_refused(family):
    class Narrow(dglwa.prediction.Source):
        def evidence(self, anchor, directed):
            return np.ones((len(anchor), 3))

    with pytest.raises(dglwa.InputError, match="a column for each entity"):
        dglwa.fit(family, dim=10, epochs=1, sources=[Narrow])
