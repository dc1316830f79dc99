"""Mining, grounding and PageRank against brute force, NetworkX and AMIE."""

import gzip
import itertools
import math
from collections import Counter, defaultdict

import dglwa  # isort: skip
import dgl
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import QUICK, as_tuples, random_graph

from dglwa.graph.heterograph import to_heterograph
from dglwa.graph.triples import FlatGraph
from dglwa.prediction.sources.rules import FADING, RuleEvidence
from dglwa.rules import counting
from dglwa.rules.explanation import groundings
from dglwa.rules.index import JoinIndex
from dglwa.rules.parsing import read_rules
from dglwa.rules.rules import BODY, CAUTION
from dglwa.transforms.rule_weights import weigh_triples

LOOSE = {"min_head_size": 5, "min_head_coverage": 0.1, "min_pca": 0.2}
MEASURES = ["freq", "hc", "cwa", "pca"]


def small(seed):
    graph = random_graph(seed, entities=6 + seed, relations=1 + seed % 3, count=20 + 6 * seed)
    return FlatGraph.whole(graph.schema, graph.everything())


def brute_force(graph):
    """{(head, shape, p, q): (counts, measures, groundings, body pairs)}, from every binding."""
    facts = set(as_tuples(graph.train))
    n = graph.schema.num_relations
    entities = range(graph.schema.num_entities)

    def atom(d, a, b):
        return (a, d, b) if d < n else (b, d - n, a)

    found = {}
    for h, shape, p, q in itertools.product(range(n), (0, 1), range(2 * n), range(2 * n)):
        pairs = {(x, y) for x, r, y in facts if r == h}
        if len(pairs) < 5 or (shape == 0 and (p > q or h in (p, q))):
            continue
        bodies = [
            (x, y, {atom(p, x, z), atom(q, z, y)} if shape else {atom(p, x, y), atom(q, x, y)})
            for x, y, z in itertools.product(entities, entities, entities if shape else [0])
        ]
        bodies = [(x, y, body) for x, y, body in bodies if body <= facts]
        body_pairs = {b[:2] for b in bodies}
        grounded = [(body, (x, h, y)) for x, y, body in bodies if (x, y) in pairs]
        side = int(len({x for x, _ in pairs}) < len({y for _, y in pairs}))
        support = len(body_pairs & pairs)
        pca = sum(b[side] in {a[side] for a in pairs} for b in body_pairs)
        if 10 * support >= len(pairs):
            measures = [
                len(grounded) / len(facts),
                support / len(pairs),
                support / len(body_pairs),
                support / pca,
            ]
            found[h, shape, p, q] = (
                (support, len(grounded), len(body_pairs), pca, side),
                measures,
                grounded,
                body_pairs,
            )
    return {
        (h, shape, p, q): rule
        for (h, shape, p, q), rule in found.items()
        if rule[1][3] >= 0.2
        and (shape or p == q or all(rule[1][3] > found[h, 0, a, a][1][3] for a in (p, q)))
    }


def counts(rules):
    columns = ["support", "groundings", "body_size", "pca_size", "by_object"]
    return dict(zip(rules.table[BODY].tolist(), rules.table[columns].tolist(), strict=True))


@pytest.fixture(params=["kernels", "graph operations"])
def either_form(request):
    with dglwa.use_kernels(request.param == "kernels"):
        yield


@pytest.mark.parametrize("seed", range(9))
def test_rules_edges_and_weights_equal_brute_force(seed, monkeypatch, either_form):
    monkeypatch.setattr(counting, "_PLANE", 12 if seed % 2 else 1 << 22)
    graph = small(seed)
    expected, triples = brute_force(graph), as_tuples(graph.train)
    assert expected and counts(dglwa.mine_rules(graph, **LOOSE)) == {
        rule: found[0] for rule, found in expected.items()
    }
    short = dglwa.mine_rules(graph, **LOOSE, max_length=2)
    assert counts(short).keys() == {
        rule for rule in expected if rule[1] == 0 and rule[2] == rule[3]
    }
    g = to_heterograph(graph)
    for i, measure in enumerate(MEASURES):
        edges = Counter()
        for (_, shape, p, q), (_, measures, grounded, _) in expected.items():
            for body, head in grounded:
                edges.update(
                    {
                        (triple, head): measures[i] / (2 if shape or p != q else 1)
                        for triple in body - {head}
                    }
                )
        inference = dglwa.inference_graph(g, measure, **LOOSE)
        places = zip(
            inference.ndata[dgl.ETYPE].tolist(), inference.ndata[dgl.EID].tolist(), strict=True
        )
        nodes = [
            (int(g.edges(etype=f"r{r}")[0][e]), r, int(g.edges(etype=f"r{r}")[1][e]))
            for r, e in places
        ]
        got = {
            (nodes[u], nodes[v]): float(z)
            for u, v, z in zip(*inference.edges(), inference.edata["z"], strict=True)
        }
        assert got == pytest.approx(dict(edges), rel=1e-5) and inference.num_edges() == len(edges)
        network = nx.DiGraph()
        network.add_nodes_from(triples)
        network.add_weighted_edges_from((*edge, z) for edge, z in edges.items())
        bits = {
            triple: -math.log2(rank)
            for triple, rank in nx.pagerank(network, tol=1e-12, max_iter=999).items()
        }
        wanted = np.array([bits[triple] for triple in triples])
        np.testing.assert_allclose(
            weigh_triples(graph, measure=measure, **LOOSE)["weight"],
            wanted / wanted.mean(),
            atol=2e-5,
        )


@pytest.mark.parametrize("seed", range(6))
def test_each_rule_is_an_object_whose_groundings_equal_brute_force(seed):
    graph = small(seed)
    expected, g = brute_force(graph), to_heterograph(graph)
    rules = dglwa.mine_rules(g, **LOOSE)
    assert [str(rule) for rule in rules] == rules.texts() and rules[-1] == rules[::-1][0]

    def triples(atom, edges):
        u, v = (ids.tolist() for ids in g.find_edges(edges, etype=atom.relation))
        return [(a, int(atom.relation[1:]), b) for a, b in zip(u, v, strict=True)]

    for rule, key in zip(rules, rules.table[BODY].tolist(), strict=True):
        (support, _, body_size, *_), measures, grounded, _ = expected[key]
        assert (rule.support, rule.body_size) == (support, body_size)
        assert [getattr(rule, name) for name in MEASURES] == pytest.approx(measures)
        found = dglwa.rules.ground(g, rule)
        bodies = map(frozenset, zip(*map(triples, rule.body, found.body.T), strict=True))
        got = Counter(zip(bodies, triples(rule.head, found.head), strict=True))
        assert got == Counter((frozenset(body), head) for body, head in grounded)


def test_an_inference_graph_takes_rules_that_were_mined_under_other_relation_ids(family):
    g, from_file = dglwa.read_graph(family), dglwa.mine_rules(family)
    given, mined = dglwa.inference_graph(g, rules=from_file), dglwa.inference_graph(g)
    torch.testing.assert_close(*map(dglwa.rules.pagerank, (given, mined)))
    assert 0 < dglwa.inference_graph(g, rules=from_file[:1]).num_edges() < mined.num_edges()


@pytest.mark.parametrize("weight", ["w", None])
def test_pagerank_on_any_graph_equals_networkx(weight):
    torch.manual_seed(0)
    g = dgl.graph((torch.randint(25, (90,)), torch.randint(30, (90,))), num_nodes=32)
    g.edata["w"] = torch.rand(90)
    network = nx.MultiDiGraph()
    network.add_nodes_from(range(32))
    network.add_weighted_edges_from(
        zip(*(x.tolist() for x in (*g.edges(), g.edata["w"])), strict=True), "w"
    )
    expected = nx.pagerank(network, 0.7, weight=weight, tol=1e-12)
    ranks = dglwa.rules.pagerank(g, weight, damping=0.7)
    assert ranks.tolist() == pytest.approx([expected[i] for i in range(32)], rel=1e-4)
    assert g.edata.keys() == {"w"} and not g.ndata
    with pytest.raises(dglwa.InputError, match="no edata"):
        dglwa.rules.pagerank(g)


@pytest.mark.parametrize("seed", range(6))
def test_evidence_and_explanations_equal_brute_force(seed):
    graph = small(seed)
    expected = brute_force(graph)
    rules = dglwa.mine_rules(graph, **LOOSE)
    n = graph.schema.num_relations
    index, fired = JoinIndex(graph.schema, graph.train), defaultdict(list)
    for (h, *_), ((support, _, body, _, _), _, _, pairs) in expected.items():
        for x, y in pairs:
            for key in ((x, h, y), (y, h + n, x)):
                fired[key].append(support / (body + CAUTION))
    anchor, directed = np.int32(
        list(itertools.product(range(graph.schema.num_entities), range(2 * n))) * 2
    ).T.copy()
    run = dglwa.fit(graph, **QUICK, epochs=1, rules=LOOSE, data={"valid": 0, "test": 0})
    source = RuleEvidence(run.pipeline.context)
    lists = source.find(anchor, directed, source.scratch())
    got = {
        (anchor[i], directed[i], lists.ids[at]): lists.values[at]
        for i, at in zip(*lists.expand(), strict=True)
    }
    assert got == pytest.approx(
        {
            key: sum(c * FADING**k for k, c in enumerate(sorted(cs)[::-1]))
            for key, cs in fired.items()
        },
        rel=1e-5,
    )
    for triple in as_tuples(graph.train)[:8]:
        found = {
            (rules.table[BODY][row].tolist(), frozenset(body))
            for row, atoms in groundings(index, rules, *triple).items()
            for body in zip(*map(as_tuples, atoms), strict=True)
        }
        assert found == {
            (rule, frozenset(body))
            for rule, facts in expected.items()
            for body, head in facts[2]
            if head == triple
        }


@pytest.mark.parametrize("seed", range(6))
def test_written_rules_are_read_back_and_recounted(seed, tmp_path):
    graph = small(seed)
    graph.schema.edge_types[0] = (
        "entity",
        ["r0", "is part of", "a.b/c:d", "?odd", "<x>", "a=>b"][seed],
        "entity",
    )
    rules = dglwa.mine_rules(graph, **LOOSE)
    rules.write(tmp_path / "rules.tsv")
    assert counts(dglwa.mine_rules(graph, file=str(tmp_path / "rules.tsv"))) == counts(rules)


def test_other_peoples_rules(tmp_path, caplog):
    schema, path = small(2).schema, tmp_path / "rules.txt"
    path.write_text(
        "9\t3\t0.33\tr0(X,Y) <= r1(Y,X)\n9\t3\t0.33\tr0(X,Y) <= r1(A,X), "
        "r2(A,Y)\n9\t3\t0.33\tr0(X,e1) <= r1(X,A)\n"
        "9\t3\t0.33\tr0(X,e1) <= \n9\t3\t0.33\tr0(X,Y) <= r1(X,A), r1(A,B), r1(B,Y)\n"
    )
    assert read_rules(path, schema)[BODY].tolist() == [(0, 0, 4, 4), (0, 1, 4, 2)]
    assert "Skipped 3 rules" in caplog.text and "1 with more than two body atoms" in caplog.text
    path.write_text(
        "Starting the mining phase...\n?e  <r2>  ?b  ?e  <r1>  ?a   => ?a  <r0>  ?b\t0.1\n"
    )
    assert read_rules(path, schema)[BODY].tolist() == [(0, 1, 4, 2)]
    for rule, message in [
        ("?a r1 ?c ?c r1 ?d ?d r1 ?b => ?a r0 ?b", r"'\?a r1 \?c .* more than two body atoms"),
        ("?a r1 e3 => ?a r0 ?b", "constant"),
        ("?a r1 ?c => ?a r0 ?b", "not a pair or a path"),
        ("?a r11 ?b => ?a r0 ?b", "line 1: Unknown relation 'r11'"),
        ("no rules here", "no usable rule"),
    ]:
        path.write_text(rule)
        with pytest.raises(dglwa.InputError, match=message):
            read_rules(path, schema)


def test_with_no_rules_every_weight_is_one_and_the_user_is_told(cli, tmp_path):
    (tmp_path / "g.tsv").write_text("a\tr\tb\nb\tr\tc\n")
    notices = cli("weights", tmp_path / "g.tsv", "--out", tmp_path / "w.tsv").err
    assert (
        tmp_path / "w.tsv"
    ).read_text() == "a\tr\tb\t1\nb\tr\tc\t1\n" and "min_head_size" in notices


def test_a_hub_is_counted_exactly_and_too_much_work_is_refused():
    leaves = np.arange(1, 100_001)
    hub = (leaves, 0 * leaves)
    g = dgl.heterograph({("n", "in", "n"): hub, ("n", "knows", "n"): (leaves[::2], leaves[1::2])})
    rules = dglwa.mine_rules(g, min_pca=0)
    assert (
        dict(zip(rules.texts(), rules.table["body_size"], strict=True))[
            "?a  in  ?f  ?b  in  ?f   => ?a  knows  ?b"
        ]
        == 10**10
    )
    for limit in ({"max_steps": 10}, {"max_edges": 10}):
        with pytest.raises(dglwa.InputError, match=f"rules.{next(iter(limit))}"):
            dglwa.RuleWeights(**limit)(g)


def test_held_out_triples_never_shape_rule_weights(family):
    direct = dglwa.fit(dglwa.read_graph(family), **QUICK, epochs=1, weights="rules")
    transformed = dglwa.fit(dglwa.RuleWeights()(dglwa.read_graph(family)), **QUICK, epochs=1)
    alone = weigh_triples(FlatGraph.whole(direct.flat.schema, direct.flat.train))["weight"]
    np.testing.assert_array_equal(transformed.start.rule_weight, alone)
    assert torch.equal(direct.embeddings(), transformed.embeddings())
    product = dglwa.fit(
        dglwa.RuleWeights(product=True)(dglwa.read_graph(family)), **QUICK, epochs=1
    )
    np.testing.assert_allclose(
        product.start.rule_weight,
        np.array(alone) * direct.start.scaling(direct.flat.train),
        rtol=1e-6,
    )


def reference(data_root, name):
    if not (path := data_root.parent / "reference" / name).exists():
        pytest.skip(f"no {name} in a `reference` folder beside DGLWA_DATA")
    return path


@pytest.mark.parametrize("name", ["umls", "wn18", "nl27k", "cn15k", "ppi5k", "fb15k-237"])
def test_rules_are_identical_to_amies(name, data_root, tmp_path):
    path, rules = reference(data_root, f"amie/{name}.tsv.gz"), dglwa.mine_rules(data_root / name)
    rules.write(tmp_path / "ours.tsv")
    ours, theirs = (
        dict(
            zip(
                read_rules(file, rules.schema)[BODY].tolist(),
                (line.split("\t")[4:] for line in text.splitlines()[1:]),
                strict=True,
            )
        )
        for file, text in (
            (tmp_path / "ours.tsv", (tmp_path / "ours.tsv").read_text()),
            (path, gzip.decompress(path.read_bytes()).decode()),
        )
    )
    assert ours == theirs


@pytest.mark.parametrize("name", ["umls", "wn18"])
def test_weights_match_plain_enumeration(name, data_root):
    keys = ["head", "relation", "tail"]
    expected = pd.read_csv(
        reference(data_root, f"rule-weights/{name}.tsv.gz"),
        sep="\t",
        dtype=dict.fromkeys(keys, str),
    )
    for measure in MEASURES:
        both = weigh_triples(data_root / name, measure=measure).to_pandas().merge(expected, on=keys)
        assert len(both) == len(expected) and (both["weight"] - both[measure]).abs().max() < 1e-4
