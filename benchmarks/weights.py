"""What weights add: the default run with real weights, shuffled ones and none, for three seeds.

    python benchmarks/weights.py [NAME ...] [--seeds 0 1 2] [--arms real shuffled none]

An unweighted graph gets rule-supported weights in place of real ones. Weights are shuffled among
each relation's pairs, in train and in validation. Every run is judged on the same test triples, up
to 5,000, with their real weights.
"""

import argparse
import json
import os
from dataclasses import replace
from pathlib import Path
from statistics import mean, stdev

import numpy as np
from harness import RESULTS, markdown, publish

import dglwa
from dglwa.evaluation.link_evaluator import link_task
from dglwa.graph.restatements import ordered_ends
from dglwa.rules.rule_base import RuleBase
from dglwa.run.prepare import prepare
from dglwa.training.group import SINGLE_PROCESS

WEIGHTED = [f"networks/{name}" for name in ("krogan", "hepth", "disgenet", "string_yeast")]
WEIGHTED += ["cn15k", "nl27k", "ppi5k"]
UNWEIGHTED = [f"inductive/{name}-v2" for name in ("fb237", "wn18rr", "nell")]
ARMS = ("real", "shuffled", "none")
ONLY_RANKS = {"calibrate": False, "estimate_weights": False, "refit": False}


def shuffled(schema, triples, weight, rng):
    low, high = ordered_ends(triples)
    _, first, pair = np.unique(schema.key(low, triples.relation, high), True, True)
    relation, drawn = triples.relation[first], np.empty(len(first), weight.dtype)
    drawn[np.argsort(relation)] = weight[first][np.lexsort((rng.random(len(first)), relation))]
    return drawn[pair]


def measure(name, seed, arms):
    start = prepare(Path(os.environ["DGLWA_DATA"], name), {}, SINGLE_PROCESS)[0]
    flat, rng = start.flat, np.random.default_rng(seed)
    task = link_task(start.held_out, flat.test.sample(5000, 0), start.config.evaluation)
    found, derive = {"Run": f"{name} {seed}"}, RuleBase.weights.func
    for arm in arms:
        parts, settings = {"train": flat.train, "valid": flat.valid}, ONLY_RANKS | {"seed": seed}
        if name in UNWEIGHTED and arm != "none":
            settings["weights"] = "rules"
            if arm == "shuffled":
                RuleBase.weights.func = lambda x: shuffled(x.schema, x.train, derive(x), rng)
        elif arm != "real":
            for split, x in parts.items():
                weight = (
                    np.ones_like(x.weight)
                    if arm == "none"
                    else shuffled(flat.schema, x, x.weight, rng)
                )
                parts[split] = replace(x, weight=weight)
        run = dglwa.fit(replace(flat, **parts, test=flat.test[:0], repeats=None), **settings)
        RuleBase.weights.func = derive
        found[arm] = task.both(task.ranks(run.predictor).filtered)["wa_mrr"]
        if worth := run.metrics["valid"].get("worth_of_weights"):
            found[f"stated {arm}"] = worth["with"] / worth["without"] - 1
            found[f"sharpness {arm}"] = worth["sharpness"]
    return found


def table(kind):
    stored, rows, gains = json.loads((RESULTS / "weights.json").read_text())["rows"], [], []
    for name in WEIGHTED if kind == "given" else UNWEIGHTED:
        if not (runs := [run for run in stored if run["Run"].split()[0] == name]):
            continue
        row = {"": name.rpartition("/")[2], "Seeds": len(runs)}
        for arm in ARMS:
            values = [run[arm] for run in runs]
            spread = f" ± {stdev(values):.4f}" if len(runs) > 1 else ""
            row["Rule-supported" if kind != "given" and arm == "real" else arm.title()] = (
                f"{mean(values):.4f}{spread}"
            )
        gains.append(mean(run["real"] for run in runs) / mean(run["none"] for run in runs) - 1)
        stated = mean(run.get("stated real", 0) for run in runs)
        rows.append(row | {"Gain": f"{gains[-1]:+.1%}", "The run says": f"{stated:+.1%}"})
    return markdown([*rows, {"": "Mean", "Gain": f"{mean(gains):+.1%}"}])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=WEIGHTED + UNWEIGHTED)
    parser.add_argument("--seeds", nargs="*", type=int, default=[0, 1, 2])
    parser.add_argument("--arms", nargs="*", default=ARMS)
    args = parser.parse_args()
    for seed in args.seeds:
        for name in args.names:
            publish("weights", [measure(name, seed, args.arms)], key="Run")
