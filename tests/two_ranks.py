"""Run by torchrun: two ranks with half a batch each must equal one process with the whole."""

import numpy as np
import torch
from helpers import random_graph

import dglwa
from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.training.group import SINGLE_PROCESS, joined_group
from dglwa.training.paths import PathTrainer
from dglwa.training.sharded_ranking import ranks_of
from dglwa.training.steps import choose_stepper
from dglwa.training.trainer import Trainer

CASES = [
    {"shared": True, "negatives": 9, "nearby": 2, "init_scale": 0.5, "reciprocal": True},
    {"model": "transh", "loss": "logistic", "negatives": 3, "fused": False},
    {"model": "distmult", "loss": "tolerant", "negatives": 3, "fused": False},
]

with joined_group("cpu") as group:
    graph = random_graph(entities=41)
    for case in CASES:
        penalties = {"penalty": "n3", "relation_penalty": "n3", "penalty_weight": 0.1}
        options = dglwa.Config.parse(
            {"dim": 10, "device": "cpu", "batch_size": 48} | penalties | case
        )
        alone, sharded = Trainer(graph, options), Trainer(graph, options, group)
        sharded.entities.values.copy_(alone.entities.values[group.rank :: 2])
        for block in alone.batches(1, 0):
            for batch in block.split(48):
                half = np.arange(group.rank, len(batch), 2)
                choose_stepper(alone)(batch)
                choose_stepper(sharded)(batch.take(half))
        expected = alone.parameters() | {"entities": alone.entities.values[group.rank :: 2]}
        torch.testing.assert_close(sharded.parameters(), expected, atol=1e-3, rtol=0)
        if alone.slack is not None:
            torch.testing.assert_close(sharded.slack.values, alone.slack.values, atol=1e-3, rtol=0)
        for name, value in sharded.parameters().items():
            value.copy_(expected[name])
        for allowed in (None, np.int32([2, 4, 6, 30])):
            task = LinkPrediction(graph, graph.test, *[graph.test.weight] * 2, allowed)
            np.testing.assert_array_equal(ranks_of(sharded, task), ranks_of(alone, task))

    sampler, networks = dglwa.sampling.SubgraphSampler(graph, nodes=15, common=3), []
    for size, ranks in ((16, SINGLE_PROCESS), (8, group)):
        torch.manual_seed(0)
        networks.append(dglwa.nn.PathNetwork(3, layers=2))
        loader = dglwa.sampling.SubgraphLoader(sampler, 64, size)
        weighting = dglwa.nn.SampleWeight(dglwa.nn.SoftmaxLoss())
        trainer = PathTrainer(networks[-1], loader, weighting, 0.005, ranks)
        assert list(trainer.run()) == [4]
    with torch.no_grad():  # only rounding moves the logits' common offset
        batch = sampler.sample(np.arange(9), np.arange(9) % 6)
        one, two = (network(batch).nodes for network in networks)
    torch.testing.assert_close(one - one.mean(), two - two.mean(), atol=2e-3, rtol=0)
    print("agreed")
