"""A GPU against the CPU. The same torch code runs on the CPU in the other tests."""

import numpy as np
import pytest
import torch
from helpers import QUICK, random_graph

import dglwa
from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.training.loop import State, train
from dglwa.training.trainer import Trainer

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


SHARED = {"shared": True, "negatives": 9, "nearby": 2, "reciprocal": True, "penalty": "n3"}
RECORDED = [{"model": model, "loss": "margin", "optimizer": "adam"} for model in MODELS]
RECORDED += [
    SHARED | {"filtered": True, "optimizer": "adagrad", "penalty_weight": 0.1},
    SHARED | {"filtered": False, "optimizer": "rmsprop"},
    SHARED | {"loss": "logistic", "weighting": "none"},
]


def trainer_on(device, graph, **settings):
    common = {"dim": 10, "batch_size": 32, "epochs": 3, "decay_epochs": 3, "learning_rate": 0.01}
    return Trainer(graph, dglwa.Config.parse(common | settings | {"device": device}))


@pytest.mark.parametrize("case", RECORDED)
def test_replayed_steps_equal_launched_ones_bit_for_bit(case, monkeypatch):
    def trained():
        train(trainer := trainer_on("cuda", random_graph(), **case), state := State())
        return trainer.parameters(), [row["loss"] for row in state.history]

    replayed = trained()
    monkeypatch.setattr("dglwa.training.replay._MOST_RECORDINGS", 0)
    torch.testing.assert_close(replayed, trained(), atol=0, rtol=0)


def test_the_replayed_path_network_repeats_and_follows_the_cpu(monkeypatch):
    sampler = dglwa.sampling.SubgraphSampler(random_graph(), nodes=15, common=3)

    def losses(device):
        torch.manual_seed(0)
        network = dglwa.nn.PathNetwork(3, 16, 2).to(device)
        return dglwa.training.train_paths(network, dglwa.sampling.SubgraphLoader(sampler, 600))

    replayed = losses("cuda")
    assert replayed == pytest.approx(losses("cpu"), rel=0.01)
    monkeypatch.setattr("dglwa.training.replay._MOST_RECORDINGS", 0)
    assert replayed == losses("cuda")


@pytest.mark.parametrize("case", [*CASES[:7], {"model": "transe", "model_options": {"p": 2}}])
def test_ranks_and_ties_match_the_cpu(case):
    graph = random_graph(entities=2500, count=9000)
    task, ranks = LinkPrediction(graph, graph.test, *[graph.test.weight] * 2), []
    for device in ("cpu", "cuda"):
        model = trainer_on(device, graph, **case).model()
        model.vectors[::3] = model.vectors[1].clone()
        ranks.append(np.stack(task.ranks(model)))
    assert (ranks[0] == ranks[1]).mean() > 0.99  # rounding may swap two close scores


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
