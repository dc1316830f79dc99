"""The rules that infer one triple, and the training triples behind each."""

from typing import Any

import numpy as np

from dglwa._kernels.rules.links import PAIR
from dglwa.graph.triples import Triples, plain
from dglwa.rules.index import JoinIndex
from dglwa.rules.rules import Rules, sureness


def explain(index: JoinIndex, rules: Rules, triple: Triples, examples: int) -> list[dict[str, Any]]:
    """Rules come surest first, each with its `examples` heaviest groundings."""
    schema, train, ends = index.schema, index.triples, [triple.head[0], triple.tail[0]]
    near = train[np.isin(train.head, ends) | np.isin(train.tail, ends)]
    weight_of = dict(zip(near.keys(schema).tolist(), near.weight, strict=True))

    def labelled(one: Triples) -> dict[str, Any]:
        head, tail = schema.entity_labels(np.append(one.head, one.tail)).to_pylist()
        relation = schema.relations[one.relation[0]]
        weight = weight_of[int(one.keys(schema)[0])]
        return {"head": head, "relation": relation, "tail": tail, "weight": plain(weight)}

    found: list[dict[str, Any]] = []
    shown: set[Any] = set()
    for row, atoms in groundings(index, rules, ends[0], triple.relation[0], ends[1]).items():
        rule, keys = rules[row], np.stack([part.keys(schema) for part in atoms], 1)
        usable = np.flatnonzero((keys != triple.keys(schema)).all(1))  # none is its own reason
        heaviest = sorted(
            usable.tolist(), key=lambda i: -min(map(weight_of.__getitem__, keys[i].tolist()))
        )
        # Where facts are listed both ways, each way round of a rule would repeat the evidence.
        evidence = rule.support, rule.body_size, *(_undirected(part[usable]) for part in atoms)
        if heaviest and evidence not in shown:
            shown.add(evidence)
            because = [[labelled(part[i : i + 1]) for part in atoms] for i in heaviest[:examples]]
            found.append(
                {
                    "rule": str(rule),
                    "in_words": rule.in_words(),
                    "pca": rule.pca,
                    "confidence": rule.cwa,
                    "support": rule.support,
                    "body_size": rule.body_size,
                    "groundings": len(heaviest),
                    "because": because,
                }
            )
    return sorted(found, key=lambda rule: -sureness(rule))


def _undirected(triples: Triples) -> bytes:
    """The same for triples and their reverses."""
    return np.vstack([np.sort([triples.head, triples.tail], 0), triples.relation]).tobytes()


def groundings(
    index: JoinIndex, rules: Rules, head: int, relation: int, tail: int
) -> dict[int, list[Triples]]:
    """For each rule that infers a triple: the training triples of each body atom, row by row."""
    schema, rows = index.schema, np.flatnonzero(rules.table["head"] == relation)
    table = rules.table[rows]
    firsts = index.adjacency.known(np.full(len(rows), head), table["p"])
    owner, at = firsts.expand()
    middle, is_pair = firsts.ids[at], table["shape"][owner] == PAIR
    start = np.where(is_pair, head, middle)
    holds = index.adjacency.find(start, table["q"][owner], np.full(len(at), tail)) >= 0
    holds &= ~is_pair | (middle == tail)
    found, atoms = {}, rules.atoms
    for i in np.unique(owner[holds]):
        own = holds & (owner == i)
        ones = np.ones(own.sum(), np.int32)
        first = Triples.answering(schema, ones * head, ones * table["p"][i], middle[own])
        second = Triples.answering(schema, start[own], ones * table["q"][i], ones * tail)
        found[int(rows[i])] = [first, second][: atoms[rows[i]]]
    return found
