"""The rules and training triples that support a triple."""

from typing import Any

import numpy as np

from dglwa.graph.triples import Triples
from dglwa.prediction.sources.rules import groundings, sureness
from dglwa.reporting.summary import plain
from dglwa.rules.mining import find_rules
from dglwa.storage.state import Trained


def _undirected(triples: Triples) -> bytes:
    """The same for triples and their reverses."""
    return np.vstack([np.sort([triples.head, triples.tail], 0), triples.relation]).tobytes()


def explain(run: Trained, triple: Triples, examples: int) -> dict[str, Any]:
    """Rules come surest first, each with its `examples` heaviest groundings."""
    schema, (head, relation, tail, _) = run.flat.schema, (column[0] for column in triple.columns)
    rules = find_rules(run.index, run.config.rules) if run.rules is None else run.rules
    near = run.flat.train[
        np.isin(run.flat.train.head, [head, tail]) | np.isin(run.flat.train.tail, [head, tail])
    ]
    weight_of = dict(zip(near.keys(schema).tolist(), near.weight, strict=True))

    def labelled(atoms: Triples, i: int) -> dict[str, Any]:
        one = atoms[i : i + 1]
        ends = schema.entity_labels(np.append(one.head, one.tail)).to_pylist()
        weight = plain(weight_of[int(one.keys(schema)[0])])
        return {
            "head": ends[0],
            "relation": schema.relations[one.relation[0]],
            "tail": ends[1],
            "weight": weight,
        }

    found: list[dict[str, Any]] = []
    shown: set[Any] = set()
    pca, cwa = (rules.measure(name) for name in ("pca", "cwa"))
    for row, atoms in groundings(run.index, rules, head, relation, tail).items():
        keys = np.stack([part.keys(schema) for part in atoms], 1)
        # A triple is no reason for itself.
        usable = np.flatnonzero((keys != triple.keys(schema)).all(1))
        heaviest = sorted(
            usable.tolist(), key=lambda i: -min(weight_of[k] for k in keys[i].tolist())
        )
        # Where facts are listed both ways, each way round of a rule would repeat the evidence.
        counts = rules.table[["support", "body_size"]][row].item()
        same = counts, *(_undirected(part[usable]) for part in atoms)
        if heaviest and same not in shown:
            shown.add(same)
            found.append(
                {
                    "rule": rules.texts(np.array([row]))[0],
                    "pca": float(pca[row]),
                    "confidence": float(cwa[row]),
                    "support": int(rules.table["support"][row]),
                    "body_size": int(rules.table["body_size"][row]),
                    "groundings": len(heaviest),
                    "because": [[labelled(part, i) for part in atoms] for i in heaviest[:examples]],
                }
            )
    found.sort(key=lambda rule: -sureness(rule))
    known_in = [
        name
        for name, part in run.flat.splits.items()
        if ((part.head == head) & (part.relation == relation) & (part.tail == tail)).any()
    ]
    return {"known_in": known_in, "rules": found}
