"""The kernels and autograd against the formulas, trained by torch's own optimisers."""

from collections import Counter
from functools import partial
from itertools import compress

import formulas
import networkx as nx
import numpy as np
import plugin  # noqa: F401
import pytest
import torch
from helpers import as_tuples, random_graph

from dglwa._kernels.train.bfloat16 import IS_NATIVE
from dglwa.errors import InputError
from dglwa.graph.triples import FlatGraph
from dglwa.nn.scorers.base import SCORERS
from dglwa.sampling import Bernoulli
from dglwa.training.optimizers import RMSProp
from dglwa.training.options import TrainingOptions
from dglwa.training.steps import choose_stepper
from dglwa.training.table import Table
from dglwa.training.trainer import Trainer

ADAM = {"optimizer": "adam", "learning_rate": 0.01}
SGD = {"optimizer": "sgd", "learning_rate": 0.3}
RMSPROP = {"optimizer": "rmsprop", "learning_rate": 0.01}
SHARED = {"shared": True, "negatives": 19}
OPTIMIZERS = {
    "adam": torch.optim.SparseAdam,
    "adagrad": torch.optim.Adagrad,
    "rmsprop": partial(torch.optim.Adam, betas=(0.0, 0.999)),
    "sgd": torch.optim.SGD,
}
CASES = [
    (
        "FusedPairs",
        {
            "model": "transe",
            "loss": "margin",
            "weighting": "waext",
            "negative_weight": "mean",
            "constraint": "unit",
        }
        | ADAM,
    ),
    (
        "FusedPairs",
        {
            "model": "transe",
            "model_options": {"p": 2},
            "loss": "margin",
            "pairing": "all",
            "negatives": 2,
            "weighting": "rw",
            "activation": "linear",
        }
        | SGD,
    ),
    (
        "FusedPairs",
        {
            "model": "transh",
            "loss": "margin",
            "weighting": "waext",
            "activation": "dynamic",
            "base": 0.5,
            "negative_weight": 0.5,
            "penalty": "length",
            "relation_penalty": "orthogonal",
            "relation_constraint": "normal",
        }
        | SGD,
    ),
    (
        "FusedPairs",
        {
            "model": "transh",
            "model_options": {"squared": True},
            "weighting": "focuse",
            "beta_epochs": 3,
            "shift": 9.21,
            "nearby": 2,
            "constraint": "ball",
            "filtered": True,
        }
        | SHARED
        | SGD,
    ),
    (
        "FusedPairs",
        {
            "model": "distmult",
            "loss": "softplus",
            "sigmoid": True,
            "negatives": 3,
            "sampler": "bernoulli",
            "penalty": "n3",
            "relation_penalty": "norm",
        }
        | SGD,
    ),
    (
        "FusedPairs",
        {
            "model": "complex",
            "loss": "softplus",
            "weighting": "waext",
            "negative_weight": "1-mean",
            "shift": 0.5,
            "penalty": "norm",
            "relation_penalty": "l2",
        }
        | ADAM,
    ),
    (
        "FusedPairs",
        {
            "model": "rotate",
            "loss": "adversarial",
            "temperature": 0.5,
            "margin": 3,
            "negatives": 17,
            "reciprocal": True,
            "nearby": 2,
        }
        | RMSPROP,
    ),
    (
        "FusedProducts",
        {
            "model": "complex",
            "init_scale": 0.5,
            "penalty": "n3",
            "relation_penalty": "n3",
            "reciprocal": True,
            "popular": 0.5,
            "nearby": 3,
            "filtered": True,
        }
        | SHARED,
    ),
    (
        "FusedProducts",
        {
            "model": "distmult",
            "shared": True,
            "negatives": "all",
            "loss": "margin",
            "weighting": "none",
        }
        | SGD,
    ),
    (
        "FusedPairs",
        {"model": "transr", "loss": "margin", "weighting": "rw", "activation": "linear"} | SGD,
    ),
    (
        "FusedProducts",
        {"model": "hole", "init_scale": 0.3, "weighting": "focuse", "beta": 0.2} | SHARED | SGD,
    ),
    ("FusedPairs", {"model": "hole", "dim": 107, "loss": "margin", "constraint": "unit"} | SGD),
    ("Autograd", {"model": "skipgram", "loss": "softplus", "negatives": 3} | SGD),
    ("Autograd", {"model": "pairre", "loss": "margin", "negatives": 2, "penalty": "l2"} | SGD),
    ("Autograd", {"model": "pairre", "loss": "softplus", "shared": True, "negatives": 5} | SGD),
]


def test_every_scorer_has_a_case():
    assert {case["model"] for _, case in CASES} == SCORERS.classes.keys()


def reference_step(options, tables, optimizer, batch, mean, epoch):
    (entities, relations), n, k = tables, len(batch), len(batch.offsets)
    is_complex, uses, terms = options.model in ("complex", "rotate"), [Counter(), Counter()], []
    for i, (anchor, relation, flipped, answer) in enumerate(
        zip(*(c.tolist() for c in batch.examples), strict=True)
    ):
        negatives = [*batch.shared.tolist(), *batch.own[i].tolist()]
        ends = [(e, anchor) if flipped else (anchor, e) for e in [answer, *negatives]]
        scores = torch.stack(
            [
                formulas.score(
                    options.model,
                    entities[h],
                    relations[relation],
                    entities[t],
                    **options.model_options,
                )
                for h, t in ends
            ]
        )
        pos, neg, factor = formulas.weighted(
            options, scores[0], scores[1:], float(batch.weight[i]), mean, epoch
        )
        counts = ~np.isin(negatives, batch.known.ids[batch.known.start[i] : batch.known.stop[i]])
        terms.append((pos, (neg + torch.from_numpy(batch.offsets))[counts], factor))
        for pair, share in zip(ends, [1] + [0 if options.shared else 1 / k] * k, strict=True):
            uses[1][relation] += share / n
            for entity in pair:
                uses[0][entity] += share / n
    if options.pairing == "all":
        terms = [(pos, torch.cat([t[1] for t in terms]), factor) for pos, _, factor in terms]
        k = n * k
    loss = sum(factor * formulas.loss(options, pos, neg, k) for pos, neg, factor in terms)
    total = loss / n
    for table, used, kind in zip(
        tables, uses, (options.penalty, options.relation_penalty), strict=True
    ):
        for row, share in used.items():
            total = total + 0.05 * (
                1 if kind in ("length", "orthogonal") else share
            ) * formulas.penalty(kind, table[row], is_complex)
    for table, used, slope in zip(tables, uses, torch.autograd.grad(total, tables), strict=True):
        rows = torch.tensor(sorted(used))
        sparse = torch.sparse_coo_tensor(
            rows[None], slope[rows], slope.shape, check_invariants=True
        )
        table.grad = slope if options.optimizer == "rmsprop" else sparse
    optimizer.step()
    formulas.constrain(options.constraint, entities.data)
    formulas.constrain(options.relation_constraint, relations.data)
    return loss.item()


@pytest.mark.parametrize(
    ("path", "case"), CASES, ids=[f"{i}-{case['model']}" for i, (_, case) in enumerate(CASES)]
)
def test_all_paths_take_the_same_steps(path, case):
    graph = random_graph(count=34 if case.get("shared") else 70, entities=23)
    settings = {
        "dim": 10,
        "batch_size": 50,
        "penalty_weight": 0.05,
        "relation_penalty_weight": 0.05,
    } | case
    options = TrainingOptions.parse(settings)
    trainers = [
        Trainer(graph, TrainingOptions.parse(settings | {"fused": fused}))
        for fused in (True, False)
    ]
    steppers = [choose_stepper(trainer) for trainer in trainers]
    assert [type(stepper).__name__ for stepper in steppers] == [path, "Autograd"]
    tables = [
        table.values.double().requires_grad_()
        for table in (trainers[0].entities, trainers[0].relations)
    ]
    start = tables[0].detach().clone()
    optimizer = OPTIMIZERS[options.optimizer](tables, lr=options.learning_rate)
    for epoch in (1, 2):
        for batch in trainers[0].batches(epoch, 0):
            mean = float(graph.train.weight.mean())
            expected = sum(
                reference_step(options, tables, optimizer, part, mean, epoch)
                for part in batch.split(50)
            )
            assert [stepper(batch) for stepper in steppers] == pytest.approx(
                [expected] * 2, rel=2e-4
            )
    assert (tables[0] - start).abs().max() > 0.01
    for trainer in trainers:
        torch.testing.assert_close(
            [trainer.entities.values.double(), trainer.relations.values.double()],
            tables,
            atol=2e-4,
            rtol=0,
        )


def dealt(graph, epoch=1, **settings):
    dealer = Trainer(graph, TrainingOptions.parse(settings | {"dim": 2})).dealer
    return [batch for block in range(dealer.blocks) for batch in dealer.block(epoch, block)]


def triples_of(batch, answers):
    anchor, relation, flipped, _ = (column.tolist() for column in batch.examples)
    return [
        (b, r, a) if f else (a, r, b)
        for a, r, f, b in zip(anchor, relation, flipped, answers.tolist(), strict=True)
    ]


@pytest.mark.parametrize("shared", [False, True])
def test_an_epoch_holds_each_triple_with_its_weight(shared):
    graph = random_graph(count=2000)
    batches = dealt(graph, shared=shared, batch_size=2)
    seen = Counter(
        pair
        for b in batches
        for pair in zip(triples_of(b, b.examples.answer), b.weight.tolist(), strict=True)
    )
    assert seen == dict.fromkeys(
        zip(as_tuples(graph.train), graph.train.weight.tolist(), strict=True), 1 + shared
    )
    assert (
        batches[0].weight.tolist()
        != dealt(graph, 2, shared=shared, batch_size=2)[0].weight.tolist()
    )


def test_filtered_negatives_are_uniform_over_what_train_lacks():
    graph = random_graph(entities=8, count=100)
    (batch,) = dealt(graph, filtered=True, negatives=2000)
    train = set(as_tuples(graph.train))
    for i in range(10):
        one = batch.take(np.full(8, i))
        free = [e for e, triple in enumerate(triples_of(one, np.arange(8))) if triple not in train]
        counts = Counter(batch.own[i].tolist())
        assert sorted(counts) == free and min(counts.values()) > 0.7 * 2000 / len(free)


def test_nearby_negatives_are_the_anchor_and_its_neighbours_and_never_in_train():
    graph = random_graph(entities=300, count=900)
    (batch,), (plain,) = dealt(graph, nearby=3), dealt(graph, negatives=4)
    train, anchor = set(as_tuples(graph.train)), batch.examples.anchor.tolist()
    near = nx.Graph([(h, t) for h, _, t in train])
    for steps in range(3):
        walked = batch.own[:, steps] != plain.own[:, steps]
        assert walked.mean() > 0.5
        assert not train & set(compress(triples_of(batch, batch.own[:, steps]), walked))
        pairs = compress(zip(anchor, batch.own[:, steps].tolist(), strict=True), walked)
        assert max(nx.shortest_path_length(near, a, b) for a, b in pairs) == steps


def test_rmsprop_makes_up_the_decay_of_a_resting_row():
    table, dense = Table(torch.ones(2, 3), RMSProp, 0.1), torch.ones(2, 3, requires_grad=True)
    optimizer = OPTIMIZERS["rmsprop"]([dense], lr=0.1)
    for step in range(1, 901):
        row = int(step % 300 == 0)
        dense.grad = torch.zeros(2, 3).index_fill(0, torch.tensor(row), (-1.0) ** step * step)
        optimizer.step()
        table.update(np.int32([row]), dense.grad[row, None], np.float32([0]), step)
    torch.testing.assert_close(table.values, dense.detach(), atol=1e-3, rtol=1e-4)


def test_bernoulli_corrupts_the_side_that_is_less_likely_true():
    graph = random_graph(entities=40, relations=1, count=1500)
    fan = FlatGraph.whole(graph.schema, graph.train[graph.train.head < 4])
    assert Bernoulli().head_shares(fan.schema, fan.train)[0] == pytest.approx(40 / 44, abs=0.01)
    flipped = np.concatenate(
        [dealt(fan, e, sampler="bernoulli")[0].examples.flipped for e in range(1, 20)]
    )
    assert flipped.mean() == pytest.approx(40 / 44, abs=0.03)


def test_a_complete_graph_is_refused_and_a_full_query_turns_round():
    graph = random_graph(entities=4, relations=1, count=16)
    whole = graph.everything()
    with pytest.raises(InputError, match="has no negative"):
        dealt(FlatGraph.whole(graph.schema, whole), filtered=True)
    (batch,) = dealt(FlatGraph.whole(graph.schema, whole[whole.head == 0]), filtered=True)
    assert batch.examples.flipped.all() and (batch.own != 0).all()


@pytest.mark.skipif(not IS_NATIVE, reason="this CPU has no bfloat16 product")
@pytest.mark.parametrize(("dim", "negatives", "batch"), [(10, 33, 47), (32, 300, 500)])
def test_bfloat16_steps_are_those_of_floats_to_within_its_rounding(dim, negatives, batch):
    def moved(bfloat16):
        settings = {"dim": dim, "negatives": negatives, "batch_size": batch, "bfloat16": bfloat16}
        settings |= {"shared": True, "nearby": 2, "init_scale": 0.5, "optimizer": "sgd"}
        settings |= {"filtered": True, "device": "cpu"}
        trainer = Trainer(random_graph(entities=350, count=700), TrainingOptions.parse(settings))
        before, stepper = trainer.entities.values.clone(), choose_stepper(trainer)
        for part in trainer.batches(1, 0):
            stepper(part)
        return trainer.entities.values - before

    exact, rounded = moved(False), moved(True)
    assert 1e-5 < (exact - rounded).norm() / exact.norm() < 5e-3
