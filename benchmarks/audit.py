"""How well `audit` finds planted errors: python benchmarks/audit.py [NAME ...]

It plants one false fact for every fifty: the head, relation and weight of one fact, with the tail
of another of that relation, or in one run of any.
Where a relation is symmetric, both ways are planted. Among facts
with equally many shared neighbours, that baseline doubts those of busier entities more.
"""

import os
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import publish
from scipy.sparse import csr_array
from sklearn.metrics import average_precision_score

import dglwa
from dglwa.data.load import load_flat
from dglwa.graph.restatement_rates import RestatementRates
from dglwa.graph.triples import FlatGraph, Triples


def pairs(schema, triples):
    low, high = np.sort([triples.head, triples.tail], 0)
    return schema.key(low, triples.relation, high)


def planted(schema, facts, rng, is_well_typed=True):
    canonical = RestatementRates.find(schema, facts).canonical
    is_mirrored = canonical[schema.inverse(facts.relation)] == facts.relation
    once = facts[~is_mirrored | (facts.head <= facts.tail)]
    order = np.argsort(facts.relation, kind="stable")
    copied = once.sample(len(once) // 50, rng.integers(1 << 30))
    low, high = (
        np.searchsorted(facts.relation[order], copied.relation, x) for x in ("left", "right")
    )
    false = replace(copied, tail=facts.tail[order[rng.integers(low, high)]])
    if not is_well_typed:
        false = replace(copied, tail=rng.choice(facts.tail, len(copied)))
    false = false[~np.isin(pairs(schema, false), pairs(schema, facts)) & (false.head != false.tail)]
    both = false[canonical[schema.inverse(false.relation)] == false.relation].reversed()
    return Triples.join([false, both])


def shared_neighbours(schema, facts, asked):
    ends = np.append(facts.head, facts.tail), np.append(facts.tail, facts.head)
    links = csr_array((np.ones(len(ends[0])), ends), (schema.num_entities,) * 2).sign()
    parts = (asked[at : at + 5000] for at in range(0, len(asked), 5000))
    return np.concatenate([links[x.head].multiply(links[x.tail]).sum(1) for x in parts])


def row(name, is_well_typed, seed=0):
    whole, rng = load_flat(Path(os.environ["DGLWA_DATA"], name)), np.random.default_rng(seed)
    schema = whole.schema
    true = whole.everything().merged(schema)[0]
    false = planted(schema, true, rng, is_well_typed)
    facts = Triples.join([true, false]).merged(schema)[0]
    facts = facts[rng.permutation(len(facts))]
    start = time.perf_counter()
    run = dglwa.fit(
        FlatGraph.whole(schema, facts), blend=False, calibrate=False, estimate_weights=False
    )
    trained = time.perf_counter()
    listed = run.audit_table(len(facts))
    seconds = {"Embedding, s": trained - start, "Audit, s": time.perf_counter() - trained}

    head, tail = (schema.entity_ids(listed[end].to_pylist()) for end in ("head", "tail"))
    judged = Triples.of(head, schema.relation_ids(listed["relation"].to_pylist()), tail)
    is_false, degree = np.isin(pairs(schema, judged), pairs(schema, false)), facts.degrees(schema)
    quieter = np.minimum(degree[judged.head], degree[judged.tail])
    ways = {
        "Audit": -np.arange(len(judged)),
        "Shared neighbours": -shared_neighbours(schema, facts, judged) - 1 / (1 + quieter),
        "Embedding's score": -run.served_model.score_triples(judged),
    }
    found = {"Graph": name.rpartition("/")[2] + ", any tail" * (not is_well_typed)}
    for title, doubt in ways.items():
        first = is_false[np.argsort(-doubt)[:100]].sum()
        found[title] = f"{first} ({average_precision_score(is_false, doubt):.2f})"
    return found | seconds


if __name__ == "__main__":
    for name in sys.argv[1:] or ["networks/string_yeast", "nl27k", "fb15k-237"]:
        publish("audit", [row(name, True)], key="Graph")
    if not sys.argv[1:]:
        publish("audit", [row("fb15k-237", False)], key="Graph")
