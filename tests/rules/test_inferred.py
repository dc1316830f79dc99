"""The groundings whose head is not in training, against brute force."""

import dglwa  # isort: skip
from collections import Counter

import dgl
import numpy as np
import pytest
import torch
from helpers import as_tuples, random_graph

from dglwa.rules.inferred import infer


def brute_force(graph, rules):
    weight = dict(zip(as_tuples(graph.train), graph.train.weight.tolist(), strict=True))
    number, entities = graph.schema.relations.index, range(graph.schema.num_entities)
    found = Counter()
    for rule in rules:
        middles = entities if "?f" in str(rule) else [None]
        for a, b, f in ((a, b, f) for a in entities for b in entities for f in middles):
            at = {"?a": a, "?b": b, "?f": f}
            head, *body = ((at[s], number(r), at[o]) for s, r, o in (rule.head, *rule.body))
            if head not in weight and all(triple in weight for triple in body):
                found[head, (*(weight[triple] for triple in body), 1.0)[:2]] += 1
    return found


def counted(inferred):
    return Counter(zip(as_tuples(inferred.heads), map(tuple, inferred.body.tolist()), strict=True))


def chain(u, v, tmp_path, weight=None):
    """A graph of one relation, and its transitive rule as read from a file."""
    g = dgl.heterograph({("n", "r", "n"): (u, v)})
    g.edata["weight"] = torch.ones(len(u)) if weight is None else torch.tensor(weight)
    (tmp_path / "rules.txt").write_text("?a  r  ?f  ?f  r  ?b   => ?a  r  ?b\n")
    return g, dglwa.mine_rules(g, file=tmp_path / "rules.txt")


def test_groundings_of_every_shape_equal_brute_force():
    graph = random_graph(entities=8, relations=3, count=120)
    rules = dglwa.mine_rules(graph, min_head_size=1, min_pca=0.01)
    assert {(len(r.body), "?f" in str(r)) for r in rules} == {(1, False), (2, False), (2, True)}
    expected = brute_force(graph, rules)
    assert counted(infer(graph, rules, 10**6, 0)) == expected
    some = [counted(infer(graph, rules, 50, seed)) for seed in (0, 0, 1)]
    assert some[0] == some[1] != some[2]
    assert some[0].total() == 50 and not some[0] - expected


def test_a_worked_example_leaves_out_known_facts_and_non_links(tmp_path):
    # The paths are 0-1-2, 0-1-3, 0-1-4 and 5-6-7. Training has 0-2, and says that 0-4 is false.
    u, v = [0, 1, 1, 1, 0, 0, 5, 6, 5], [1, 2, 3, 4, 2, 4, 6, 7, 7]
    g, rules = chain(u, v, tmp_path, weight=[0.5, 1, 0.75, 1, 1, 0, 0.25, 1, 1])
    g.edata["train_mask"], g.edata["test_mask"] = torch.arange(9) < 8, torch.arange(9) == 8
    inferred = dglwa.rules.sample_groundings(g, rules)
    assert torch.stack(inferred.edges(), 1).tolist() == [[0, 3], [5, 7]]  # test hides nothing
    assert inferred.edata["body"].tolist() == [[0.5, 0.75], [0.25, 1]]
    assert dglwa.nn.LinkModel(g, dglwa.nn.DistMult(1, 4))(inferred).shape == (2,)


def test_a_hub_with_a_billion_paths_is_sampled_evenly(tmp_path):
    n = 32_000
    sources, sinks, hub = list(range(1, n + 1)), list(range(n + 1, 2 * n + 1)), [0] * n
    g = dgl.heterograph({("n", "r", "n"): (sources + hub, hub + sinks)})
    rules = chain([0, 1], [1, 2], tmp_path)[1]
    u, v = dglwa.rules.sample_groundings(g, rules, most=8000).edges()
    assert len(torch.stack([u, v]).unique(dim=1).T) == 8000
    assert u.min() >= 1 and u.max() <= n < v.min()
    cells = np.histogram2d(u - 1, v - n - 1, 2, [[0, n], [0, n]])[0]
    np.testing.assert_allclose(cells, 2000, rtol=0.1)


def test_a_rule_of_the_wrong_node_types_infers_nothing(tmp_path):
    g = dgl.heterograph({("a", "p", "b"): ([0], [1]), ("a", "q", "a"): ([0], [1])})
    (tmp_path / "rules.txt").write_text("?a  p  ?b   => ?a  q  ?b\n?b  q  ?a   => ?a  q  ?b\n")
    inferred = dglwa.rules.sample_groundings(g, dglwa.mine_rules(g, file=tmp_path / "rules.txt"))
    assert torch.stack(inferred.edges(), 1).tolist() == [[1, 0]]


def test_unscaled_weights_are_refused(tmp_path):
    with pytest.raises(dglwa.InputError, match="within 0 to 1, and one is 900"):
        dglwa.rules.sample_groundings(*chain([0, 1], [1, 2], tmp_path, weight=[900.0, 1.0]))
