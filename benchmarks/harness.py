"""What the benchmarks share: timing, and tables of results."""

import json
import os
import platform
import subprocess
import sys
import time
from pathlib import Path

import torch
from filelock import FileLock

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmarks/results"
NAMES = {"transe": "TransE", "transh": "TransH", "transr": "TransR", "distmult": "DistMult"}
NAMES |= {"complex": "ComplEx", "hole": "HolE", "rotate": "RotatE"}


def stored_runs():
    path = RESULTS / "runs.json"
    return json.loads(path.read_text()) if path.exists() else {}


def rate(work, repeats=3, warm=True):
    """The best of a few warm runs of `work`, which returns how many items it handled."""
    if warm:
        work()
    best = 0.0
    for _ in range(repeats):
        start = time.perf_counter()
        count = work()
        best = max(best, count / (time.perf_counter() - start))
    return best


# A child starts with its parent's peak memory, so a small process stands between.
_WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(f"\\n{time.perf_counter() - start} {peak}", end="")
"""


def measure(*command, cwd=None):
    """Wall seconds, peak gigabytes and standard output of a Python process."""
    arguments = [sys.executable, "-c", _WATCHER, sys.executable, *map(str, command)]
    output, _, usage = subprocess.run(
        arguments, stdout=subprocess.PIPE, text=True, check=True, cwd=cwd
    ).stdout.rpartition("\n")
    seconds, kibibytes = map(float, usage.split())
    return seconds, kibibytes * 1024 / 1e9, output


def checkout(revision):
    """A folder that holds the package as it was at that revision."""
    folder = ROOT / "runs/revisions" / revision
    if not folder.exists():
        folder.mkdir(parents=True)
        files = subprocess.check_output(["git", "archive", revision, "dglwa"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=files, cwd=folder, check=True)
    return folder


def machine():
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    cpu = names[0] if names else platform.processor()
    vectors = torch.backends.cpu.get_cpu_capability()
    gpu = f" and an {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    return f"{os.cpu_count()} cores of {cpu} ({vectors}){gpu}, torch {torch.__version__}"


def cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)


def markdown(rows):
    columns = list(dict.fromkeys(key for row in rows for key in row))
    lines = [
        columns,
        ["---"] * len(columns),
        *([cell(row.get(c)) for c in columns] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def publish(name, rows, key=None):
    """Print a table, and keep it for `tables.py` to put in the docs.

    With a `key` column, earlier figures that were not measured again stay.
    """
    RESULTS.mkdir(exist_ok=True)
    with FileLock(ROOT / "runs/results.lock"):
        if key and (path := RESULTS / f"{name}.json").exists():
            merged = {}
            for row in json.loads(path.read_text())["rows"] + rows:
                merged[row[key]] = merged.get(row[key], {}) | row
            rows = list(merged.values())
        text = json.dumps({"machine": machine(), "rows": rows}, indent=1)
        (RESULTS / f"{name}.json").write_text(text + "\n")
    print(markdown(rows), flush=True)
