"""The path network alone and blended, and on new entities. Filtered MRR on both sides.

python benchmarks/paths.py [NAME ...]

Each name is a folder under DGLWA_DATA, such as wn18rr, networks/krogan or inductive/nell-v1.
"""

import argparse
import os
import time
from pathlib import Path

from harness import publish

import dglwa
from dglwa._kernels.threads import thread_count
from dglwa.evaluation import LinkEvaluator
from dglwa.prediction.blend import Blend
from dglwa.prediction.ensemble import Ensemble
from dglwa.prediction.sources.paths import PathEvidence

NAMES = ["wn18rr", "fb15k-237"]
NAMES += [f"networks/{name}" for name in ("krogan", "hi2", "disgenet", "hepth", "string_yeast")]
NAMES += [f"inductive/{name}-v{n}" for name in ("fb237", "wn18rr", "nell") for n in (1, 2)]


class TimedPaths(PathEvidence):
    def fit(self):
        start = time.perf_counter()
        super().fit()
        self.seconds = time.perf_counter() - start


def mrr(evaluator, predictor):
    return round(evaluator(predictor).metrics["both"]["mrr"], 4)


def without_paths(run):
    """What the default serves: the rules were fitted first, so their strengths are the same."""
    blend = run.pipeline.blend
    names = [name for name in blend.sources if name == "rules"]
    rules = ({name: part[name] for name in names} for part in (blend.sources, blend.strengths))
    return Ensemble(run.model, Blend(blend.context, *rules) or None)


def row(name):
    folder = Path(os.environ["DGLWA_DATA"], name)
    run = dglwa.fit(folder, sources=["rules", TimedPaths], calibrate=False, estimate_weights=False)
    paths, test = run.sources["timedpaths"], LinkEvaluator(run.graph)
    sampler = paths.predictor.sampler
    result = {
        "Graph": name,
        "Default": mrr(test, without_paths(run)),
        "Paths alone": mrr(test, paths),
        "Blended": mrr(test, run.predictor),
        "Hidden": sampler.hiding,
        "Queries": f"{min(paths.queries, paths.epochs * 2 * len(sampler.train)):,}",
        "Training, s": round(paths.seconds),
        "Threads": thread_count(),
    }
    if (folder / "new").exists():
        moved = paths.predictor.on_graph(folder / "new")
        new = dglwa.read_graph(folder / "new")
        result["New entities"] = mrr(LinkEvaluator(new), moved)
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    for name in parser.parse_args().names:
        publish("paths", [row(name)], key="Graph")
