"""The settings that a user leaves out suit those that they name."""

from pathlib import Path

import pytest
import torch
import yaml
from helpers import QUICK
from plugin import PairRE, SquaredMargin

import dglwa
from dglwa.config import defaults

CONFIGS = Path(__file__).parents[2] / "configs"
MODEL_ALONE = {"blend": False, "calibrate": False, "estimate_weights": False}


class SameSoftmax(dglwa.Loss):
    def forward(self, pos, neg, weight):
        return -torch.cat([pos[:, None], neg], 1).log_softmax(1)[:, 0]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "tiny.tsv"
    rows = [f"e{i}\tr\te{(i + j) % 12}\t{j / 4}\n" for i in range(12) for j in (1, 2, 3)]
    path.write_text("".join(rows))
    return path


def resolved(source, **settings):
    return dglwa.fit(source, **QUICK | {"epochs": 1, "fused": False} | settings).config.model_dump()


@pytest.mark.parametrize(
    "choice",
    [
        {},
        {"data": {"weight_column": "none"}},
        {"weighting": "rw"},
        {"weighting": "focuse", "model": "transh"},
        {"loss": "logistic", "model": "transe"},
        {"loss": SquaredMargin, "model": PairRE},
        {"loss": "margin", "model": "hole"},
        {"pairing": "all", "model": "distmult", "relation_penalty": "norm"},
    ],
    ids=lambda choice: "-".join(getattr(v, "__name__", str(v)) for v in choice.values()),
)
def test_naming_a_default_changes_nothing(tiny, choice):
    chosen = resolved(tiny, **choice)
    for name, value in chosen.items():
        assert resolved(tiny, **choice | {name: value}) == chosen, name
    assert resolved(tiny, **chosen) == chosen


def test_a_huge_graph_gets_lighter_defaults_and_is_told(tiny, monkeypatch):
    monkeypatch.setattr(defaults, "_HUGE", 10)
    monkeypatch.setattr(defaults, "_MOST_NUMBERS", 12 * 100)
    run = dglwa.fit(tiny, epochs=1, fused=False, paths={"queries": 16})
    assert (run.config.dim, run.config.estimate_weights) == (64, False)
    assert "paths" in run.config.sources and "ease" not in run.config.sources
    said = " ".join(run.record.notices)
    assert "ease, estimate_weights." in said and "the dimension is 64" in said
    assert resolved(tiny, blend=True, sources=["ease"])["sources"] == ["ease"]
    assert dglwa.fit(tiny, model="transr", epochs=1, fused=False, blend=False).config.dim == 32


def mrr(**settings):
    run = dglwa.fit("demo", dim=32, epochs=10, fused=False, **MODEL_ALONE, **settings)
    return run.metrics["valid"]["both"]["mrr"]


@pytest.fixture(scope="module")
def default_mrr():
    return mrr()


@pytest.mark.parametrize(
    ("setting", "value", "share"),
    [
        ("weighting", "waext", 0.8),
        ("weighting", "rw", 0.8),
        ("weighting", "focuse", 0.8),
        ("loss", "margin", 0.8),
        ("loss", SquaredMargin, 0.8),
        ("loss", SameSoftmax, 0.9),
    ],
)
def test_a_choice_trains_well_with_nothing_else_set(default_mrr, setting, value, share):
    assert mrr(**{setting: value}) > share * default_mrr > 0.1


@pytest.mark.parametrize("preset", ["waext/nl27k-complex", "rw/wn18-transe", "rw/wn18-hole"])
def test_the_papers_presets_get_nothing_from_the_default_recipe(tiny, preset):
    config = resolved(tiny, config=CONFIGS / f"{preset}.yaml")
    named = yaml.safe_load((CONFIGS / f"{preset}.yaml").read_text())
    plain = {"negatives": 1, "shared": False, "reciprocal": False, "init_scale": None}
    for name, value in (plain | {"penalty": "none"}).items():
        assert config[name] == named.get(name, value), name
