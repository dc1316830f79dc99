"""Why WaExt's ComplEx figure on NL27K is above ours: python benchmarks/waext_lookup.py

The authors' code gives a sampled negative w' only if no split holds it, and else its weight there.
This trains with no such look-up, with one in train, and with theirs, which reads the test split.
"""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import papers
from accuracy import RANKING_ONLY
from harness import publish

import dglwa
from dglwa._kernels.search import locate
from dglwa.data.load import load_flat
from dglwa.graph.triples import Triples
from dglwa.training.trainer import Trainer

SETTINGS = {"model": "complex"} | papers.WAEXT | papers.SCORERS["complex"] | RANKING_ONLY
SETTINGS |= {"weighting": "waext", "base": 0.2, "negative_weight": 0}


def looking_up(triples, schema):
    triples = triples[np.argsort(triples.keys(schema))]
    keys = triples.keys(schema)

    class LookingUp(Trainer):
        def batches(self, epoch, block):
            (batch,) = super().batches(epoch, block)
            anchor, relation, flipped, _ = batch.examples
            directed = np.where(flipped, schema.inverse(relation), relation)
            at = locate(
                keys, Triples.answering(schema, anchor, directed, batch.own[:, 0]).keys(schema)
            )
            factors = batch.coefficients.negative.copy()
            factors[at >= 0] = self.options.g(triples.weight[at[at >= 0]], epoch)
            return [replace(batch, coefficients=batch.coefficients._replace(negative=factors))]

    return LookingUp


def rows():
    graph = load_flat("nl27k")
    for name, trainer in {
        "Train": looking_up(graph.train, graph.schema),
        "Train, validation and test": looking_up(graph.everything(), graph.schema),
        "Nowhere": Trainer,
    }.items():
        with patch("dglwa.run.fit.Trainer", trainer):
            found = dglwa.fit("nl27k", **SETTINGS).metrics["test"]["both"]
        row = {"MRR": found["mrr"], "WaMRR": found["wa_mrr"], "Hits@10": found["hits@10"]}
        print(name, row, flush=True)
        yield {"A negative's weight is looked up in": name} | row


if __name__ == "__main__":
    publish("waext-lookup", list(rows()))
