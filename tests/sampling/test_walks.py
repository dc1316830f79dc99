"""Weighted walks against their weights, and skip-gram's pairs against the walks."""

import dglwa  # isort: skip
from collections import Counter

import dgl
import numpy as np
import pytest
import torch

from dglwa.sampling import Uniform, WalkLoader, WalkSampler


def star():
    """Node 0 has facts of weight 1, 2 and 5, the last inwards; a non-link; and a test edge."""
    g = dgl.graph(([0, 0, 3, 0, 0], [1, 2, 0, 4, 5]))
    g.edata["weight"] = torch.tensor([1.0, 2, 5, 0, 9])
    g.edata["train_mask"], g.edata["test_mask"] = torch.arange(5) < 4, torch.arange(5) == 4
    return g


@pytest.mark.parametrize(("weighted", "odds"), [(True, [1, 2, 5]), (False, [1, 1, 1])])
def test_steps_follow_the_training_weights(weighted, odds):
    walks = WalkSampler(star(), 3, weighted)([0] * 10_000)
    assert not walks.nodes[:, 2].any()
    for step in (1, 3):
        shares = np.bincount(walks.nodes[:, step], minlength=6) / 10_000
        np.testing.assert_allclose(shares, [0, *np.divide(odds, sum(odds)), 0, 0], rtol=0.08)
    assert torch.equal(walks.weights[:, 0], torch.tensor([0, 1.0, 2, 5])[walks.nodes[:, 1]])
    assert torch.equal(walks.relations[:, 0] == 1, walks.nodes[:, 1] == 3)


def test_a_seed_repeats_on_any_number_of_threads():
    sampler, before, walks = WalkSampler(star()), dgl.utils.get_num_threads(), []
    for threads, seed in ((1, 7), (2, 7), (before, 8)):
        dgl.utils.set_num_threads(threads)
        walks.append(sampler([0] * 500, seed).nodes)
        assert dgl.utils.get_num_threads() == threads
    assert torch.equal(walks[0], walks[1]) and not torch.equal(walks[0], walks[2])


def test_pairs_lie_within_the_window_and_negatives_have_the_contexts_type():
    # Each user has one item, so a walk can only go back and forth.
    g = dgl.heterograph({("user", "buys", "item"): (range(5), range(5))})
    loader, pairs = WalkLoader(g, Uniform(k=3), batch_size=4, length=3, window=2), Counter()
    batches = list(loader)
    for positive, negative in batches:
        (centre, context), (anchor, false) = (
            torch.where(x.edata["asks_head"], torch.stack(x.edges()[::-1]), torch.stack(x.edges()))
            for x in (positive, negative)
        )
        pairs.update(zip(centre.tolist(), context.tolist(), strict=True))
        assert torch.equal(anchor, centre.repeat_interleave(3))
        assert torch.equal(false // 5, context.repeat_interleave(3) // 5)
    # The walk a b a b has a-b and b-a three times, and a-a and b-b twice. Both ends start one.
    expected = {(a, a): 4 for a in range(10)} | {(a, (a + 5) % 10): 6 for a in range(10)}
    assert pairs == expected and len(batches) == len(loader)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda g: WalkSampler(g)([5]), "node 5, as it has no training edge"),
        (lambda g: WalkSampler(g, length=0), "length must be 1 or more"),
        (lambda g: WalkLoader(g, window=0), "window must be 1 or more"),
        (lambda g: WalkLoader(g, Uniform(filtered=True)), "cannot be filtered"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(dglwa.InputError, match=message):
        make(star())
