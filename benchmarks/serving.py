"""Prediction and classification from a default run on NL27K: python benchmarks/serving.py [RUN]"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import peers
import pyarrow as pa
from harness import checkout, measure, publish, rate

import dglwa
from dglwa.evaluation.link_evaluator import link_task

EARLIER = """
import sys, time, dglwa
run = dglwa.fit("nl27k", epochs=2)
list(run.predict_many([("concept:city:paris", "concept:atlocation", "?")]))
start = time.perf_counter()
print(sum(map(len, run.predict_many(sys.argv[1]))) / 10 / (time.perf_counter() - start))
"""


def pykeen_queries(run):
    from pykeen.predict import predict_target

    peer = peers.PyKEEN(run.flat, run.config.dim)
    model, known = peer.model("complex"), peer.factory(run.flat.train)
    asked = peers.ids(run.flat.test.sample(60, 0)).tolist()

    def work():
        for head, relation, _ in asked:
            predict_target(model, head=head, relation=relation).filter_triples(known).df.head(10)
        return len(asked)

    return work


def rows(path, folder):
    run, rng = dglwa.load(path, "cpu"), np.random.default_rng(0)
    task = link_task(run.start.held_out, run.flat.test, run.config.evaluation)
    ranking = rate(lambda: len(task.ranks(run.model).filtered), 2)
    yield {"Measure": "Filtered ranking, queries/s", "Value": ranking}

    def query_file(count):
        labels = run.flat.train[rng.integers(len(run.flat.train), size=count)].labelled(
            run.flat.schema
        )
        lines = zip(labels["head"].to_pylist(), labels["relation"].to_pylist(), strict=True)
        (file := folder / f"{count}.tsv").write_text(
            "".join(f"{head}\t{relation}\n" for head, relation in lines)
        )
        return file

    few, many, theirs = query_file(20_000), query_file(100_000), rate(pykeen_queries(run), 2)
    yield {"Measure": "PyKEEN `predict_target`, queries/s", "Value": theirs}
    for name, options in {
        "embedding, no weights": {"rules": False, "weights": False},
        "embedding": {"rules": False},
        "every source": {},
    }.items():
        list(run.predict_many([("concept:city:paris", "concept:atlocation", "?")], **options))
        ours = rate(lambda: sum(map(len, run.predict_many(many, **options))) / 10, 1, warm=False)  # noqa: B023
        yield {
            "Measure": f"100,000 top-10 queries, {name}, queries/s",
            "Value": ours,
            "Against": f"{ours / ranking:.2f} of ranking; {ours / theirs:.0f}x PyKEEN",
        }
    earlier = float(measure("-c", EARLIER, many, cwd=checkout("ad0b543"))[2])
    against = f"every source has {ours / earlier:.2f} of that"
    yield {"Measure": "The same with 0.3.0's blend of rules", "Value": earlier, "Against": against}
    asked = pa.table(run.flat.test.sample(60, 0).labelled(run.flat.schema)).to_pylist()
    for name, options in {"embedding": {"rules": False}, "every source": {}}.items():
        ours = rate(
            lambda o=options: len([run.predict(x["head"], x["relation"], **o) for x in asked])
        )
        measured = f"One query at a time, {name}, queries/s"
        yield {"Measure": measured, "Value": ours, "Against": f"{ours / theirs:.1f}x PyKEEN"}
    peaks = [
        measure(
            "-m",
            "dglwa",
            "predict",
            path,
            "--queries",
            f,
            "--out",
            os.devnull,
            "--no-rules",
            "--quiet",
        )[1]
        for f in (few, many)
    ]
    yield {
        "Measure": "`dglwa predict`, 100,000 queries, peak GB",
        "Value": peaks[1],
        "Against": f"{peaks[0]:.2f} for 20,000",
    }

    lp = 1 / rate(lambda: len([task.report(task.ranks(run.model))]), 1)
    tc = 1 / rate(lambda: len(run.evaluate(task="tc")), 2)
    yield {
        "Measure": "WaTC with its thresholds, s",
        "Value": tc,
        "Against": f"{tc / lp:.2f} of LP's {lp:.2f} s",
    }
    query = [
        "-m",
        "dglwa",
        "predict",
        path,
        "--head",
        "concept:city:paris",
        "--relation",
        "concept:atlocation",
        "--quiet",
    ]
    one, bare = np.min(
        [
            [measure(*command)[0] for command in (query, ["-c", "import dglwa, dgl"])]
            for _ in range(4)
        ],
        0,
    )
    yield {
        "Measure": "`dglwa predict`, one query, s",
        "Value": one,
        "Against": f"{one - bare:.2f} s more than `import dgl`",
    }
    yield {
        "Measure": "`dglwa --help`, s",
        "Value": min(measure("-m", "dglwa", "--help")[0] for _ in range(3)),
    }

    os.environ["NUMBA_CACHE_DIR"] = str(folder / "kernels")
    first, second = (measure("-m", "dglwa", "train", "demo", "--quiet")[0] for _ in range(2))
    yield {
        "Measure": "`dglwa train demo`, s",
        "Value": second,
        "Against": f"{first - second:.1f} s more the first time, to compile",
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        path = sys.argv[1] if len(sys.argv) > 1 else Path(scratch, "run")
        if len(sys.argv) == 1:
            dglwa.fit("nl27k", path)
        publish("serving", list(rows(path, Path(scratch))))
