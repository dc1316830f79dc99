"""The model on any graph, and scorers of one's own through a whole run."""

from collections import Counter

import dglwa  # isort: skip
import dgl
import pytest
import torch
from worlds import as_rows, grouped, quick_fit, random_pairs

from dglwa.nn.scorers.base import SCORERS

HEAD, RELATION, TAIL = grouped(1500, entities=150)
ROWS = [
    (h, ["zeta", "mid", "alpha"][int(r[1])], t)
    for h, r, t, _ in sorted(as_rows(HEAD, RELATION, TAIL, HEAD), key=lambda row: row[1])
]


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(SCORERS, "classes", dict(SCORERS.classes))


def test_the_trained_model_and_scorer_give_the_runs_scores_on_any_form_of_its_graph():
    run = quick_fit(ROWS, init_scale=0.5)
    g, labels = run.graph, run.graph.labels["entity"]
    triples = [
        (labels[u], t, labels[v]) for t in g.etypes for u, v in zip(*g.edges(etype=t), strict=True)
    ]
    expected = torch.tensor([row["score"] for row in run.score(triples)])
    for scores in (run.model(g), run.predictor(g), run.model.scorer(g, run.embeddings())):
        torch.testing.assert_close(torch.cat(list(scores.values())), expected)
    torch.testing.assert_close(run.model(dgl.to_homogeneous(g)), expected)
    whole, part = run.model(g), dgl.node_subgraph(g, torch.arange(149, 20, -1))
    for t, scores in run.model(part).items():
        torch.testing.assert_close(scores, whole[t][part.edges[t].data[dgl.EID]])
    inner = dgl.node_subgraph(part, torch.arange(100, 0, -1))
    for t, scores in run.model(inner).items():
        torch.testing.assert_close(scores, run.model(part)[t][inner.edges[t].data[dgl.EID]])
    reordered = dgl.reorder_graph(dgl.to_homogeneous(g), "rcmk")
    torch.testing.assert_close(run.model(reordered), expected[reordered.edata[dgl.EID]])
    assert run.predict(torch.tensor(7), "mid") == run.predict(labels[7], "mid")
    torch.testing.assert_close(run.model(g["zeta"]), whole["entity", "zeta", "entity"])
    with pytest.raises(dglwa.InputError, match="Unknown relation 'rev_"):
        run.model(dgl.AddReverse(sym_new_etype=True)(g))


@pytest.mark.parametrize("name", [dgl.ETYPE, "etype"])
def test_scorers_and_models_read_relation_numbers_from_either_feature(name):
    g = dgl.graph(random_pairs(90, 20, 20))
    scorer = dglwa.nn.DistMult(3, 8)
    feat = torch.randn(20, 8)
    g.edata[name] = torch.arange(90) % 3
    u, v = g.edges()
    expected = (feat[u] * scorer.relation[g.edata[name]] * feat[v]).sum(1)
    torch.testing.assert_close(scorer(g, feat), expected)
    g.edata[name] = 5 + 10 * g.edata[name]
    with pytest.raises(dglwa.InputError, match="from 5 to 25"):
        scorer(g, feat)
    torch.testing.assert_close(dglwa.nn.LinkModel(g, scorer, feat)(g), expected)


def test_ranking_and_prediction_use_the_message_function_that_was_trained():
    class Negated(dglwa.nn.DistMult):
        def message(self, edges):
            return {"score": -super().message(edges)["score"]}

    settings = {"epochs": 15, "shared": False, "negatives": 16, "validate_every": 99}
    plain, negated = (quick_fit(ROWS, model=m, **settings) for m in ("distmult", Negated))
    assert negated.metrics["test"]["both"]["mrr"] > 0.7 * plain.metrics["test"]["both"]["mrr"] > 0.1
    best = negated.predict(head="e1", relation="mid", top=3)
    assert negated.score([(row["head"], "mid", row["tail"]) for row in best]) == best


@pytest.mark.parametrize("layer", [lambda: torch.nn.Dropout(0.5), lambda: torch.nn.BatchNorm1d(10)])
def test_a_scorer_is_in_eval_mode_outside_training(layer, tmp_path):
    modes = Counter()

    class Noisy(dglwa.nn.Scorer):
        def __init__(self, num_rels, dim):
            super().__init__(num_rels, dim)
            self.layer = layer()

        def query(self, h, r):
            modes[self.training, torch.is_grad_enabled()] += 1
            return self.layer(h * r)

    run = quick_fit(ROWS, tmp_path, model=Noisy, epochs=3, validate_every=1)
    loaded = dglwa.load(tmp_path)
    assert run.evaluate()["test"] == loaded.evaluate()["test"] == run.metrics["test"]
    assert run.score(ROWS[:5])[0] == pytest.approx(run.score(ROWS[:500])[0], abs=1e-5)
    assert loaded.predict(head="e1", relation="mid") and modes.keys() == {
        (True, True),
        (False, False),
    }


def test_a_scorer_that_takes_a_saved_runs_name_is_refused(tmp_path, caplog):
    quick_fit(ROWS, tmp_path / "built-in", model="distmult")

    class DistMult(dglwa.nn.Scorer):
        def query(self, h, r):
            return h + r

    assert "in place of the built-in" in caplog.text
    with pytest.raises(dglwa.InputError, match=r"'distmult' now stands for test_link_model"):
        dglwa.load(tmp_path / "built-in")
    quick_fit(ROWS, tmp_path / "own", model=DistMult)
    assert isinstance(dglwa.load(tmp_path / "own").model.scorer, DistMult)
    assert type(quick_fit(ROWS, model=dglwa.nn.DistMult).model.scorer) is dglwa.nn.DistMult
    with pytest.raises(dglwa.InputError, match=r"now stands for dglwa\."):
        dglwa.load(tmp_path / "own")
