"""No held-out fact reaches training by another name. Only documented names are used."""

import random

import dglwa  # isort: skip
import dgl
import numpy as np
import pandas as pd
import pytest
import torch
from dgl.data.knowledge_graph import build_knowledge_graph
from helpers import write_rows
from worlds import (
    MASKS,
    quick_fit,
    random_pairs,
    random_rows,
    random_shop,
    split_of,
    with_masks,
)


def random_network(seed):
    return dgl.graph(random_pairs(4000, 300, 300, seed), num_nodes=300)


def restated(seed, name, reverse=True, share=1.0):
    rows = random_rows(seed=seed)
    again = [(t, name, h) if reverse else (h, name, t) for h, _, t in rows]
    return rows + again[: int(share * len(rows))]


def with_own_reverse(seed):
    g = with_masks(random_shop(seed), seed)
    u, v = g.edges()
    order = torch.randperm(len(u), generator=torch.Generator().manual_seed(seed))
    both = dgl.heterograph(
        {("user", "buys", "item"): (u, v), ("item", "sold_to", "user"): (v[order], u[order])}
    )
    both.edges["buys"].data.update(g.edata)
    return both


def warm_chain(seed, folder):
    rows = random_rows(6000, seed=seed)
    quick_fit(rows[:3000], folder / "a", dim=32, epochs=20, patience=0, validate_every=99)
    quick_fit(rows[3000:], folder / "b", dim=32, warm_start=folder / "a")
    return rows, {"warm_start": folder / "b"}


def warm_renamed(seed, folder):
    rows = random_rows(seed=seed)
    quick_fit(rows, folder / "a", dim=32, epochs=20, patience=0, validate_every=99)
    turned = [(t, "inverse", h) for h, _, t in rows]
    return turned + random_rows(100, seed=seed + 1), {"warm_start": folder / "a"}


def numbered(seed):
    g = random_network(seed)
    g.edata["etype"] = torch.arange(4000) % 6
    return g


def thinned(g, share):
    torch.manual_seed(0)
    return dgl.DropEdge(share)(g)


def undirected_file(seed, folder):
    pairs = [(h, t) for h, _, t in random_rows(seed=seed)]
    return write_rows(folder / "links.tsv", [("protein1", "protein2"), *pairs])


WAYS_IN = {
    "inverse in a file": lambda s, p: write_rows(p / "g.tsv", restated(s, "inverse")),
    "half an inverse": lambda s, p: restated(s, "inverse", share=0.3),
    "duplicate in a frame": lambda s, p: pd.DataFrame(
        restated(s, "copy", reverse=False), columns=["head", "relation", "tail"]
    ),
    "mirrored pairs": lambda s, p: restated(s, "r0"),
    "undirected file": undirected_file,
    "AddReverse": lambda s, p: dgl.AddReverse()(random_shop(s)),
    "AddReverse on masks": lambda s, p: dgl.AddReverse()(with_masks(random_shop(s), s)),
    "AddReverse in one type": lambda s, p: dgl.AddReverse()(with_masks(random_network(s), s)),
    "own reverse on masks": lambda s, p: with_own_reverse(s),
    "to_homogeneous": lambda s, p: dgl.to_homogeneous(dgl.AddReverse()(random_shop(s))),
    "loops": lambda s, p: dgl.add_self_loop(random_network(s)),
    "loops as a type": lambda s, p: dgl.AddSelfLoop(new_etypes=True)(random_shop(s)),
    "loops after AddReverse on masks": lambda s, p: dgl.add_self_loop(
        dgl.AddReverse()(with_masks(random_network(s), s))
    ),
    "warm start": warm_chain,
    "warm start after a renaming": warm_renamed,
    "AddReverse, thinned": lambda s, p: thinned(dgl.AddReverse()(random_shop(s)), 0.6),
    "AddReverse on relation numbers, thinned": lambda s, p: thinned(
        dgl.AddReverse()(numbered(s)), 0.1
    ),
    "AddReverse on masks, reordered": lambda s, p: dgl.reorder_graph(
        dgl.AddReverse()(with_masks(random_network(s), s)), "rcmk", "dst"
    ),
}


@pytest.mark.parametrize(("seed", "way"), list(enumerate(WAYS_IN)))
def test_on_a_random_graph_every_figure_stays_at_chance(seed, way, tmp_path):
    made = WAYS_IN[way](seed, tmp_path)
    source, settings = made if isinstance(made, tuple) else (made, {})
    run = dglwa.fit(source, dim=32, epochs=8, **settings)
    test = run.metrics["test"]
    assert test["triples"] > 250
    for figures in (test, test.get("blend", test), run.metrics["valid"]):
        # Among 300 candidates chance is 0.021 and 0.035. Each leak gives over 0.1.
        assert max(figures["both"][name] for name in ("mrr", "wa_mrr", "wmrr")) < 0.045
        assert figures["both"]["hits@10"] < 0.075
    assert test["tc"]["auroc"] == pytest.approx(0.5, abs=0.06)


def test_the_run_says_what_it_found(cli, tmp_path):
    rows = restated(0, "inverse") + [(f"e{i}", "r0", f"e{i}") for i in range(300)]
    said = cli("train", write_rows(tmp_path / "g.tsv", rows), "--dim", 10, "--epochs", 1).err
    assert "inverse is the inverse of r0" in said and "300 loops stay in train" in said


def test_other_facts_about_a_pair_and_rare_loops_are_split_freely():
    rows = random_rows()
    rows += [(h, "implied", t) for h, _, t in rows[:2000]]
    rows += [(f"e{i}", "r0", f"e{i}") for i in range(60)]
    run = quick_fit(rows)
    train, test = split_of(run, "train"), split_of(run, "test")
    implied = [(h, "r0", t) in train for h, r, t in test if r == "implied"]
    assert np.mean(implied) == pytest.approx(0.8, abs=0.1) and any(h == t for h, _, t in test)


def test_dense_relations_that_overlap_by_chance_are_not_tied():
    rng = np.random.default_rng(0)
    rows = [(f"e{h}", f"r{r}", f"e{t}") for h, r, t in np.argwhere(rng.random((30, 4, 30)) < 0.6)]
    run = quick_fit(rows)
    linked = {(h, t) for h, _, t in split_of(run, "train")}
    assert np.mean([(h, t) in linked for h, _, t in split_of(run, "test")]) > 0.7


def test_holding_out_one_relation_takes_its_inverse_along():
    run = quick_fit(restated(0, "inverse"), data={"relations": ["r0"]})
    held_out = [(t, "inverse", h) for h, r, t in split_of(run, "test") if r == "r0"]
    assert run.metrics["test"]["triples"] == len(held_out) == pytest.approx(400, abs=2)
    assert not split_of(run, "train").keys() & held_out


def test_nothing_that_a_chain_of_runs_saw_is_held_out_even_once_they_are_gone(tmp_path):
    rows = random_rows(3000)
    first = quick_fit(rows[:1500], tmp_path / "a")
    renamed = [(t, "renamed", h) for h, _, t in rows[1500:] if "e7" not in (h, t)]
    quick_fit(renamed, warm_start=tmp_path / "a").save(tmp_path / "b")
    (tmp_path / "a").rename(tmp_path / "gone")
    last = quick_fit(rows, warm_start=tmp_path / "b")
    seen = [*split_of(first, "train"), *split_of(dglwa.load(tmp_path / "b"), "train")]
    seen = {(h, t) if r == "r0" else (t, h) for h, r, t in seen}
    held_out = {(h, t) for name in ("valid", "test") for h, _, t in split_of(last, name)}
    assert len(held_out) > 400 and not held_out & seen


def test_a_warm_start_follows_types_when_names_and_labels_gain_prefixes(tmp_path):
    g = random_shop()
    g.labels = {t: [f"{t[0]}{i}" for i in range(300)] for t in g.ntypes}
    first = quick_fit(g, tmp_path)
    edges = {("user", "buys", "item"): g.edges(), ("shop", "buys", "item"): ([0, 1], [0, 1])}
    grown = dgl.heterograph(edges)
    grown.labels = g.labels | {"shop": ["u0", "u1"]}
    second = quick_fit(grown, warm_start=tmp_path, learning_rate=1e-9, data={"seed": 1})
    held_out = split_of(second, "test")
    assert len(held_out) > 300 and not held_out.keys() & split_of(first, "train")
    torch.testing.assert_close(second.embeddings()["user"], first.embeddings()["user"])


def test_the_split_follows_its_own_seed_and_not_the_order_of_the_rows():
    rows = random_rows(relations=3)
    shuffled = random.Random(0).sample(rows, len(rows))
    same = [quick_fit(rows), quick_fit(rows, seed=1), quick_fit(shuffled)]
    tests = [split_of(run, "test") for run in [*same, quick_fit(rows, data={"seed": 1})]]
    assert tests[0] == tests[1] == tests[2] and len(tests[0].keys() & tests[3]) < 80


@pytest.mark.parametrize(
    ("header", "options"), [("protein", {}), ("entity", {"undirected": True}), ("entity", {})]
)
def test_read_graph_loses_nothing_that_fit_would_use(header, options, tmp_path):
    rows = [(h, t, i % 7) for i, (h, _, t) in enumerate(random_rows(900)) if h < t]
    path = write_rows(tmp_path / "g.tsv", [(f"{header}1", f"{header}2", "score"), *rows])
    g = dglwa.read_graph(path, **options)
    assert g.num_edges() == len(rows) * (2 if options or header == "protein" else 1)
    direct, through = quick_fit(path, data=options), quick_fit(g)
    assert all(split_of(direct, name) == split_of(through, name) for name in MASKS)
    assert direct.metrics == through.metrics


@pytest.mark.parametrize("feature", [dgl.ETYPE, "etype", "reltype"])
def test_relation_numbers_are_read_under_their_usual_names(feature):
    g = dgl.graph(([0, 0, 1], [1, 1, 2]))
    g.edata[feature] = torch.tensor([[0], [1], [2]])
    found = dglwa.inspect(g)
    assert (found["triples"], found["relations"]) == (3, 3)


def test_the_reversed_copies_in_dgls_data_sets_are_left_out():
    u, v = random_pairs(1000, 100, 100)
    parts = np.split(np.stack([u, np.arange(1000) % 4, v], 1), [800, 900])
    g, (etype, _, *masks) = build_knowledge_graph(100, 4, *parts)
    names = [f"{name}_edge_mask" for name in MASKS] + list(MASKS.values())
    g.edata.update(dict(zip(names, masks, strict=True)) | {"etype": etype})
    found = dglwa.inspect(g)
    assert found["relations"] == 4 and found["splits"] == {"train": 800, "valid": 100, "test": 100}
    assert "1,000 reversed copies" in found["notes"][0]


def test_a_homogeneous_graph_keeps_its_node_types(tmp_path):
    g = dgl.to_homogeneous(random_shop())
    quick_fit(g, tmp_path)
    run = dglwa.load(tmp_path)
    tails = run.predict(head=int(g.edges()[0][0]), top=999, include_known=True)
    assert sorted(int(row["tail"]) for row in tails) == list(range(300))
    g.ndata["h"] = run.graph.ndata["h"] = run.embeddings()


def test_a_list_of_candidates_does_not_apply_to_a_side_that_it_cannot_answer():
    rows = [
        (f"user{u}", "rates", f"film{v}") for u, v in zip(*random_pairs(1000, 100, 40), strict=True)
    ]
    run, films = quick_fit(rows, epochs=20), [f"film{i}" for i in range(40)]
    plain = run.evaluate()["test"]
    for listed in (films, [*films, "user0"], films[:20]):
        found = run.evaluate(candidates=listed)["test"]
        assert found["head"] == plain["head"] and found["raw"]["tail"]["mr"] <= len(listed)
