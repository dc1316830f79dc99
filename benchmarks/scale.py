"""Loading, and whole runs on generated graphs of growing size. It needs about 3 GB of disk.

python benchmarks/scale.py [load] [grow]
"""

import json
import sys
import tempfile
from pathlib import Path

import generate
from harness import measure, publish
from safetensors import safe_open

LOADERS = {
    "dglwa": "from dglwa.data.load import load_flat as load",
    "dglwa, to a heterograph": "from dglwa import read_graph as load",
    "PyKEEN": "from pykeen.triples import TriplesFactory\n"
    "load = lambda p: TriplesFactory.from_path(p, "
    "load_triples_kwargs={'column_remapping': [0, 1, 2]})",
}
TIMED = (
    "import sys, time\n{}\nstart = "
    "time.perf_counter()\nload(sys.argv[1])\nprint(time.perf_counter() - start)"
)
SIZES = [
    (200_000, 20_000, 10),
    (5_000_000, 500_000, 10),
    (5_000_000, 500_000, 5000),
    (50_000_000, 5_000_000, 10),
]
# Early stopping has nothing to choose from in one epoch.
SETTINGS = [
    "model=distmult",
    "dim=64",
    "epochs=1",
    "validate_every=2",
    "data.valid=0",
    "data.max_held_out=10000",
]
SETTINGS += ["blend=false", "estimate_weights=false"]


def loading(folder):
    path, seconds = generate.write(folder / "graph.tsv", 10_000_000, 1_000_000, 100), {}
    for name, loader in LOADERS.items():
        _, memory, printed = measure("-c", TIMED.format(loader), path)
        seconds[name] = float(printed), memory
    return [
        {"Loader": name, "Seconds": s, "Peak, GB": gb, "Ratio to PyKEEN": seconds["PyKEEN"][0] / s}
        for name, (s, gb) in seconds.items()
    ]


def training_seconds(run):
    with safe_open(run / "model.safetensors", "numpy") as file:
        return json.loads(file.metadata()["dglwa"].partition(" ")[2])["seconds"]


def growing(folder):
    for i, (triples, entities, relations) in enumerate([SIZES[0], *SIZES]):
        path = generate.write(folder / "graph.tsv", triples, entities, relations)
        out = folder / f"run{i}"
        seconds, memory, _ = measure(
            "-m", "dglwa", "train", path, "--out", out, "--json", *(f"--set={s}" for s in SETTINGS)
        )
        predicting = measure(
            "-m", "dglwa", "predict", out, "--head", "entity:1", "--relation", "rel:1", "--quiet"
        )
        row = {
            "Triples": f"{triples:,}",
            "Entities": f"{entities:,}",
            "Relations": f"{relations:,}",
            "`train`, s": seconds,
            "Peak, GB": max(memory, predicting[1]),
            "Trained triples/s": triples / training_seconds(out),
            "`predict`, s": predicting[0],
            "µs a triple": 1e6 * seconds / triples,
            "Bytes a triple": 1e9 * memory / triples,
        }
        print(json.dumps(row), flush=True)
        if i:  # the first run only compiles
            yield row


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if "load" in (parts := sys.argv[1:] or ["load", "grow"]):
            publish("loading", loading(Path(scratch)))
        if "grow" in parts:
            publish("scale", list(growing(Path(scratch))))
