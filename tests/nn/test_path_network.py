"""The path network: its formula, its kernels, and its loss under each weighting scheme."""

import dgl
import numpy as np
import pytest
import torch

import dglwa
from dglwa.nn import PathNetwork, SoftmaxLoss
from dglwa.sampling import SubgraphLoader, SubgraphSampler
from dglwa.training.paths import PathTrainer, path_loss, train_paths

RELATIONS = 3


@pytest.fixture(scope="module")
def sampler():
    rng = np.random.default_rng(0)
    heads, tails = rng.integers(40, size=(2, 150))
    weights = rng.uniform(0.1, 1, 150)
    rows = [
        (f"e{h}", f"r{h * t % 3}", f"e{t}", w)
        for h, t, w in zip(heads, tails, weights, strict=True)
    ]
    return SubgraphSampler(dglwa.read_graph(rows), nodes=12, common=3)


def network_of(width=32):
    torch.manual_seed(0)
    network = PathNetwork(RELATIONS, width, layers=3, bases=2)
    torch.nn.init.normal_(network.layers.gain, 1, 0.3)  # as made, these would not show
    torch.nn.init.normal_(network.layers.bias, 0, 0.3)
    torch.nn.init.normal_(network.layers.gate, 0.2, 0.1)
    network.layers.standardise(np.array([0.2, 0.9]))
    return network


def by_hand(network, g):
    """One subgraph's logits, an edge at a time."""
    p = {name: value.double().numpy() for name, value in network.state_dict().items()}
    query = p["query"][g.ndata["query"][0]]

    def linear(name, x):
        return x @ p[f"{name}.weight"].T + p.get(f"{name}.bias", 0)

    h = linear("inputs", g.ndata["feat"].numpy())
    h[0] += query
    columns = *g.edges(), g.edata[dgl.ETYPE], g.edata["weight"], g.edata["norm"]
    for i in range(len(network.layers)):
        own, *bases = p["layers.relation"][i].swapaxes(0, 1)
        relation = 4 * (own + np.tensordot(query @ p["layers.mixture"][:, i], bases, 1))
        summed = h.copy()
        for u, v, r, weight, norm in zip(*(column.tolist() for column in columns), strict=True):
            gate = p["layers.gate"][i, 0] + p["layers.gate"][i, 1] * (weight - 0.55) * 4 / 0.35
            summed[v] += h[u] * relation[r] * gate * norm
        z = summed @ p["layers.linear"][i] + p["layers.offset"][i]
        z = (z - z.mean(1, keepdims=True)) / np.sqrt(z.var(1, keepdims=True) + 1e-5)
        h = h + (z * p["layers.gain"][i] + p["layers.bias"][i]).clip(min=0)
    hidden = (linear("hidden", h) + linear("hidden_of_query", query)).clip(min=0)
    elsewhere = linear("elsewhere.2", linear("elsewhere.0", np.append(h[0], query)).clip(min=0))
    return linear("out", hidden)[:, 0], elsewhere


@pytest.mark.parametrize("fused", [True, False])
def test_scores_follow_the_formula(sampler, fused):
    network, (batch, _) = network_of(), next(iter(SubgraphLoader(sampler)))
    with dglwa.use_kernels(fused), torch.no_grad():
        scores = network(batch)
    expected = zip(*(by_hand(network, g) for g in dgl.unbatch(batch)), strict=True)
    for found, parts in zip(scores, expected, strict=True):
        np.testing.assert_allclose(found, np.concatenate(parts), atol=2e-5)


@pytest.mark.parametrize(
    ("width", "weighting"),
    [(32, dglwa.nn.SampleWeight(SoftmaxLoss())), (10, dglwa.nn.WaExt(dglwa.nn.MarginLoss(1.0)))],
)
def test_the_kernels_give_the_gradients_of_update_all(sampler, width, weighting, monkeypatch):
    def gradients(fused):
        network, loader = network_of(width), SubgraphLoader(sampler, batch_size=32)
        with monkeypatch.context() as patch, dglwa.use_kernels(fused):
            patch.setattr(f"dglwa.training.paths.{'path_loss' if fused else 'fused_backward'}", 0)
            trainer = PathTrainer(network, loader, weighting, 0.1)
            loss = trainer._backward(*next(loader.cuts()))
        return loss, {name: x.grad for name, x in network.named_parameters()}

    torch.testing.assert_close(gradients(True), gradients(False), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("fused", [True, False])
def test_a_subgraph_may_have_no_edges(sampler, fused):
    batch = SubgraphSampler(sampler.flat, nodes=1, common=0).sample([1], [0])
    assert not batch.num_edges()
    with dglwa.use_kernels(fused), torch.no_grad():
        np.testing.assert_allclose(network_of()(batch).nodes, by_hand(network_of(), batch)[0], 1e-4)


class Uneven(dglwa.nn.Weighting, name="_uneven"):
    def coefficients(self, weight, epoch):
        return 1 + weight, 2 - weight, weight**2


def test_the_loss_applies_all_three_coefficients_to_the_open_choices(sampler):
    network, (batch, weight) = network_of(), next(iter(SubgraphLoader(sampler, batch_size=32)))
    losses, inside = [], 0
    for g, w in zip(dgl.unbatch(batch), weight, strict=True):
        (nodes, elsewhere), is_answer = network(g), g.ndata["is_answer"]
        rivals = nodes[g.ndata["is_candidate"] & ~is_answer]
        if is_answer.any():
            own, rivals, inside = nodes[is_answer], torch.cat([rivals, elsewhere]), inside + 1
        else:
            own = elsewhere
        losses.append(-torch.cat([own * (1 + w), rivals * (2 - w)]).log_softmax(0)[0] * w**2)
    assert 0 < inside < 32
    found = path_loss(network, batch, weight, Uneven(SoftmaxLoss()))
    torch.testing.assert_close(found, torch.stack(losses).mean())


def trained(sampler, weighting=None, seed=0):
    network = network_of()
    train_paths(network, SubgraphLoader(sampler, queries=64, seed=seed), weighting)
    return torch.nn.utils.parameters_to_vector(network.parameters())


def test_training_repeats_exactly_and_follows_its_seed_and_scheme(sampler):
    assert torch.equal(trained(sampler), trained(sampler))
    schemes = dglwa.nn.Unweighted, dglwa.nn.WaExt, dglwa.nn.RW, dglwa.nn.FocusE
    results = [trained(sampler, scheme(SoftmaxLoss())) for scheme in schemes]
    results += [trained(sampler, dglwa.nn.WaExt(dglwa.nn.MarginLoss(1.0)))]
    results += [trained(sampler), trained(sampler, seed=1)]
    assert all(result.isfinite().all() for result in results)
    assert torch.pdist(torch.stack(results)).min() > 1e-3


def test_relations_that_the_network_lacks_are_refused(sampler):
    with pytest.raises(dglwa.InputError, match="directed relations"):
        PathNetwork(1)(sampler.sample([0], [0]))
    with pytest.raises(dglwa.InputError, match="3 relations"):
        train_paths(PathNetwork(4), SubgraphLoader(sampler))
