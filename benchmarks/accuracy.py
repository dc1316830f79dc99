"""The runs of models alone behind docs/results.md and docs/papers.md, and then their tables.

    python benchmarks/accuracy.py [PATTERN ...]

It resumes, skips the runs that it has, and makes one again when its settings change. Several
workers can share the list. Runs are kept under runs/benchmarks.
"""

import hashlib
import json
import os
import sys
from fnmatch import fnmatch
from itertools import combinations, product

import papers
import yaml
from filelock import FileLock, Timeout
from harness import RESULTS, ROOT, machine, measure, stored_runs
from scipy.stats import spearmanr

import dglwa
from dglwa.transforms.rule_weights import weigh_triples

RUNS = ROOT / "runs/benchmarks"
PLAIN = {"blend": False, "estimate_weights": False}
RANKING_ONLY = PLAIN | {"calibrate": False}
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
KEPT = ["tc.f1", "tc.wa_f1", "weight.mse"]
KEPT += ["ndcg.linear"] + [
    f"{clean}{side}.{metric}"
    for clean, side in product(["", "clean."], ["both", "tail"])
    for metric in ("mrr", "hits@10", "wa_mrr", "wmrr")
]


def preset(path):
    return yaml.safe_load((ROOT / "configs" / path).read_text())


def jobs():
    """Name, data and settings."""
    for path in sorted(ROOT.glob("configs/best/*.yaml")):
        yield f"best/{path.stem}", path.stem, preset(path) | RANKING_ONLY
    for name in ("rgcn", "compgcn"):
        settings = preset(f"encoders/fb15k-237-{name}.yaml")
        yield f"encoder/{name}", "fb15k-237", settings | RANKING_ONLY
    # Two ranks with half the batch each take the same number of steps as one process.
    fixed = RANKING_ONLY | {"learning_rate": 0.08, "penalty_weight": 0.027}
    yield "ranks/one", "cn15k", fixed
    yield "ranks/cn15k", "cn15k", fixed | {"batch_size": 1024}
    for name, data, settings in papers.waext():
        yield name, data, settings | PLAIN
    for name, data, settings in (*papers.focuse(), *papers.rw()):
        yield name, data, settings | RANKING_ONLY


def figures(run, name, data):
    metrics = run.metrics
    if name.startswith("best") and data in papers.WEIGHTED:
        metrics["test"] |= run.evaluate(task="ndcg")["test"]
    kept = {"epochs": len(run.history), "best_epoch": run.record.best_epoch}
    kept |= {"bytes_per_step": run.record.bytes_per_step}
    for split, key in product(metrics, KEPT):
        value = metrics[split]
        for part in key.split("."):
            value = value and value.get(part)
        if split == "test" or (key.endswith("mrr") and "clean" not in key):
            kept[f"{split}.{key}"] = value
    return {key: round(value, 5) for key, value in kept.items() if value is not None}


def folder_for(name, settings):
    digest = hashlib.sha1(yaml.safe_dump(settings).encode()).hexdigest()[:8]
    return RUNS / f"{name.replace('/', '-')}-{digest}"


def make(name, data, settings):
    out = folder_for(name, settings)
    found = {"settings": settings, "machine": machine()}
    with FileLock(out.with_suffix(".lock"), timeout=0):
        if stored_runs().get(name, {}).get("settings") == settings:
            return
        (config := out.with_suffix(".yaml")).write_text(yaml.safe_dump(settings))
        launcher, resumed = TORCHRUN * (name == "ranks/cn15k"), out.exists()
        command = ["train", data, "--config", config, "--out", out, "--resume", "--quiet"]
        seconds, memory, _ = measure(*launcher, "-m", "dglwa", *command)
        found["threads"] = int(os.environ.get("NUMBA_NUM_THREADS", os.cpu_count()))
        found |= {} if resumed else {"seconds": round(seconds), "gigabytes": round(memory, 1)}
        keep(name, found | figures(dglwa.load(out), name, data))


def keep(name, found):
    with FileLock(RUNS / "store.lock"):
        runs = sorted((stored_runs() | {name: found}).items())
        lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(run)}" for key, run in runs)
        (RUNS / "runs.json").write_text(f"{{\n{lines}\n}}\n")
        (RUNS / "runs.json").replace(RESULTS / "runs.json")
    print(
        name,
        {key: found[key] for key in ("valid.both.mrr", "epochs", "seconds") if key in found},
        flush=True,
    )


def spearman(data):
    # Most of WN18's weights tie, and digits past PageRank's tolerance would order them at random.
    weights = {
        m: weigh_triples(data, measure=m)["weight"].to_numpy().round(4) for m in papers.MEASURES
    }
    pairs = combinations(weights, 2)
    return {f"{a}.{b}": round(spearmanr(weights[a], weights[b])[0], 5) for a, b in pairs}


def wanted(name):
    return any(fnmatch(name, f"{pattern}*") for pattern in sys.argv[1:] or [""])


if __name__ == "__main__":
    RUNS.mkdir(parents=True, exist_ok=True)
    for job in jobs():
        try:
            if wanted(job[0]):
                make(*job)
        except Timeout:
            print(f"Another worker has {job[0]}.")
    for data in ("wn18", "fb15k-237"):
        if wanted(name := f"spearman/{data}") and name not in stored_runs():
            keep(name, spearman(data))
    if wanted("lookup") and not (RESULTS / "waext-lookup.json").exists():
        measure(ROOT / "benchmarks/waext_lookup.py")
    if not sys.argv[1:]:
        measure(ROOT / "benchmarks/tables.py")
