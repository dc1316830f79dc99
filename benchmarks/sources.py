"""What each source adds: the validation MRR that the combiner loses without it.

    python benchmarks/sources.py [NAME ...]

It uses the default runs that benchmarks/answers.py left. Each combiner is fitted anew on up to
3,000 validation triples. A query is judged by the part of it that did not see its anchor.
"""

import sys
from dataclasses import replace

from answers import BENCHMARKS, NETWORKS, folder_of
from harness import publish

import dglwa
from dglwa.evaluation.link_evaluator import link_task
from dglwa.prediction.combiner.fitting import fit_combiner


def remembering(shortlists):
    """Every combiner asks the same queries, so a source answers them only once."""
    answers = {}

    def remembered(anchor, directed):
        if (key := (anchor.tobytes(), directed.tobytes())) not in answers:
            answers[key] = shortlists(anchor, directed)
        return answers[key]

    return remembered


def row(name):
    run = dglwa.load(folder_of(name))
    context, sources, valid = run.pipeline.context, run.sources, run.flat.valid.sample(3000, 0)
    task = link_task(run.start.held_out, valid, run.config.evaluation)
    for source in sources.values():
        source.shortlists = remembering(source.shortlists)

    def mrr(without=None):
        kept = {key: source for key, source in sources.items() if key != without}
        own = replace(context, model=None) if without == "embedding" else context
        combiner = fit_combiner(own, kept, valid, 10**6, 200)[0]
        return task.both(task.ranks(combiner.cross_validated).filtered)["mrr"]

    whole = mrr()
    return {"Graph": name, "All": whole} | {key: round(whole - mrr(key), 4) for key in sources}


if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS + NETWORKS:
        publish("sources", [row(name)], key="Graph")
