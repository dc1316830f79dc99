"""Negative samplers, in our loader and in DGL's."""

from collections import Counter

import dglwa  # isort: skip
import dgl
import pytest
import torch
from worlds import random_pairs, with_masks

from dglwa.sampling import Bernoulli, EdgeLoader, Uniform

BUYS, KNOWS = ("user", "buys", "item"), ("user", "knows", "user")


def shop():
    g = dgl.heterograph({BUYS: random_pairs(90, 30, 5), KNOWS: random_pairs(200, 30, 30)})
    g.edges[BUYS].data["weight"] = torch.linspace(0.1, 1, 90)
    return with_masks(g)


def rows(graph, edge_type, *features):
    columns = *graph.edges(etype=edge_type), *(graph.edges[edge_type].data[f] for f in features)
    return list(zip(*(column.tolist() for column in columns), strict=True))


def test_an_epoch_holds_each_training_edge_with_its_weight_and_its_negatives():
    g, seen = shop(), Counter()
    train = {(u, v): w for u, v, w, is_train in rows(g, BUYS, "weight", "train_mask") if is_train}
    loader = EdgeLoader(g, Uniform(3, filtered=True), batch_size=50, keep_types=True)
    for positive, negative in (batches := list(loader)):
        true, false = (rows(graph, BUYS, "weight", "asks_head") for graph in (positive, negative))
        seen.update(row[:3] for row in true)
        for i, (u, v, weight, asks_head) in enumerate(false):
            assert (u, v) not in train and (weight, asks_head) == true[i // 3][2:]
            assert v == true[i // 3][1] if asks_head else u == true[i // 3][0]
    assert seen == {(*pair, w): 1 for pair, w in train.items()} and len(batches) == len(loader)
    again = next(iter(EdgeLoader(g, Uniform(3, filtered=True), batch_size=50, keep_types=True)))
    assert rows(again[1], KNOWS) == rows(batches[0][1], KNOWS) != rows(next(iter(loader))[1], KNOWS)


def test_the_homogeneous_form_gives_the_same_loss():
    g, losses = shop(), []
    model = dglwa.nn.LinkModel(g, dglwa.nn.TransH(4, 8))
    loss = dglwa.nn.WaExt(dglwa.nn.MarginLoss(1.0))
    for keep_types in (False, True):
        positive, negative = next(iter(EdgeLoader(g, Bernoulli(4), keep_types=keep_types)))
        assert positive.is_homogeneous != keep_types
        losses.append(loss(model(positive), model(negative), positive.edata["weight"]))
    torch.testing.assert_close(*losses)


def test_bernoulli_is_called_as_dgl_calls_its_own():
    torch.manual_seed(0)
    g = dgl.heterograph({BUYS: random_pairs(90, 30, 5)}).int()
    eids = torch.arange(90, dtype=torch.int32).repeat(30)
    u, v = Bernoulli(2)(g, eids)
    heads, tails = (ends.repeat_interleave(2) for ends in g.find_edges(eids))
    assert ((u != heads) ^ (v != tails)).all() and u.dtype == torch.int32 and v.max() == 4
    assert (u != heads).float().mean() == pytest.approx(5 / 35, abs=0.03)


def test_a_sampler_and_a_model_fit_dgls_edge_prediction_sampler():
    g = shop()
    sampler = dgl.dataloading.as_edge_prediction_sampler(
        dgl.dataloading.NeighborSampler([2]), negative_sampler=Bernoulli(2, filtered=True)
    )
    eids = {t: g.edges[t].data["train_mask"].nonzero()[:, 0] for t in (BUYS, KNOWS)}
    model = dglwa.nn.LinkModel(g, dglwa.nn.DistMult(2, 8))
    whole = model(g)
    for _, positive, negative, _ in dgl.dataloading.DataLoader(g, eids, sampler, batch_size=64):
        assert (
            negative.num_edges()
            == 2 * positive.num_edges()
            == 2 * sum(map(len, model(positive).values()))
        )
        for t, scores in model(positive).items():
            torch.testing.assert_close(scores, whole[t][positive.edges[t].data[dgl.EID]])
