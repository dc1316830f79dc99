"""The transforms do what `fit` does, and DGL's own lose no label or weight."""

import dglwa  # isort: skip
import dgl
import pytest
import torch
from worlds import MASKS, quick_fit, random_shop, split_of

from dglwa.transforms import RuleWeights, ScaleWeights, SplitEdges


def test_composed_transforms_give_the_run_that_fit_makes_alone(family):
    g = dglwa.read_graph(family)
    prepared = dgl.transforms.Compose(
        [SplitEdges(seed=3), ScaleWeights(), RuleWeights("pca", True)]
    )(g)
    assert g.edata["weight"].keys() and not g.edata["train_mask"]
    assert prepared.edges["lives_in"].data["given_weight"].unique().tolist() == [1]
    direct, through = quick_fit(g, weights="product", data={"seed": 3}), quick_fit(prepared)
    assert all(split_of(direct, name).keys() == split_of(through, name).keys() for name in MASKS)
    assert torch.equal(direct.embeddings(), through.embeddings())
    figures = dglwa.evaluation.LinkEvaluator(prepared)(direct.model).metrics["both"]
    assert figures == pytest.approx(direct.metrics["test"]["both"])


def test_the_split_keeps_repeats_and_reverses_together_and_non_links_in_train():
    u, v = random_shop().edges()
    g = dgl.heterograph({("user", "buys", "item"): (u.repeat(2), v.repeat(2))})
    g.edata["weight"] = (torch.arange(8000) % 4000 >= 500).float()
    split = SplitEdges()(dgl.AddReverse()(g))
    masks = torch.stack(
        [split.edges[t].data["test_mask"].view(2, -1) for t in split.etypes]
    ).flatten(0, 1)
    assert (masks == masks[0]).all() and masks[0].sum() == 350 and not masks[0, :500].any()
    assert torch.equal(
        SplitEdges(seed=9)(split).edges["buys"].data["test_mask"], masks[:2].flatten()
    )


def test_scaling_is_fitted_on_training_edges_and_keeps_zero():
    g = dgl.graph(([0, 1, 2, 3], [1, 2, 3, 0]))
    g.edata["weight"], g.edata["test_mask"] = torch.tensor([0, 2, 8, 80.0]), torch.arange(4) == 3
    assert ScaleWeights()(g).edata["weight"].tolist() == [0, 0.25, 1, 1]
    assert (ScaleWeights("minmax")(g).edata["weight"] > 0).tolist() == [False, True, True, True]


@pytest.mark.parametrize(
    "change",
    [
        dgl.AddReverse(),
        lambda g: dgl.node_subgraph(g, torch.arange(159, 30, -1)),
        lambda g: dgl.edge_type_subgraph(g, ["sibling"]),
        lambda g: dgl.edge_subgraph(g, {"sibling": torch.arange(100, 400)}),
        lambda g: dgl.remove_nodes(g, torch.arange(20)),
        lambda g: dgl.add_nodes(g, 2),
        lambda g: dgl.reorder_graph(g["sibling"], "rcmk"),
    ],
)
def test_labels_and_weights_survive_dgls_transforms_and_subgraphs(change, family):
    def facts(graph):
        run = quick_fit(graph, data={"valid": 0, "test": 0})
        return {key: w for key, w in split_of(run, "train").items() if key[1] == "sibling"}

    whole, kept = facts(dglwa.read_graph(family)), facts(change(dglwa.read_graph(family)))
    assert len(kept) >= 300 and all(
        whole.get((h, r, t), whole.get((t, r, h))) == w for (h, r, t), w in kept.items()
    )
