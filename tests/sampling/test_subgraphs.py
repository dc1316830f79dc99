"""Query subgraphs: what they hold, and that a hidden fact leaves no trace in them."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import dgl
import numpy as np
import pyarrow as pa
import pytest
import torch

import dglwa
from dglwa.graph.schema import Schema
from dglwa.graph.triples import FlatGraph, Triples
from dglwa.sampling import SubgraphLoader, SubgraphSampler

ENTITIES = 60
SCHEMA = Schema.untyped(pa.array([f"e{i}" for i in range(ENTITIES)]), ["a", "b", "inverse_of_a"])


def facts(seed=0):
    """Relation 2 is the inverse of 0, and 1 shares a third of its pairs with 0. Some are loops."""
    rng = np.random.default_rng(seed)
    head, tail = np.divmod(rng.choice(ENTITIES**2, 380, replace=False), ENTITIES)
    parts = [(head[:200], 0, tail[:200]), (head[120:], 1, tail[120:]), (tail[:200], 2, head[:200])]
    return Triples.join(
        Triples.of(h, np.full(len(h), r), t, rng.uniform(0.1, 1, len(h))) for h, r, t in parts
    )


def sampler_of(triples, **settings):
    return SubgraphSampler(FlatGraph.whole(SCHEMA, triples), **settings)


def pair_keys(triples):
    return np.minimum(triples.head, triples.tail) * ENTITIES + np.maximum(
        triples.head, triples.tail
    )


def group_keys(triples, hide):
    """Equal for the triples that are hidden together."""
    if hide == "edge":
        return np.arange(len(triples))
    if hide == "pair":
        return pair_keys(triples)
    # A reverse under the same relation is no likelier than any other triple here, so it stays.
    head, tail = np.where(
        triples.relation == 2, triples.reversed().columns[:3:2], triples.columns[:3:2]
    )
    return 2 * (head * ENTITIES + tail) + (triples.relation == 1)


@pytest.mark.parametrize("hide", ["edge", "restatements", "pair"])
def test_a_hidden_fact_gives_the_subgraph_of_a_graph_without_it(hide):
    triples, settings = facts(), {"nodes": 15, "common": 6, "favour": 4}
    sampler, groups = sampler_of(triples, hide=hide, **settings), group_keys(triples, hide)
    queries = np.column_stack(triples.queries(SCHEMA))
    loops = np.flatnonzero(triples.head == triples.tail)
    assert len(loops)
    for row in [*range(0, len(queries), 17), *loops]:
        anchor, directed, answer = queries[row, :, None]
        hidden = sampler.sample(anchor, directed, answer)
        rest = triples[groups != groups[row % len(triples)]]
        absent = sampler_of(rest, **settings).sample(anchor, directed)
        for name in (dgl.NID, "feat", "is_known"):
            assert torch.equal(hidden.ndata[name], absent.ndata[name])
        for name in (dgl.ETYPE, "weight", "norm"):
            assert torch.equal(hidden.edata[name], absent.edata[name])
        assert torch.equal(torch.stack(hidden.edges()), torch.stack(absent.edges()))


def test_nodes_are_those_of_most_weighted_pagerank_with_all_their_edges():
    triples = facts()
    source, directed, target = triples.queries(SCHEMA)
    walk = np.zeros((ENTITIES, ENTITIES))
    np.add.at(walk, (source, target), np.tile(triples.weight, 2))
    walk /= walk.sum(1, keepdims=True)
    exact = 0.15 * np.linalg.inv(np.eye(ENTITIES) - 0.85 * walk)[5]

    batch = sampler_of(triples, nodes=30, common=0, favour=1).sample([5], [0])
    ids = batch.ndata[dgl.NID].numpy()
    assert ids[0] == 5 and len(set(ids)) == 30
    assert set(np.argsort(-exact)[:12]) <= set(ids)
    estimate = np.exp(8 * (batch.ndata["feat"][:, 4].numpy() - 1))
    assert np.corrcoef(estimate[1:], exact[ids[1:]])[0, 1] > 0.95
    degrees = np.bincount(source)[ids]
    np.testing.assert_allclose(batch.ndata["feat"][:, 1], np.log1p(degrees) / 3, rtol=1e-5)

    u, v = (ids[end] for end in batch.edges())
    is_inside = np.isin(source, ids) & np.isin(target, ids)
    expected = SCHEMA.key(source, directed, target)[is_inside]
    assert sorted(SCHEMA.key(u, batch.edata[dgl.ETYPE].numpy(), v)) == sorted(expected)


@pytest.mark.parametrize("answer", [None, [0]])
def test_a_hub_has_all_its_edges_to_the_subgraph_but_the_hidden_one(answer):
    leaves = np.arange(1, 400)
    schema = Schema.untyped(pa.array([f"e{i}" for i in range(400)]), ["kind", "next"])
    triples = Triples.join(
        [Triples.of(leaves, 0 * leaves, 0 * leaves), Triples.of(leaves - 1, 1 + 0 * leaves, leaves)]
    )
    sampler = SubgraphSampler(FlatGraph.whole(schema, triples), nodes=5, common=1, hide="edge")
    batch = sampler.sample([7], [0], answer)
    ids = batch.ndata[dgl.NID].numpy()
    source, directed, target = (triples[np.arange(798) != 6] if answer else triples).queries(schema)
    expected = schema.key(source, directed, target)[np.isin(source, ids) & np.isin(target, ids)]
    u, v = (ids[end] for end in batch.edges())
    assert 0 in ids
    assert sorted(schema.key(u, batch.edata[dgl.ETYPE].numpy(), v)) == sorted(expected)


def test_the_commonest_answers_join_and_edges_are_capped():
    triples = facts()
    counts = np.bincount(triples.tail[triples.relation == 1], minlength=ENTITIES)
    batch = sampler_of(triples, nodes=1, common=5).sample([5], [1])
    assert set(batch.ndata[dgl.NID].tolist()) == {5, *np.argsort(-counts, kind="stable")[:5]}
    assert sampler_of(triples, edges=7).sample([5, 6], [1, 1]).batch_num_edges().tolist() == [7, 7]


def test_a_batch_is_its_queries_one_by_one():
    sampler = sampler_of(facts(), nodes=10, common=3)
    batch = sampler.sample(np.arange(9), np.arange(9) % 6)
    alone = dgl.batch([sampler.sample([i], [i % 6]) for i in range(9)])
    assert torch.equal(torch.stack(batch.edges()), torch.stack(alone.edges()))
    assert torch.equal(batch.batch_num_edges(), alone.batch_num_edges())
    assert all(torch.equal(batch.ndata[name], alone.ndata[name]) for name in batch.ndata)


@pytest.mark.parametrize("split_by", ["edge", "restatements", "pair"])
def test_validation_decides_what_is_hidden(split_by):
    triples = facts()
    groups = group_keys(triples, split_by)
    is_held = np.random.default_rng(0).random(groups.max() + 1)[groups] < 0.15
    flat = FlatGraph(SCHEMA, triples[~is_held], triples[is_held], triples[:0])
    assert SubgraphSampler(flat).hiding == split_by
    moved_to_test = replace(flat, valid=flat.test, test=flat.valid)
    assert SubgraphSampler(moved_to_test).hiding == "restatements"


def test_only_nodes_of_the_answer_type_are_candidates():
    edges = {("drug", "binds", "gene"): ([0, 0, 1, 1, 2], [0, 1, 1, 2, 2])}
    batch = SubgraphSampler(dgl.heterograph(edges)).sample([0], [0])
    ids = batch.ndata[dgl.NID]
    assert sorted(ids.tolist()) == [0, 1, 2, 3, 4, 5]
    assert sorted(ids[batch.ndata["is_known"]].tolist()) == [3, 4]
    assert ids[batch.ndata["is_candidate"]].tolist() == [5]


def test_the_loader_deals_each_query_once_in_a_seeded_order():
    triples = facts()[:200:4]
    sampler = sampler_of(triples, nodes=5, common=0)

    def weights(**settings):
        return torch.cat([weight for _, weight in SubgraphLoader(sampler, **settings)]).tolist()

    assert sorted(weights()) == sorted(triples.weight.tolist() * 2)
    assert weights(seed=1) == weights(seed=1) != weights(seed=2)
    assert len(weights(queries=230)) == 230


@pytest.mark.parametrize(
    "call",
    [
        lambda s: s.sample([ENTITIES], [0]),
        lambda s: s.sample([0], [6]),
        lambda s: s.sample([0], [0], [-1]),
        lambda s: s.sample([0, 1], [0]),
        lambda s: s.sample([0.5], [0]),
        lambda s: s.sample([], []),
        lambda s: SubgraphLoader(s, queries=0),
        lambda s: SubgraphSampler(s.flat, nodes=0),
        lambda s: SubgraphSampler(s.flat, hide="all"),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(dglwa.InputError):
        call(sampler_of(facts()))


def test_threads_that_need_the_index_at_once_build_it_once(monkeypatch):
    built, together = [], threading.Barrier(4)

    def slow_index(*arguments):
        built.append(arguments)
        threading.Event().wait(0.05)

    monkeypatch.setattr("dglwa.sampling.subgraphs.Adjacency", slow_index)
    sampler = SubgraphSampler(FlatGraph.whole(SCHEMA, facts()))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: (together.wait(), sampler.known), range(4)))
    assert len(built) == 1
