"""What a step asks of a GPU, on a stand-in for one. It says nothing of a real GPU's speed."""

import weakref
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import LOOPBACK, random_graph
from stand_in import DEVICE, StandIn
from worlds import quick_fit

import dglwa
from dglwa.devices import sum_rows, take_rows, upload
from dglwa.nn.encoders import segments
from dglwa.nn.paths.padded import Padded
from dglwa.prediction.combiner.evidence import Evidence
from dglwa.prediction.context import Context
from dglwa.prediction.sources.descriptions import Text
from dglwa.rules.options import RuleOptions
from dglwa.rules.rule_base import RuleBase
from dglwa.training import group as groups
from dglwa.training.autograd import Autograd
from dglwa.training.group import SINGLE_PROCESS, joined_group
from dglwa.training.loop import State, train
from dglwa.training.paths import PathTrainer, path_loss
from dglwa.training.replayed_steps import ReplayedSteps
from dglwa.training.steps import choose_stepper
from dglwa.training.trainer import Trainer

SHARED = {"shared": True, "negatives": 9, "filtered": True, "nearby": 2, "popular": 0.25}
ENCODED = SHARED | {"encoder_options": {"dropout": 0}, "layers": 2}
CASES = [
    SHARED | {"reciprocal": True, "optimizer": "adagrad"},
    SHARED | {"model": "distmult", "filtered": False, "optimizer": "rmsprop"},
    SHARED | {"model": "rotate", "loss": "adversarial", "fused": False},
    {"model": "transe", "loss": "margin", "negatives": 2, "constraint": "ball"},
    {"model": "transh", "loss": "logistic", "negatives": 2, "optimizer": "adam"},
    {"model": "transr", "loss": "softplus", "negatives": 2, "weighting": "waext"},
    {"model": "hole", "loss": "margin", "negatives": 2},
    ENCODED | {"encoder": "rgcn"},
    ENCODED | {"encoder": "compgcn", "fanout": 99},
    ENCODED | {"encoder": "attention"},
]


@pytest.fixture
def device(monkeypatch):
    """Within it, `cuda` means the stand-in."""
    stand_in, names = StandIn(), {"cpu": torch.device("cpu"), "cuda": DEVICE}
    monkeypatch.setattr("dglwa.training.trainer.resolve_device", names.get)
    monkeypatch.setattr("dglwa.devices.pinned_bytes", stand_in.pinned_bytes)
    monkeypatch.setattr(segments, "torch_scatter", lambda: None)
    return stand_in


def trainer_on(name, case, group=SINGLE_PROCESS, **sizes):
    graph = random_graph(**sizes)
    features = np.random.default_rng(0).random((graph.schema.num_entities, 3), np.float32)
    graph = replace(graph, features=features if case.get("encoder") == "attention" else None)
    settings = {"dim": 10, "batch_size": 64, "epochs": 1, "optimizer": "sgd", "device": name}
    settings |= {"penalty": "n3", "penalty_weight": 0.1}
    return Trainer(graph, dglwa.Config.parse(settings | case), group)


def parts(trainer):
    return [part for batch in trainer.batches(1, 0) for part in batch.split(64)]


@pytest.mark.parametrize("case", CASES, ids=lambda x: x.get("encoder") or x.get("model", "default"))
@pytest.mark.parametrize("stepper", [Autograd, choose_stepper])
def test_a_step_never_waits_sums_in_one_order_and_equals_the_cpus(case, stepper, device):
    with dglwa.use_kernels(False):
        plain = trainer_on("cpu", case)
        expected = list(map(Autograd(plain), parts(plain)[:3]))
    with device:
        trainer = trainer_on("cuda", case)
        step = stepper(trainer)
        is_plain = case.get("fused", True) and "encoder" not in case
        assert isinstance(step, ReplayedSteps) == (is_plain and stepper is choose_stepper)
        device.forget()
        losses = list(map(step, parts(trainer)[:3]))
        assert device.waits == [] and device.unordered == []
        assert len(device.uploads) <= 3 * 11 + 1  # the known answers go once
        assert list(map(float, losses)) == pytest.approx(expected, rel=1e-4)
        found = {name: value.cpu() for name, value in trainer.parameters().items()}
    torch.testing.assert_close(found, plain.parameters(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("case", [SHARED, ENCODED | {"encoder": "rgcn"}], ids=["mask", "graph"])
def test_neither_the_mask_nor_the_graph_is_sent_for_each_step(case, device):
    with device:
        trainer = trainer_on("cuda", case | {"negatives": 200}, entities=200, count=9000)
        step, (first, second, *_) = Autograd(trainer), parts(trainer)
        step(first)
        device.forget()
        step(second)
    assert sum(device.uploads) < min(4 * 64 * 200, 4 * trainer.dealer.size) / 2


def test_the_loop_reads_the_loss_once_for_a_block(device):
    with device:
        trainer, state = trainer_on("cuda", SHARED), State()
        device.forget()
        train(trainer, state)
    assert trainer.step > 5 * trainer.dealer.blocks and state.history[0]["loss"] > 0
    assert len(device.waits) == trainer.dealer.blocks + 1  # and the check for divergence


def test_texts_are_encoded_and_matched_on_the_runs_device(device, monkeypatch):
    graph, asked = random_graph(), []

    def encode(model, texts, where):
        asked.append(where)
        return np.random.default_rng(0).normal(size=(len(texts), 8)).astype(np.float16)

    def answers(name):
        model = trainer_on(name, {}).model()
        rules = RuleBase(graph.schema, graph.train, RuleOptions())
        source = Text(
            Context(graph, None, model, rules, text="words", device=str(model.entities.device))
        )
        device.forget()
        source.fit(None)
        waits = len(device.waits)
        evidence = Evidence.of({"text": source}, graph.test.head, graph.test.relation)
        return waits, source.state(), evidence.features(evidence.pool())[1]

    monkeypatch.setattr("dglwa.prediction.sources.descriptions.encode", encode)
    monkeypatch.setattr("dglwa.prediction.sources.descriptions._MOST_EPOCHS", 2)  # 30 steps
    monkeypatch.setattr(torch.optim, "Adam", lambda x, fused: torch.optim.SGD(x))
    _, *expected = answers("cpu")
    with device:
        waits, *found = answers("cuda")
    assert asked == [torch.device("cpu"), DEVICE] and device.unordered == []
    assert waits == len(expected[0]) - 1  # once for the vectors, and for each of the parameters
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)


@pytest.fixture
def cluster(monkeypatch):
    """Makes this process rank 1 of two on one machine. Rank 0 wishes and sends as this one does."""

    def start(gpus, has_nccl=True, first_takes=0):
        taken = []

        def all_reduce(values, group):
            assert group == ("gloo" if values.is_cpu else "nccl")
            if values.shape == (2,) and values[1] > 2**10:  # the names of the GPUs
                values[0] = groups._gpu_name(torch.device("cuda", first_takes))

        def all_to_all_single(received, sent, expected, counts, group):
            assert group == ("gloo" if sent.is_cpu else "nccl")
            received.copy_(sent)

        fakes = {
            "get_rank": lambda: 1,
            "get_world_size": lambda: 2,
            "is_initialized": lambda: True,
            "is_nccl_available": lambda: has_nccl,
            "all_reduce": all_reduce,
            "all_to_all_single": all_to_all_single,
        }
        monkeypatch.setattr(groups, "dist", SimpleNamespace(**fakes))
        monkeypatch.setattr(groups, "_process_group", lambda backend: backend)
        for name, fake in {
            "is_available": lambda: True,
            "device_count": lambda: gpus,
            "current_device": lambda: 0,
            "set_device": lambda device: taken.append(device.index),
            "get_device_properties": lambda device: SimpleNamespace(uuid=f"GPU-{device.index}"),
        }.items():
            monkeypatch.setattr(torch.cuda, name, fake)
        monkeypatch.setenv("WORLD_SIZE", "2")
        monkeypatch.setenv("LOCAL_RANK", "1")
        return taken

    return start


@pytest.mark.parametrize(
    ("name", "machine", "expected"),
    [
        ("auto", {"gpus": 2}, ([1], 1, True)),
        ("auto", {"gpus": 1}, ([0], 2, False)),
        ("cuda", {"gpus": 2, "has_nccl": False}, ([1], 1, False)),
        ("cuda:2", {"gpus": 4, "first_takes": 2}, ([2], 2, False)),
        ("cpu", {"gpus": 2}, ([], 1, False)),
    ],
)
def test_ranks_take_nccl_only_with_a_gpu_each(name, machine, expected, cluster):
    taken = cluster(**machine)
    with joined_group(name) as group:
        assert (taken, group.ranks_on_gpu, group.uses_nccl) == expected


@pytest.mark.parametrize("gpus", [2, 1])
def test_an_exchange_waits_only_where_rows_pass_through_the_host(gpus, device, cluster):
    cluster(gpus)
    with joined_group("cuda") as group:
        plain = trainer_on("cpu", SHARED, group)
        Autograd(plain)(batch := parts(plain)[0])
        with device:
            trainer = trainer_on("cuda", SHARED, group)
            device.forget()
            Autograd(trainer)(batch)
            assert bool(device.waits) == (gpus == 1) and device.unordered == []
            found = {name: value.cpu() for name, value in trainer.parameters().items()}
    torch.testing.assert_close(found, plain.parameters())


def test_a_resumed_run_joins_its_ranks_on_the_device_that_it_saved(family, tmp_path, monkeypatch):
    quick_fit(family, tmp_path, device="cpu")
    asked = []
    monkeypatch.setattr("dglwa.run.fit.joined_group", lambda x: asked.append(x) or joined_group(x))
    dglwa.fit(None, tmp_path, resume=True, epochs=2)
    assert asked == ["cpu"]


def test_a_group_lets_go_of_its_process_group(monkeypatch):
    """Gloo's threads would otherwise live on into the interpreter's exit."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", LOOPBACK["GLOO_SOCKET_IFNAME"])
    dist = torch.distributed
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        group, world = groups.DistributedGroup(torch.device("cpu")), weakref.ref(dist.group.WORLD)
        assert group.any(True, False) == [True, False]
    finally:
        dist.destroy_process_group()
    assert world() is None


def test_the_path_network_never_waits_and_has_the_cpus_gradients(device):
    sampler = dglwa.sampling.SubgraphSampler(random_graph(), nodes=15, common=3)
    batch, weight = next(iter(dglwa.sampling.SubgraphLoader(sampler)))
    network, weighting = (
        dglwa.nn.PathNetwork(3, 10, 2),
        dglwa.nn.SampleWeight(dglwa.nn.SoftmaxLoss()),
    )
    expected = torch.autograd.grad(
        path_loss(network, batch, weight, weighting), [*network.parameters()]
    )
    with device:
        network.to(DEVICE)
        device.forget()
        found = torch.autograd.grad(
            path_loss(network, batch, weight, weighting), [*network.parameters()]
        )
        assert device.waits == [] and device.unordered == []
    torch.testing.assert_close([x.held for x in found], list(expected), atol=1e-5, rtol=1e-4)


def test_padding_changes_no_gradient_of_the_path_network(device):
    sampler = dglwa.sampling.SubgraphSampler(random_graph(), nodes=15, common=3)

    def gradients(where):
        torch.manual_seed(0)
        network, loader = dglwa.nn.PathNetwork(3, 10, 2), dglwa.sampling.SubgraphLoader(sampler)
        weighting = dglwa.nn.WaExt(dglwa.nn.SoftmaxLoss())
        trainer = PathTrainer(network.to(where), loader, weighting, 0.01)
        trainer.optimizer.step = lambda rate: None
        cut, weight = next(loader.cuts(pack=None if where == "cpu" else Padded.of))
        device.forget()
        loss = trainer.step(0, cut, weight)
        assert device.waits == [] and device.unordered == []
        return [x.cpu() for x in (loss, *(values.grad for values in network.parameters()))]

    expected = gradients("cpu")
    with device:
        torch.testing.assert_close(gradients(DEVICE), expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("scale", [0, 1e-12, 1, 1e20])
def test_sums_on_a_device_are_accurate_in_any_order(scale, device):
    rng = np.random.default_rng(0)
    values = (scale * rng.lognormal(0, 2, (5000, 3))).astype(np.float32)
    rows, order = rng.zipf(1.5, 5000) % 40, rng.permutation(5000)
    expected = np.zeros((41, 3))
    np.add.at(expected, rows, values)
    with device:
        found = sum_rows(*upload(DEVICE, values, rows), 41).cpu()
        shuffled = sum_rows(*upload(DEVICE, values[order], rows[order]), 41).cpu()
        table, at, grad = upload(DEVICE, values[:41], rows, values)
        take_rows(table.requires_grad_(), at).backward(grad)
        assert torch.equal(found, shuffled) and torch.equal(found, table.grad.cpu())
    np.testing.assert_allclose(found, expected, rtol=1e-6)
