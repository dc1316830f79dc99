"""`predict --by weight` against the usual order: python benchmarks/by_weight.py [NAME ...]

It uses the default runs that benchmarks/answers.py left, and up to 3,000 of their test queries for
tails. Each gets 100 answers, which leave out the facts of train and validation. Filtered WMRR
also leaves out the query's other test tails. A tail gains its scaled weight, if it is listed.
"""

import sys
from dataclasses import replace

import numpy as np
from answers import folder_of
from harness import publish
from weights import WEIGHTED

import dglwa
from dglwa._kernels.search import Lists
from dglwa.evaluation.metrics import ndcg
from dglwa.prediction.answers import Answerer
from dglwa.prediction.options import PredictOptions


def row(name):
    run = dglwa.load(folder_of(name))
    flat, pipeline, schema = run.flat, run.pipeline, run.flat.schema
    pipeline = pipeline.moved(replace(pipeline.context, flat=replace(flat, test=flat.test[:0])))
    known = pipeline.context.flat.everything().keys(schema)
    test = flat.test[~np.isin(flat.test.keys(schema), known)]
    asked = schema.key(test.head, test.relation)
    test = test[np.isin(asked, np.random.default_rng(0).permutation(np.unique(asked))[:3000])]
    anchor, directed, query = schema.distinct(test.head, test.relation)
    weight, found = run.start.scaling(test), {}
    for by in ("probability", "weight"):
        answerer = Answerer(pipeline, PredictOptions(top=100, by=by), None)
        owner, ids, _ = map(np.concatenate, zip(*answerer.best(anchor, directed), strict=True))
        first = np.searchsorted(owner, owner)
        is_false = ~np.isin(schema.key(anchor[owner], directed[owner], ids), test.keys(schema))
        false_before = np.cumsum(is_false) - is_false
        ranks = []
        for before in (np.arange(len(ids)) - first, false_before - false_before[first]):
            rank = Lists.of(owner, ids, 1 + before, len(anchor)).value_of(query, test.tail)
            ranks.append(np.where(rank > 0, rank, np.inf))
        wmrr = [weight @ (1 / rank) / weight.sum() for rank in ranks]
        found[by] = *wmrr, ndcg(query, ranks[0], weight).mean()
    cells = (f"{usual:.4f} → {strong:.4f}" for usual, strong in zip(*found.values(), strict=True))
    columns = "WMRR as listed", "Filtered WMRR", "nDCG"
    return {"Graph": name.rpartition("/")[2]} | dict(zip(columns, cells, strict=True))


if __name__ == "__main__":
    for name in sys.argv[1:] or WEIGHTED:
        publish("by-weight", [row(name)], key="Graph")
