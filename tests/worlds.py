"""Seeded graphs whose truth is known, made and read through documented names only."""

import dglwa  # isort: skip
import dgl
import numpy as np
import torch

MODEL_ALONE = {
    "dim": 10,
    "blend": False,
    "calibrate": False,
    "estimate_weights": False,
    "refit": False,
}
MASKS = {"train": "train_mask", "valid": "val_mask", "test": "test_mask"}


def random_pairs(count, heads, tails, seed=0):
    """Distinct pairs with no loops, drawn uniformly, so that nothing can be learned."""
    u, v = np.divmod(np.random.default_rng(seed).permutation(heads * tails), tails)
    return u[u != v][:count], v[u != v][:count]


def random_rows(count=4000, entities=300, relations=1, seed=0):
    u, v = random_pairs(count, entities, entities, seed)
    return [
        (f"e{a}", f"r{i % relations}", f"e{b}") for i, (a, b) in enumerate(zip(u, v, strict=True))
    ]


def random_shop(seed=0):
    return dgl.heterograph(
        {("user", "buys", "item"): random_pairs(4000, 300, 300, seed)}, {"user": 300, "item": 300}
    )


def grouped(count=4000, entities=400, relations=3, seed=0, size=10):
    """Heads, relations and tails. Each relation leads from a group to one other."""
    rng = np.random.default_rng(seed)
    leads_to = np.stack([rng.permutation(entities // size) for _ in range(relations)])
    drawn = rng.choice(entities * relations * size, count, replace=False)
    head, relation, place = np.unravel_index(drawn, (entities, relations, size))
    return head, relation, size * leads_to[relation, head // size] + place


def grouped_rows(*args, **settings):
    return [
        (f"e{h}", f"r{r}", f"e{t}") for h, r, t in zip(*grouped(*args, **settings), strict=True)
    ]


def as_rows(head, relation, tail, weight):
    return [
        (f"e{h}", f"r{r}", f"e{t}", w)
        for h, r, t, w in zip(head, relation, tail, np.asarray(weight).tolist(), strict=True)
    ]


def with_masks(g, seed=0):
    rng = np.random.default_rng(seed)
    for edge_type in g.canonical_etypes:
        split = rng.choice(3, g.num_edges(edge_type), p=[0.8, 0.1, 0.1])
        for i, mask in enumerate(MASKS.values()):
            g.edges[edge_type].data[mask] = torch.from_numpy(split == i)
    return g


def split_of(run, name):
    """{(head, relation, tail): weight}, with labels that carry no `type:`."""
    g, found = run.graph, {}
    labels = {t: [x.removeprefix(f"{t}:") for x in names] for t, names in g.labels.items()}
    for source, relation, target in g.canonical_etypes:
        data = g.edges[source, relation, target].data
        columns = *g.edges(etype=(source, relation, target)), data["weight"]
        for u, v, w in zip(*(c[data[MASKS[name]]].tolist() for c in columns), strict=True):
            found[labels[source][u], relation, labels[target][v]] = w
    return found


def quick_fit(source, *out, **settings):
    return dglwa.fit(source, *out, **MODEL_ALONE | {"epochs": 1} | settings)
