"""How good the answers are, at each effort, with the command as a user would run it.

    python benchmarks/answers.py [--effort EFFORT] [--text MODEL] [--against REVISION] [NAME ...]

Each name is a folder under DGLWA_DATA, such as wn18rr, networks/krogan or inductive/nell-v1. With
--against, that revision's default is timed just before. Several workers can share the results.
"""

import argparse
import json
import os
import resource
import shutil
from pathlib import Path

from filelock import FileLock
from harness import RESULTS, ROOT, checkout, machine, measure

import dglwa
from dglwa._kernels.threads import thread_count

BENCHMARKS = ["wn18rr", "fb15k-237", "cn15k", "nl27k", "ppi5k"]
NETWORKS = [f"networks/{name}" for name in ("krogan", "hi2", "disgenet", "hepth", "string_yeast")]
INDUCTIVE = [f"inductive/{name}-v{n}" for name in ("fb237", "wn18rr", "nell") for n in (1, 2)]
STORE = RESULTS / "answers.json"


def stored():
    return json.loads(STORE.read_text()) if STORE.exists() else {}


def folder_of(name, effort="default", text=None):
    return ROOT / "runs/answers" / f"{name}-{effort}{'-text' * bool(text)}"


def train(data, *flags, cwd=None):
    command = "-m", "dglwa", "train", data, "--quiet", "--json", *flags
    seconds, gigabytes, output = measure(*command, cwd=cwd)
    return json.loads(output), {"seconds": seconds, "gigabytes": gigabytes}


def ranking(found):
    clean = found["clean"].get("both", {})
    return {
        "mrr": found["both"]["mrr"],
        "hits@10": found["both"]["hits@10"],
        "clean": clean.get("mrr"),
    }


def figures(test):
    served = test["blend"]
    found = ranking(served) | {key: x for key, x in served.items() if key.startswith("precision")}
    found["alone"] = {name: ranking(x) for name, x in test.get("baselines", {}).items()}
    for key in ("best100", "best1000", "first_answers"):
        found[key] = test.get("calibration", {}).get(key)
    found["tail"] = {key: served["tail"][key] for key in ("mrr", "wmrr")}
    found["tc"] = {key: test.get("tc", {}).get(key) for key in ("f1", "wa_f1")}
    return found | {"weight": test.get("weight")}


def run(name, effort, text, against):
    data, found = Path(os.environ["DGLWA_DATA"], name), {}
    if against:
        metrics, cost = train(data, cwd=checkout(against))
        found["earlier"] = ranking(metrics["test"].get("blend", metrics["test"])) | cost
    shutil.rmtree(out := folder_of(name, effort, text), ignore_errors=True)
    flags = ["--effort", effort, "--out", out]
    if text:
        flags += ["--text", text, "--nodes", data.parent / f"names/{name}.tsv.gz"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    metrics, cost = train(data, *flags)
    if thread_count() == 1:  # other work may have shared the machine
        cost["seconds"] = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
    found |= figures(metrics["test"]) | cost | {"cores": thread_count(), "machine": machine()}
    if (data / "new").exists():
        found["new"] = figures(dglwa.load(out).evaluate(on=data / "new")["test"])
    return found


def keep(key, found):
    rounded = json.loads(json.dumps(found), parse_float=lambda text: round(float(text), 5))
    with FileLock(ROOT / "runs/answers/store.lock"):
        runs = sorted((stored() | {key: rounded}).items())
        lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(run)}" for name, run in runs)
        STORE.write_text(f"{{\n{lines}\n}}\n")
    shown = {
        name: rounded[name] for name in ("mrr", "clean", "seconds", "earlier") if name in rounded
    }
    print(key, shown, rounded.get("new", {}).get("mrr", ""), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=BENCHMARKS + NETWORKS + INDUCTIVE)
    parser.add_argument("--effort", default="default")
    parser.add_argument("--text")
    parser.add_argument("--against")
    args = parser.parse_args()
    for name in args.names:
        key = f"{args.effort}{' with text' * bool(args.text)}: {name}"
        keep(key, run(name, args.effort, args.text, args.against))
