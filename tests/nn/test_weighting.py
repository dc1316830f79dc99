"""Losses and weighting schemes as modules, and a scheme of one's own."""

import formulas
import numpy as np
import pytest
import torch
from helpers import QUICK, random_graph

import dglwa
from dglwa import nn
from dglwa.nn.weighting.base import WEIGHTINGS

CASES = [
    (
        nn.WaExt(nn.MarginLoss(2.0), "dynamic", 0.5, negative_weight="mean"),
        {
            "weighting": "waext",
            "loss": "margin",
            "margin": 2,
            "activation": "dynamic",
            "base": 0.5,
            "negative_weight": "mean",
        },
    ),
    (
        nn.RW(nn.MarginLoss(1.0, sigmoid=True)),
        {"weighting": "rw", "loss": "margin", "activation": "linear", "sigmoid": True},
    ),
    (
        nn.FocusE(nn.SoftmaxLoss(), 0.1, 4, shift=1),
        {"weighting": "focuse", "beta": 0.1, "beta_epochs": 4, "shift": 1},
    ),
    (
        nn.SampleWeight(nn.AdversarialLoss(3, 0.5), base=2),
        {"loss": "adversarial", "margin": 3, "temperature": 0.5, "base": 2},
    ),
    (
        nn.Unweighted(nn.SoftplusLoss(shift=2)),
        {"weighting": "none", "loss": "softplus", "shift": 2},
    ),
]


@pytest.mark.parametrize(("module", "settings"), CASES)
def test_each_module_follows_its_formula(module, settings):
    torch.manual_seed(0)
    pos = torch.randn(7)
    neg = torch.randn(7, 3)
    weight = torch.rand(7)
    options = dglwa.Config.parse(settings)
    expected = []
    for i in range(7):
        p, n, factor = formulas.weighted(
            options, pos[i], neg[i], float(weight[i]), float(weight.mean()), 3
        )
        expected.append(factor * formulas.loss(options, p, n, 3))
    module.set_epoch(3)
    torch.testing.assert_close(module(pos, neg.flatten(), weight), torch.stack(expected).mean())
    with pytest.raises(dglwa.InputError, match="equally many negatives"):
        module(pos, neg.flatten()[1:], weight)


def test_a_scheme_of_ones_own_is_one_class_and_trains_by_the_kernels(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(WEIGHTINGS, "classes", dict(WEIGHTINGS.classes))

    class Power(nn.Weighting):
        def __init__(self, loss, root=1.0):
            super().__init__(loss)
            self.root = root

        def coefficients(self, weight, epoch):
            return 1, 1, np.float64(self.root) ** weight

    class Doubling(Power):
        def squash(self, scores):
            return 2 * scores

    settings = QUICK | {"epochs": 2, "penalty_weight": 0.01, "init_scale": 0.3}
    caplog.set_level("INFO")
    own = dglwa.fit(
        random_graph(), tmp_path, **settings, weighting=Power, weighting_options={"root": 3}
    )
    assert "by fused kernels" in caplog.text and dglwa.load(tmp_path).config.weighting == "power"
    built_in = dglwa.fit(random_graph(), **settings, weighting="sample", base=3)
    torch.testing.assert_close(own.embeddings(), built_in.embeddings(), atol=1e-4, rtol=0)
    doubled = dglwa.fit(
        random_graph(), **settings, weighting=Doubling, weighting_options={"root": 3}
    )
    assert "by autograd" in caplog.text and doubled.history[0]["loss"] > own.history[0]["loss"]


def test_a_scheme_keeps_its_own_defaults_and_its_faults_are_named(monkeypatch):
    monkeypatch.setattr(WEIGHTINGS, "classes", dict(WEIGHTINGS.classes))
    received = []

    class Own(nn.Weighting):
        def __init__(self, loss, margin=7.0, base=3.0, fault=None):
            super().__init__(loss)
            received.append((margin, base))
            self.fault = fault

        def coefficients(self, weight, epoch):
            return {"one": weight, "negative": (1, 1, np.log(weight))}.get(self.fault, (1, 1, 1))

    for settings in ({}, {"base": 2, "margin": 5}):
        dglwa.fit(random_graph(), **QUICK, epochs=1, weighting=Own, **settings)
    assert received == [(7, 3), (7, 2)]
    for fault, message in (("one", "three factors"), ("negative", "none below 0")):
        with pytest.raises(dglwa.InputError, match=message):
            dglwa.fit(random_graph(), **QUICK, weighting=Own, weighting_options={"fault": fault})
