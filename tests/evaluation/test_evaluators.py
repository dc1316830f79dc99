"""The evaluators on strangers' models, against brute force and scikit-learn."""

import dglwa  # isort: skip
import dgl
import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score, roc_auc_score
from worlds import MASKS, random_pairs, split_of, with_masks

from dglwa.evaluation import ClassificationEvaluator, LinkEvaluator, WeightEvaluator

SIZES = {"user": 14, "item": 9}
TYPES = [("user", "buys", "item"), ("user", "knows", "user"), ("item", "with", "item")]


def shop():
    g = dgl.heterograph({t: random_pairs(45, SIZES[t[0]], SIZES[t[2]]) for t in TYPES}, SIZES)
    for t in TYPES:
        g.edges[t].data["weight"] = torch.linspace(0.1, 1, 45)
    return with_masks(g)


def tables(seed=0, levels=4):
    """A score for every possible edge, with many ties."""
    rng = np.random.default_rng(seed)
    return {t: torch.tensor(rng.integers(levels, size=(SIZES[t[0]], SIZES[t[2]]))) for t in TYPES}


def looking_up(scores):
    return lambda graph: {
        t: scores[t][graph.edges(etype=t)].float() for t in graph.canonical_etypes
    }


def adjacency(g, t):
    return torch.zeros(SIZES[t[0]], SIZES[t[2]]).index_put(g.edges(etype=t), torch.tensor(1.0))


def held_out(g, split="test"):
    for t in g.canonical_etypes:
        columns = *g.edges(etype=t), g.edges[t].data["weight"]
        yield from (
            (t, *row)
            for row in zip(
                *(c[g.edges[t].data[MASKS[split]]].tolist() for c in columns), strict=True
            )
        )


@pytest.mark.parametrize(("ties", "share"), [("mean", 0.5), ("optimistic", 0), ("pessimistic", 1)])
@pytest.mark.parametrize("edges_at_once", [5, 10_000])
def test_any_callable_is_ranked_as_by_brute_force(ties, share, edges_at_once):
    g, scores, sizes, expected = shop(), tables(), [], []
    for t, u, v, _ in held_out(g):
        is_known = adjacency(g, t).bool()
        rivals = scores[t][:, v][~is_known[:, v]], scores[t][u][~is_known[u]]
        own = scores[t][u, v]
        expected.append([float(1 + (x > own).sum() + share * (x == own).sum()) for x in rivals])

    def predictor(negative):
        assert negative.canonical_etypes == g.canonical_etypes and not torch.is_grad_enabled()
        assert all(negative.num_nodes(t) == size for t, size in SIZES.items())
        sizes.append(negative.num_edges())
        return looking_up(scores)(negative)

    result = LinkEvaluator(g, ties=ties, edges_at_once=edges_at_once)(predictor)
    assert result.ranks.tolist() == expected and max(sizes) <= edges_at_once and result.ties == ties
    gain = np.exp([w for *_, w in held_out(g)])[:, None]
    assert result.metrics["both"]["wa_mrr"] == pytest.approx(np.mean(gain / gain.mean() / expected))
    assert result.metrics["head"]["mr"] == pytest.approx(np.mean(expected, 0)[0])
    assert result.table()["tail_rank"].to_pylist() == [tail for _, tail in expected]


def test_dgls_built_in_functions_give_the_right_ranks_in_any_batch():
    g, torch_rng = shop(), torch.manual_seed(0)
    g.ndata["h"] = h = {t: torch.randn(size, 4, generator=torch_rng) for t, size in SIZES.items()}

    def built_in(negative):
        negative.apply_edges(dgl.function.u_dot_v("h", "h", "score"))
        return negative.edata["score"]

    expected = LinkEvaluator(g)(looking_up({t: h[t[0]] @ h[t[2]].T for t in TYPES}))
    assert torch.equal(LinkEvaluator(g, edges_at_once=30)(built_in).ranks, expected.ranks)


def test_a_homogeneous_graph_is_met_in_its_own_form():
    g, scores = shop(), tables(levels=1000)
    flat = dgl.to_homogeneous(g, edata=["weight", *MASKS.values()]).int()
    flat.edata["etype"] = 10 * flat.edata.pop(dgl.ETYPE)

    def predictor(negative):
        assert negative.idtype == torch.int32 and negative.is_homogeneous
        u, v = (negative.ndata[dgl.NID][ends.long()].tolist() for ends in negative.edges())
        types = [g.canonical_etypes[number // 10] for number in negative.edata["etype"].tolist()]
        return torch.stack([scores[t][a, b] for t, a, b in zip(types, u, v, strict=True)])

    assert torch.equal(
        LinkEvaluator(flat)(predictor).ranks, LinkEvaluator(g)(looking_up(scores)).ranks
    )


@pytest.mark.parametrize("model", ["complex", "transh"])
def test_a_run_gets_its_recorded_figures_by_its_scan_and_by_negative_graphs(model, family):
    run = dglwa.fit(family, dim=10, epochs=3, model=model)  # its relations are not in sorted order
    evaluator, recorded = LinkEvaluator(run.graph), run.metrics["test"]
    for predictor, figures in ((run.model, recorded), (run.predictor, recorded["blend"])):
        scanned, explicit = evaluator(predictor), evaluator(lambda edges, p=predictor: p(edges))
        assert torch.equal(scanned.ranks, explicit.ranks)
        assert scanned.metrics["both"] == pytest.approx(figures["both"])
        assert scanned.metrics["relations"]["likes"] == pytest.approx(figures["relations"]["likes"])
    assert recorded.keys() - scanned.metrics.keys() == {
        "blend",
        "baselines",
        "tc",
        "calibration",
        "weight",
    }
    rules = run.sources["rules"]
    assert torch.equal(evaluator(rules).ranks, evaluator(lambda edges: rules(edges)).ranks)


def test_a_run_on_another_reading_or_split_of_its_graph(family, trained, caplog):
    rows = {name: list(split_of(trained, name))[::-1] for name in MASKS}  # so ids differ
    found = LinkEvaluator(dglwa.read_graph(rows))(trained.model).metrics["both"]
    assert found["mrr"] == pytest.approx(trained.metrics["test"]["both"]["mrr"])
    weights = WeightEvaluator(trained.graph)(trained.weight_predictor).metrics
    assert weights["mse"] == pytest.approx(trained.metrics["test"]["weight"]["mse"])
    assert not caplog.text
    LinkEvaluator(dglwa.transforms.SplitEdges(1)(dglwa.read_graph(family)))(trained.predictor)
    WeightEvaluator(trained.graph)(lambda edges: torch.full((edges.num_edges(),), 500.0))
    assert "flatters its figures" in caplog.text and "outside the scaled range" in caplog.text


def test_a_module_is_judged_in_eval_mode_and_by_its_own_forward():
    g = shop()

    class Negated(dglwa.nn.LinkModel):
        def forward(self, graph):
            assert not self.training
            return {t: -scores for t, scores in super().forward(graph).items()}

    model = dglwa.nn.LinkModel(g, dglwa.nn.TransE(3, 10))
    negated = Negated(g, model.scorer, model.vectors)
    total = LinkEvaluator(g)(model).raw_ranks + LinkEvaluator(g)(negated).raw_ranks
    assert set(total.flatten().tolist()) == {15, 10} and negated.training


def test_classification_equals_scikit_learns():
    g, scores = shop(), tables(levels=50)
    false = [(f"user:{u}", "buys", f"item:{v}") for u in range(6) for v in range(9)]
    found = ClassificationEvaluator(g, negatives=false, valid_negatives=false[::2])(
        looking_up(scores)
    ).metrics
    values = [scores[t][u, v] for t, u, v, _ in held_out(g)]
    truth = np.arange(len(values) + 54) < len(values)
    values = np.array([*values, *scores[TYPES[0]][:6].flatten()])
    assert found["auroc"] == pytest.approx(roc_auc_score(truth, values))
    assert found["f1"] == pytest.approx(f1_score(truth, values >= found["threshold"]))
    exact = {t: adjacency(g, t) for t in TYPES}
    assert ClassificationEvaluator(g, k=5)(looking_up(exact)).metrics["wa_f1"] == 1


def test_weights_are_judged_on_both_scales():
    g = shop()
    true = np.array([w for *_, w in held_out(g)])
    g.edata["weight"] = {t: 50 * w for t, w in g.edata["weight"].items()}
    result = WeightEvaluator(g)(lambda edges: torch.full((edges.num_edges(),), 0.5))
    assert result.metrics["mse"] == pytest.approx(np.mean((true - 0.5) ** 2), rel=0.1)
    assert result.metrics["file_scale"]["mae"] == pytest.approx(
        50 * np.abs(true - 0.5).mean(), rel=0.1
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: LinkEvaluator(dgl.graph(([0], [1]))), "SplitEdges"),
        (lambda g: LinkEvaluator(g, ties="best"), "optimistic"),
        (lambda g: LinkEvaluator(g, "tset"), "Did you mean 'test'"),
        (lambda g: LinkEvaluator(g)(3), "callable"),
        (lambda g: LinkEvaluator(g)(dglwa.nn.TransE(3, 4)), "graph alone"),
        (lambda g: LinkEvaluator(g)(lambda edges: torch.zeros(1)), "one for each"),
        (lambda g: LinkEvaluator(g)(lambda edges: {}), "no scores for the edge type"),
        (lambda g: LinkEvaluator(g)(lambda e: torch.zeros(e.num_edges()).log()), "not finite"),
    ],
)
def test_misuse_gets_a_clear_error(call, message):
    with pytest.raises(dglwa.InputError, match=message):
        call(shop())
