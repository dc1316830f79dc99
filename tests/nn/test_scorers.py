"""Every registered scorer, as a plain module in a DGL loop."""

import dglwa  # isort: skip
import dgl
import formulas
import plugin  # noqa: F401
import pytest
import torch

from dglwa.nn.scorers.base import SCORERS

VARIANTS = [(name, {}) for name in sorted(SCORERS.classes)]
VARIANTS += [("transe", {"p": 2}), ("transr", {"p": 2}), ("transh", {"squared": True})]


def typed_graph():
    edges = {
        ("user", "follows", "user"): ([0, 1, 2], [1, 2, 2]),
        ("user", "buys", "item"): ([2, 0], [0, 3]),
        ("item", "a.b", "item"): ([3], [1]),
    }
    return dgl.heterograph(edges, {"user": 3, "item": 5})


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_scores_and_gradients_follow_the_formula(name, options):
    torch.manual_seed(0)
    g, scorer = typed_graph(), SCORERS[name](3, 5, **options).double()
    torch.nn.init.normal_(scorer.relation)
    feat = {
        t: torch.randn(g.num_nodes(t), scorer.in_feats, dtype=torch.double, requires_grad=True)
        for t in g.ntypes
    }
    scores = scorer(g, feat)
    got = torch.cat([scores[t] for t in g.canonical_etypes])
    expected = torch.stack(
        [
            formulas.score(name, feat[t[0]][u], scorer.relation[i], feat[t[2]][v], **options)
            for i, t in enumerate(g.canonical_etypes)
            for u, v in zip(*g.edges(etype=t), strict=True)
        ]
    )
    torch.testing.assert_close(got, expected)
    leaves = [scorer.relation, *feat.values()]
    grads = (torch.autograd.grad(x.sum(), leaves, allow_unused=True) for x in (got, expected))
    torch.testing.assert_close(*grads)
    assert not g.nodes["user"].data and not g.edges["buys"].data
    if scorer.has_inverse:
        h, t, r = feat["user"][0], feat["item"][0], scorer.relation[0]
        torch.testing.assert_close(scorer.score(t, scorer.inverse(r), h), scorer.score(h, r, t))


def test_the_message_function_works_in_apply_edges_and_on_blocks():
    g = dgl.graph(([0, 1, 2, 3], [1, 2, 3, 1]))
    g.edata[dgl.ETYPE] = torch.tensor([1, 0, 1, 0])
    scorer, feat = dglwa.nn.TransH(2, 4), torch.randn(4, 4)
    whole = scorer(g, feat)
    g.ndata["h"], g.edata["r"] = feat, scorer.relation[g.edata[dgl.ETYPE]]
    g.apply_edges(scorer.message)
    torch.testing.assert_close(g.edata["score"], whole)
    block = dgl.dataloading.NeighborSampler([-1]).sample_blocks(g, torch.tensor([1]))[2][0]
    torch.testing.assert_close(
        scorer(block, feat[block.srcdata[dgl.NID]]), whole[block.edata[dgl.EID]]
    )


def test_a_changed_formula_inherits_no_kernel_or_inverse():
    class _Doubled(dglwa.nn.TransE):
        def query(self, h, r):
            return 2 * h + r

    assert _Doubled.operator is None and not _Doubled(1, 2).has_inverse
