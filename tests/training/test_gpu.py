"""A GPU against the CPU. The same torch code runs on the CPU in the other tests."""

import pytest
import torch
from helpers import QUICK

import dglwa

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

MODELS = ["transe", "transh", "transr", "distmult", "complex", "hole", "rotate"]
CASES = [{"model": model} for model in MODELS]
CASES += [
    {"encoder": name, "encoder_options": {"dropout": 0}}
    for name in ("rgcn", "compgcn", "attention")
]


@pytest.mark.parametrize("case", CASES)
def test_training_matches_the_cpu(case, family):
    settings = QUICK | {"epochs": 2, "optimizer": "sgd", "learning_rate": 0.1} | case
    cpu, gpu = (dglwa.fit(family, **settings, device=device) for device in ("cpu", "cuda"))
    torch.testing.assert_close(gpu.embeddings().cpu(), cpu.embeddings(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("task", ["lp", "tc", "weight", "ndcg"])
def test_evaluation_and_prediction_match_the_cpu(task, run_folder):
    cpu, gpu = (dglwa.load(run_folder, device) for device in ("cpu", "cuda"))
    section, metric = {
        "lp": ("both", "mrr"),
        "tc": ("tc", "f1"),
        "weight": ("weight", "mse"),
        "ndcg": ("ndcg", "linear"),
    }[task]
    figures = [run.evaluate(task=task)["test"][section][metric] for run in (cpu, gpu)]
    assert figures[1] == pytest.approx(figures[0], abs=0.01)
    assert gpu.predict(head="p1", relation="likes")[0] == pytest.approx(
        cpu.predict(head="p1", relation="likes")[0], rel=1e-3
    )
