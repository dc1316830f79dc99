"""The methods that WaExt cites, each beside its own baseline: python benchmarks/cited.py

Each method starts from its preset in configs/cited, and validation chooses from its grid with the
first seed. The yeast network is the folder `networks/string_yeast` under DGLWA_DATA.
"""

import os
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from accuracy import RANKING_ONLY
from harness import ROOT, publish
from sklearn.isotonic import IsotonicRegression

import dglwa
from dglwa.data.load import load_flat
from dglwa.transforms.scaling import Scaling

YEAST = Path(os.environ.get("DGLWA_DATA", ".")) / "networks/string_yeast"
GRAPHS = {"NL27K": "nl27k", "STRING yeast": YEAST}
# The network's only rule that infers anything has a confidence of 0.18.
RULES = {"NL27K": {"min_confidence": 0.5}, "STRING yeast": {}}
WALK_EPOCHS = {"NL27K": 4, "STRING yeast": 20}  # an epoch has one walk from each node
EPOCHS, SEEDS, CORRUPTED, VALID = 8, (0, 1), 0.2, 3000
PENALTIES = {"penalty_weight": [0.001, 0.003, 0.01]}
PENALTIES_UNDER_NOISE = {"penalty_weight": [0.003, 0.01, 0.03]}
SLACKS = {"slack_penalty": [0.1, 0.4]}


def scaled(graph):
    """Scaled beforehand, so that corrupting the training weights cannot move the scale."""
    scaling = Scaling.fit(graph.train, graph.schema.num_relations, "auto")
    return graph.with_triples(lambda part: replace(part, weight=scaling(part)))


def with_few_to_validate(graph):
    """The other validation triples still filter the ranks."""
    rows = np.random.default_rng(0).permutation(len(graph.valid))
    return replace(graph, valid=graph.valid[rows[:VALID]], unjudged=graph.valid[rows[VALID:]])


def corrupted(graph):
    """A share of the training triples get a weight drawn evenly from 0 to 1."""
    rng, train = np.random.default_rng(0), graph.train
    # An undirected link is two triples, and a clean one must not give its twin away.
    ends = np.sort([train.head, train.tail], axis=0)
    links, link = np.unique(graph.schema.key(ends[0], train.relation, ends[1]), return_inverse=True)
    is_wrong, noise = rng.random(len(links)) < CORRUPTED, 1 - rng.random(len(links), np.float32)
    weight = np.where(is_wrong[link], noise[link], train.weight)
    return replace(graph, train=replace(train, weight=weight))


def weight_mse(run, split):
    if not run.config.walk_length:
        return run.evaluate(split, "weight")[split]["weight"]["objective"]["mse"]
    # Skip-gram estimates no weight, so its scores are mapped to weights on validation.
    valid, asked = run.flat.valid, run.flat.splits[split]
    curve = IsotonicRegression(out_of_bounds="clip")
    curve.fit(run.model.score_triples(valid), valid.weight)
    return float(np.mean((curve.predict(run.model.score_triples(asked)) - asked.weight) ** 2))


def trained(graph, preset, epochs=EPOCHS, **settings):
    """The last epoch's figures, by split."""
    budget = {"epochs": epochs, "decay_epochs": epochs, "validate_every": epochs}
    config = ROOT / f"configs/cited/{preset}.yaml"
    run = dglwa.fit(graph, config=config, **RANKING_ONLY | budget | settings)
    found = {
        split: {"mrr": run.metrics[split]["both"]["mrr"], "mse": weight_mse(run, split)}
        for split in ("valid", "test")
    }
    print(preset, settings, "validation", found["valid"], flush=True)
    return found


def tuned(graph, preset, grid, by="mrr", **settings):
    """The choice that validation prefers, and its row of test figures over the seeds."""
    choices = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    trials = [(c, trained(graph, preset, seed=SEEDS[0], **settings | c)) for c in choices]
    choice, first = (max if by == "mrr" else min)(trials, key=lambda trial: trial[1]["valid"][by])
    runs = [first] + [trained(graph, preset, seed=s, **settings | choice) for s in SEEDS[1:]]
    mrr, mse = np.array([[run["test"]["mrr"], run["test"]["mse"]] for run in runs]).T
    return choice, {
        "Chosen": ", ".join(f"`{name}` {value:g}" for name, value in choice.items()),
        "MRR": f"{mrr.mean():.3f} ± {np.ptp(mrr) / 2:.3f}",
        "Weight MSE": f"{mse.mean():.4f} ± {np.ptp(mse) / 2:.4f}",
    }


def constant(graph):
    error = np.mean((graph.test.weight - graph.train.weight.mean()) ** 2)
    return {"Chosen": "", "MRR": "", "Weight MSE": f"{error:.4f}"}


def on_clean_weights(name, graph):
    penalty, row = tuned(graph, "ukge-rules", PENALTIES, rule_loss="none")
    yield "UKGE", row
    strengths = {"rule_weight": [0.03, 0.3]}
    for method, preset in (("UKGE's rule term", "ukge"), ("Nayyeri's rule loss", "nayyeri")):
        yield method, tuned(graph, f"{preset}-rules", strengths, rules=RULES[name], **penalty)[1]
    yield "Noise-tolerant loss", tuned(graph, "nayyeri-noise", SLACKS, **penalty)[1]
    for method, is_weighted in (("Unweighted walks", False), ("ProbWalk", True)):
        walks = {"epochs": WALK_EPOCHS[name], "learning_rate": 0.3, "weighted_walks": is_weighted}
        yield method, tuned(graph, "probwalk", {"window": [1, 2]}, **walks)[1]
    yield "The mean weight", constant(graph)


def on_corrupted_weights(name, graph):
    graph, penalties = corrupted(graph), PENALTIES_UNDER_NOISE
    yield "UKGE", tuned(graph, "ukge-rules", penalties, "mse", rule_loss="none")[1]
    yield "Noise-tolerant loss", tuned(graph, "nayyeri-noise", penalties | SLACKS, "mse")[1]
    yield "The mean weight", constant(graph)


if __name__ == "__main__":
    graphs = {name: with_few_to_validate(scaled(load_flat(x))) for name, x in GRAPHS.items()}
    for table, methods in (("cited-noise", on_corrupted_weights), ("cited", on_clean_weights)):
        rows = [
            {"Graph": name, "Method": method} | row
            for name, graph in graphs.items()
            for method, row in methods(name, graph)
        ]
        publish(table, rows)
