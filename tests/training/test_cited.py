"""The rule losses, the noise-tolerant loss and ProbWalk, from their formulas to a whole run."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import QUICK, TESTS, random_graph
from torch.nn.functional import huber_loss

import dglwa
from dglwa.graph.triples import Triples
from dglwa.rules.inferred import Inferred
from dglwa.sampling.dealer import Dealer
from dglwa.sampling.samplers import Shared, Uniform
from dglwa.training.options import TrainingOptions
from dglwa.training.steps import choose_stepper
from dglwa.training.trainer import Trainer

SMALL = QUICK | {"fused": False, "patience": 0, "decay_epochs": 0, "batch_size": 256}
METHODS = {
    "rules": {"rule_loss": "lukasiewicz"},
    "both": {"rule_loss": "product", "loss": "tolerant", "model": "transe", "negatives": 4},
    "walks": {"walk_length": 4},
}


def test_rule_losses_on_a_worked_example():
    body = torch.tensor([[0.9, 0.7], [0.9, 0.7], [0.3, 0.4], [0.8, 1.0]])
    head = torch.tensor([0.5, 0.9, 0.0, 0.5])
    assert dglwa.nn.LukasiewiczRuleLoss()(head, body) == pytest.approx((0.1**2 + 0.3**2) / 4)
    errors = np.array([0.13, 0.27, 0.12, 0.3])
    assert dglwa.nn.ProductRuleLoss()(head, body) == pytest.approx(np.mean(errors**2))


def test_the_tolerant_loss_on_a_worked_example():
    loss = dglwa.nn.NoiseTolerantLoss(slack_penalty=0.5)
    pos, neg = torch.tensor([0.1, 0.5, 0.9]).logit(), torch.zeros(3, 1)
    with loss.using(torch.tensor([[0.3, 0.4]] * 3)):  # the band is from 0.41 to 0.66
        got = loss(pos, neg, torch.full((3,), 0.5))
        with pytest.raises(dglwa.InputError, match="each of 2 triples"):
            loss(pos[:2], neg[:2], torch.ones(2))
    torch.testing.assert_close(got, torch.tensor([0.31, 0, 0.24]) ** 2 + 0.5 * 0.25 + 0.5**2)


def test_learned_slack_comes_to_hubers_loss():
    loss, estimate = dglwa.nn.NoiseTolerantLoss(slack_penalty=0.4), torch.linspace(0, 1, 8)
    weight, slack = torch.full((8,), 0.55), loss.new_slack(8).requires_grad_()
    huber = 2 * huber_loss(estimate, weight, reduction="none", delta=0.2)
    torch.testing.assert_close(loss.error(estimate, weight), huber)
    for _ in range(200):
        with loss.using(slack):
            learned = loss.error(estimate, weight)
        slack.data -= 0.5 * torch.autograd.grad(learned.sum(), slack)[0]
    torch.testing.assert_close(learned, huber, atol=1e-4, rtol=0)


@pytest.mark.parametrize("share", [(0, 1), (2, 7)])
@pytest.mark.parametrize("sampler", [Uniform(), Shared(5, False, 0, 0)])
def test_a_batch_names_its_triples(sampler, share):
    graph = random_graph()
    for batch in Dealer(graph, sampler, 50, reciprocal=True, share=share).block(1, 0):
        anchor, directed, _, answer = batch.examples
        dealt = Triples.answering(graph.schema, anchor, directed, answer)
        assert (dealt.keys(graph.schema) == graph.train[batch.triple].keys(graph.schema)).all()


def test_one_step_descends_the_sum_of_all_terms():
    graph, body = random_graph(), np.float32([[0.9, 0.8]])
    settings = {"model": "distmult", "dim": 10, "loss": "tolerant", "weighting": "none"}
    settings |= {"rule_loss": "product", "rule_weight": 0.7, "optimizer": "sgd", "fused": False}
    trainer = Trainer(
        graph, TrainingOptions.parse(settings), inferred=Inferred(Triples.of([3], [1], [5]), body)
    )
    (batch,) = trainer.batches(1, 0)
    names = "entities", "scorer.relation", "loss.line"
    e, r, line = leaves = [trainer.parameters()[name].clone().requires_grad_() for name in names]

    def f(head, relation, tail):
        return (line[0] * (e[head] * r[relation] * e[tail]).sum(-1) + line[1]).sigmoid()

    anchor, relation, _, answer = batch.examples
    excess = f(anchor, relation, answer) - torch.from_numpy(batch.weight)
    each = (excess.abs() - 0.01).relu() ** 2 + 0.4 * 0.02
    total = (each + f(anchor, relation, batch.own[:, 0]) ** 2).mean()
    total = total + 0.7 * (f(3, 1, 5) - 0.72) ** 2
    assert choose_stepper(trainer)(batch) / len(batch) == pytest.approx(total.item(), rel=1e-5)
    for name, leaf, grad in zip(names, leaves, torch.autograd.grad(total, leaves), strict=True):
        torch.testing.assert_close(trainer.parameters()[name], leaf - 0.1 * grad, atol=1e-6, rtol=0)
    # Only the side on which an estimate lies far outside its band gets more room.
    has_grown = trainer.slack.values[batch.triple] > 0.1
    assert torch.equal(has_grown, torch.stack([-excess, excess], 1) > 0.21)


def test_the_users_rule_raises_what_it_infers(family, tmp_path):
    (rules := tmp_path / "rules.txt").write_text("?b  likes  ?a   => ?a  sibling  ?b\n")
    settings = SMALL | {"epochs": 15, "validate_every": 15, "loss": "logistic", "nearby": 0}
    plain = dglwa.fit(family, **settings)
    ruled = dglwa.fit(
        family, **settings, rule_loss="lukasiewicz", rule_weight=1, rules={"file": str(rules)}
    )
    train, (likes, sibling) = plain.flat.train, plain.flat.schema.relation_ids(["likes", "sibling"])
    bodies = train[train.relation == likes].reversed()
    heads = replace(bodies, relation=np.full_like(bodies.relation, sibling))
    before, after = (np.median(run.model.score_triples(heads)) for run in (plain, ruled))
    assert before < 0 < after and "of 1 rule." in ruled.record.notices[1]


@pytest.mark.parametrize("name", METHODS)
def test_a_run_resumes_exactly_refits_and_reloads(name, family, tmp_path):
    settings = SMALL | METHODS[name] | {"refit": True, "validate_every": 2}
    whole = dglwa.fit(family, **settings, epochs=4)
    dglwa.fit(family, tmp_path / "run", **settings, epochs=2)
    dglwa.fit(None, tmp_path / "run", resume=True, epochs=4)
    loaded = dglwa.load(tmp_path / "run")
    assert loaded.history == whole.history
    assert whole.history[-1]["loss"] < whole.history[0]["loss"]
    for key, values in whole.parameters.items():
        np.testing.assert_array_equal(loaded.parameters[key], values)
    assert not np.array_equal(loaded.parameters["served"], loaded.parameters["entities"])
    (tmp_path / "new.tsv").write_text("new\tsibling\tp0\t300\nnew\tsibling\tp1\t300\n")
    assert loaded.adding(tmp_path / "new.tsv").predict(head="new", relation="sibling")


def test_probwalk_trains_from_its_preset_and_meets_the_evaluator(family, cli, tmp_path):
    flags = ["--dim", 10, "--epochs", 10, "--set", "fused=false", "--set", "refit=false"]
    flags += ["--set", "calibrate=false", "--set", "estimate_weights=false"]
    preset = TESTS.parent / "configs/cited/probwalk.yaml"
    cli("train", family, "--config", preset, "--out", tmp_path / "run", *flags)
    run = dglwa.load(tmp_path / "run")
    metrics = dglwa.evaluation.LinkEvaluator(run.graph)(run.model).metrics
    assert metrics["both"]["mrr"] == pytest.approx(run.metrics["test"]["both"]["mrr"])
    assert metrics["relations"]["sibling"]["hits@10"] > 0.3  # chance is 0.06


def test_weights_steer_the_walks_unless_turned_off():
    graph = random_graph()
    other = replace(graph, train=replace(graph.train, weight=graph.train.weight**4))
    for weighted in (True, False):
        settings = SMALL | {"walk_length": 4, "weighted_walks": weighted, "epochs": 1}
        first, second = (dglwa.fit(g, **settings).embeddings() for g in (graph, other))
        assert torch.equal(first, second) != weighted


@pytest.mark.parametrize("name", METHODS)
def test_an_unweighted_graph_is_told_what_that_means(name, family):
    run = dglwa.fit(family, **SMALL | METHODS[name], epochs=1, data={"weight_column": "none"})
    assert any(notice.startswith("With equal weights") for notice in run.record.notices)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rule_loss": "product"}, "the graph has no rules"),
        ({"rule_loss": "product", "loss": "softmax"}, "a loss that estimates weights"),
        ({"rule_loss": "product", "weights": "rules"}, "within 0 to 1"),
        ({"rule_loss": "product", "model": "paths"}, "takes no rule_loss"),
        ({"rule_weight": 2}, "need a rule_loss"),
        ({"slack_penalty": 0.1, "loss": "logistic"}, "needs loss = tolerant"),
        ({"window": 3}, "need a walk_length"),
        ({"walk_length": 4, "model": "transe"}, "needs model = skipgram"),
        ({"walk_length": 4, "weighting": "waext"}, "has no weight"),
        ({"walk_length": 4, "loss": "logistic"}, "has no weight"),
        ({"walk_length": 4, "nearby": 2}, "filtered or nearby"),
    ],
)
def test_contradictions_are_refused(settings, message):
    with pytest.raises(dglwa.InputError, match=message):
        dglwa.fit(random_graph(), **SMALL | settings)
