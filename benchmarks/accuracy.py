"""The training runs behind docs/results.md. It resumes, and skips the runs that it has.

    python benchmarks/accuracy.py [PREFIX ...]

Runs are kept under runs/benchmarks. A run is made again when its settings change.
"""

import hashlib
import json
import os
import sys
from pathlib import Path

import yaml
from filelock import FileLock, Timeout
from harness import RESULTS, machine, measure

import dglwa

ROOT = Path(__file__).parent.parent
RUNS, STORE = ROOT / "runs/benchmarks", RESULTS / "runs.json"
WEIGHTED = ["cn15k", "nl27k", "ppi5k"]
RANKING_ONLY = {"blend": False, "calibrate": False, "estimate_weights": False}
TORCHRUN = [
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--local-addr=127.0.0.1",
    "--rdzv-backend=c10d",
    "--rdzv-endpoint=127.0.0.1:0",
]


def preset(path):
    return yaml.safe_load((ROOT / "configs" / path).read_text())


def jobs():
    """Name, data and settings."""
    for data in ["demo", *WEIGHTED, "wn18", "wn18rr", "fb15k-237"]:
        yield f"default/{data}", data, {}
    for data in WEIGHTED:
        yield f"unweighted/{data}", data, RANKING_ONLY | {"weighting": "none"}
    yield "rw/wn18-transe", "wn18", {"model": "transe", "weighting": "rw"}
    for name in ("rgcn", "compgcn"):
        yield (
            f"encoder/{name}",
            "fb15k-237",
            preset(f"encoders/fb15k-237-{name}.yaml") | RANKING_ONLY,
        )
    # Two ranks with half the batch each take the same number of steps as one process.
    yield "ranks/cn15k", "cn15k", RANKING_ONLY | {"batch_size": 1024}


def figures(run, name):
    kept = {
        "best_epoch": run.facts["best_epoch"],
        "epochs": len(run.history),
        "training_seconds": run.facts["seconds"],
    }
    for split, metrics in run.metrics.items():
        for prefix, found in (("", metrics), ("blend.", metrics.get("blend"))):
            for part, row in (
                {
                    "both": found["both"],
                    "tail": found["tail"],
                    "clean": found["clean"].get("both", {}),
                }.items()
                if found
                else ()
            ):
                kept |= {
                    f"{split}.{prefix}{part}.{key}": row[key]
                    for key in ("mrr", "hits@10", "wa_mrr", "wmrr")
                    if row
                }
    test = run.metrics["test"]
    if name.startswith("default") and name.partition("/")[2] in WEIGHTED:
        test |= run.evaluate(task="ndcg")["test"]
    for task, key in [
        ("tc", "f1"),
        ("tc", "wa_f1"),
        ("weight", "mse"),
        ("weight", "mae"),
        ("calibration", "error"),
        ("ndcg", "linear"),
    ]:
        kept |= {f"{task}.{key}": test[task][key]} if task in test else {}
    if "calibration" in test:
        kept["calibration.balanced"] = test["calibration"]["balanced"]["error"]
    if "bytes_per_step" in run.facts:
        kept["bytes_per_step"] = run.facts["bytes_per_step"]
    return {key: round(value, 6) for key, value in kept.items()}


def stored():
    return json.loads(STORE.read_text()) if STORE.exists() else {}


def make(name, data, settings):
    text = yaml.safe_dump(settings)
    out = RUNS / f"{name.replace('/', '-')}-{hashlib.sha1(text.encode()).hexdigest()[:8]}"
    if stored().get(name, {}).get("settings") == settings:
        return
    with FileLock(out.with_suffix(".lock"), timeout=0):
        out.with_suffix(".yaml").write_text(text)
        launcher, resumed = TORCHRUN * name.startswith("ranks"), out.exists()
        command = [
            "-m",
            "dglwa",
            "train",
            data,
            "--config",
            out.with_suffix(".yaml"),
            "--out",
            out,
            "--resume",
            "--quiet",
        ]
        seconds, memory, _ = measure(*launcher, *command)
    found = {
        "settings": settings,
        "machine": machine(),
        "threads": int(os.environ.get("NUMBA_NUM_THREADS", os.cpu_count())),
    }
    found |= figures(dglwa.load(out), name) | (
        {} if resumed else {"seconds": round(seconds, 1), "gigabytes": round(memory, 2)}
    )
    with FileLock(RUNS / "store.lock"):
        STORE.write_text(json.dumps(stored() | {name: found}, indent=1, sort_keys=True) + "\n")
    print(name, found, flush=True)


if __name__ == "__main__":
    for folder in (RUNS, RESULTS):
        folder.mkdir(parents=True, exist_ok=True)
    for job in jobs():
        if job[0].startswith(tuple(sys.argv[1:] or [""])):
            try:
                make(*job)
            except Timeout:
                print(f"Another worker has {job[0]}.")
