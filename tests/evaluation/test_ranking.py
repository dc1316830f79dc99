"""Ranking and top-k against brute force."""

import dglwa  # isort: skip
from dataclasses import replace

import dgl
import formulas
import numpy as np
import plugin  # noqa: F401
import pytest
import torch
from helpers import as_tuples, random_graph

from dglwa._kernels.search import Lists
from dglwa.evaluation import tiles
from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.evaluation.ranking import best_answers, rank
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.edge_graphs import GraphForm
from dglwa.graph.triples import Triples
from dglwa.nn.link_model import LinkModel
from dglwa.nn.predictor import Predictor
from dglwa.nn.scorers.base import SCORERS
from dglwa.sampling.negative_graph import QueryGraph

NAMES = sorted(SCORERS.classes)


@pytest.fixture(params=["kernel", "chunked graph", "edges"])
def path(request, monkeypatch):
    """The last is the definition, which a scorer with a message function of its own takes."""
    if request.param == "edges":
        monkeypatch.setattr(dglwa.nn.Scorer, "has_message", True)
    with dglwa.use_kernels(request.param == "kernel"):
        yield


def random_model(graph, name, reciprocal=False):
    torch.manual_seed(1)
    scorer = SCORERS[name](graph.schema.num_relations * (1 + reciprocal), 10)
    torch.nn.init.normal_(scorer.relation)
    return LinkModel(graph.schema, scorer, torch.randn(graph.schema.num_entities, scorer.in_feats))


def brute_force(graph, scores, allowed=None):
    """(filtered, raw) ranks from a (queries, entities) matrix."""
    known, test, ranks = set(as_tuples(graph.everything())), as_tuples(graph.test), []
    for i, row in enumerate(scores):
        h, r, t = test[i % len(test)]
        answer, make = (t, lambda e: (h, r, e)) if i < len(test) else (h, lambda e: (e, r, t))  # noqa: B023
        others = [e for e in (range(len(row)) if allowed is None else allowed) if e != answer]
        groups = [e for e in others if make(e) not in known], others
        ranks.append(
            [1 + (row[g] > row[answer]).sum() + (row[g] == row[answer]).sum() / 2 for g in groups]
        )
    return np.array(ranks).T


@pytest.mark.parametrize("reciprocal", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_ranks_follow_the_formula(name, reciprocal, path):
    graph = random_graph(entities=19, count=90)
    model = random_model(graph, name, reciprocal)
    table, relations = model.vectors.double(), model.scorer.relation.detach().double()
    tails = [
        [formulas.score(name, table[h], relations[r], e) for e in table]
        for h, r, _ in as_tuples(graph.test)
    ]
    heads = [
        [
            formulas.score(
                name,
                *((table[t], relations[r + 3], e) if reciprocal else (e, relations[r], table[t])),
            )
            for e in table
        ]
        for _, r, t in as_tuples(graph.test)
    ]
    scores = torch.tensor(tails + heads).numpy()
    for allowed in (None, np.array([1, 2, 5, 11, 18], np.int32)):
        task = LinkPrediction(graph, graph.test, *[graph.test.weight] * 2, allowed)
        unlisted = task.queries.is_unlisted(task.queries.directed)
        expected = np.where(
            unlisted, brute_force(graph, scores), brute_force(graph, scores, allowed)
        )
        np.testing.assert_array_equal(task.ranks(model), expected)
    anchor, directed, answer = (np.tile(c, 600) for c in graph.test.queries(graph.schema))
    assert not len(model.score_answers(anchor[:0], directed[:0], answer[:0]))
    for count in (18, len(anchor)):  # few go through torch, many through the kernel
        got = model.score_answers(anchor[:count], directed[:count], answer[:count])[-18:]
        np.testing.assert_allclose(got, scores[np.arange(18), answer[:18]], rtol=1e-4, atol=1e-4)


def test_the_implicit_negative_graph_is_the_explicit_one_with_leaders(path, monkeypatch):
    monkeypatch.setattr(tiles, "_QUERIES_AT_ONCE", 150)
    graph = random_graph(entities=1100, count=1100)
    model = random_model(graph, "distmult")
    task = LinkPrediction(graph, graph.test, *[graph.test.weight] * 2)
    for parameter in model.parameters():
        parameter.data.round_()  # exact sums, many ties
    anchor, directed = (
        column.repeat(1100) for column in (task.queries.anchor, task.queries.directed)
    )
    edges = Triples.answering(graph.schema, anchor, directed, np.tile(np.arange(1100), 220))
    explicit, _ = GraphForm(graph.schema).build(edges)
    scores = model.scorer(explicit, model.vectors).detach().numpy().reshape(220, 1100)
    assert isinstance(explicit, dgl.DGLGraph)

    class Leaders:
        """Three for each query, of which two tie. Half the queries have their answer among them."""

        def propose(self, anchor, directed):
            ids = np.sort([leading[pair] for pair in zip(anchor, directed, strict=True)])
            values = np.tile(np.array([900, 901, 900], "f"), len(anchor))
            return Lists.packed(ids.ravel(), self.sizes(anchor, directed), values)

        def sizes(self, anchor, directed):
            return np.full(len(anchor), 3)

    class WithLeaders(Predictor):
        schema, scan, leaders = model.schema, model.scan, Leaders()

    asked = list(zip(task.queries.anchor, task.queries.directed, strict=True))
    leading = {
        pair: (answer + i % 2 + np.array([0, 300, 600])) % 1100
        for i, (pair, answer) in enumerate(zip(asked, task.answer, strict=True))
    }
    model = WithLeaders()
    for row, pair in zip(scores, asked, strict=True):
        row[np.sort(leading[pair])] = 900, 901, 900
    np.testing.assert_array_equal(task.ranks(model), brute_force(graph, scores))
    allowed = np.arange(0, 1100, 2, dtype=np.int32)
    few = rank(model, replace(task.queries, allowed=allowed), task.answer, task.known)
    np.testing.assert_array_equal(few, brute_force(graph, scores, allowed))
    known = task.known.known(task.queries.anchor, task.queries.directed)
    owner, at = known.expand()
    scores[owner, known.ids[at]] = -np.inf
    for top in (2, 7):
        values, ids = best_answers(model, task.queries, top, task.known)
        np.testing.assert_array_equal(values, -np.sort(-scores)[:, :top])
        np.testing.assert_array_equal(values, np.take_along_axis(scores, ids, 1))


@pytest.mark.parametrize("at_once", [1, 7, 4096])
@pytest.mark.parametrize("name", NAMES)
def test_entities_that_share_a_vector_rank_in_the_middle(name, at_once, path, monkeypatch):
    monkeypatch.setattr(tiles, "_QUERIES_AT_ONCE", at_once)
    graph = random_graph(entities=1000, count=100)
    model = random_model(graph, name)
    model.vectors[:] = model.vectors[0].clone()
    assert set(LinkPrediction(graph, graph.test, *[graph.test.weight] * 2).ranks(model).raw) == {
        500.5
    }


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 1e30])
def test_one_bad_row_is_an_error(value, path):
    graph = random_graph()
    model = random_model(graph, "rotate")
    model.vectors[17, 3] = value
    with pytest.raises(dglwa.InputError, match="not finite"):
        LinkPrediction(graph, graph.test, *[graph.test.weight] * 2).ranks(model)


def test_when_candidates_run_out_no_known_answer_fills_in(path):
    graph = random_graph(entities=6, relations=1, count=30)
    model, known = random_model(graph, "transe"), Adjacency(graph.schema, graph.everything())
    queries = QueryGraph(graph.schema, np.arange(6, dtype=np.int32), np.zeros(6, np.int32))
    ids = best_answers(model, queries, 50, known)[1]
    offered = {(h, 0, t) for h, row in enumerate(ids.tolist()) for t in row if t >= 0}
    assert len(offered) == 6 and not offered & set(as_tuples(graph.everything()))
    assert rank(model, queries, queries.anchor, None).raw.max() <= 6
