"""Loading, and default runs on generated graphs of growing size. The largest needs 12 GB of disk.

python benchmarks/scale.py [load] [MILLIONS_OF_TRIPLES ...]
"""

import json
import sys
import tempfile
from pathlib import Path

import generate
from harness import measure, publish

from dglwa._kernels.threads import thread_count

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
# Memory does not depend on how long training lasts, or on how many triples are then ranked.
SHORTENED = {50: ["epochs=1", "negatives=64", "paths.queries=20000", "data.max_held_out=2000"]}


def loading(folder):
    path, seconds = generate.write(folder / "graph.tsv", 10_000_000, 1_000_000, 100), {}
    for name, loader in LOADERS.items():
        _, memory, printed = measure("-c", TIMED.format(loader), path)
        seconds[name] = float(printed), memory
    return [
        {"Loader": name, "Seconds": s, "Peak, GB": gb, "Ratio to PyKEEN": seconds["PyKEEN"][0] / s}
        for name, (s, gb) in seconds.items()
    ]


def whole_run(millions, folder):
    """On ten triples for each entity, of which one gives it one of two values."""
    triples, out = round(millions * 1e6), folder / f"run{millions}"
    path = generate.write(folder / "graph.tsv", triples * 9 // 10, triples // 10, 100)
    generate.add_two_valued(path, triples // 10)
    flags = [f"--set={setting}" for setting in SHORTENED.get(millions, [])]
    seconds, memory, printed = measure("-m", "dglwa", "train", path, "--out", out, "--json", *flags)
    test = json.loads(printed)["test"]
    query = "--head", "entity:1", "--relation", "rel:1", "--quiet"
    predicting = measure("-m", "dglwa", "predict", out, *query)
    return {
        "Triples": f"{triples:,}",
        "Cores": thread_count(),
        "`train`, s": seconds,
        "Its peak, GB": memory,
        "`predict`, s": predicting[0],
        "Peak, GB": predicting[1],
        "MRR": test["blend"]["both"]["mrr"],
        "Sources in use": ", ".join(test["baselines"]).replace("_", " "),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or ["load", 0.5, 5, 50]:
            if part == "load":
                publish("loading", loading(Path(scratch)))
            else:
                publish("scale", [whole_run(float(part), Path(scratch))], key="Triples")
