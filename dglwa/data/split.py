"""Holds out validation and test triples without leaking."""

from dataclasses import replace

import numpy as np

from dglwa.data.options import DataOptions
from dglwa.graph.triples import FlatGraph, Triples
from dglwa.kernels.holdout import hold_out
from dglwa.kernels.search import locate


def split_graph(
    graph: FlatGraph, options: DataOptions, seed: int, seen: Triples | None = None
) -> FlatGraph:
    """Given splits stay as they are; a missing validation split is taken from train.

    (a, r, b) and (b, r, a) land together, and training keeps every entity and relation. Triples
    that a model has already `seen` stay in training too.
    """
    schema, triples = graph.schema, graph.train
    eligible = np.arange(len(triples), dtype=np.int32)
    if options.relations:
        chosen = schema.relation_ids(options.relations)
        eligible = eligible[np.isin(triples.relation, chosen)]
    count = len(eligible)
    if seen is not None:
        seen_keys = np.append(seen.keys(schema), seen.reversed().keys(schema))
        for name, part in graph.splits.items():
            if name != "train" and (shared := np.isin(part.keys(schema), seen.keys(schema)).sum()):
                graph = graph.noting(
                    f"The earlier run trained on {shared:,} of the {name} triples, which flatters "
                    "their figures."
                )
        eligible = eligible[~np.isin(triples[eligible].keys(schema), seen_keys)]
    shares = [0 if len(graph.valid) else options.valid, 0 if graph.is_split else options.test]
    asked = np.array([round(share * count) for share in shares])
    wanted = asked.clip(max=options.max_held_out)
    if not wanted.any():
        return replace(graph, is_split=True)

    split, missing = np.zeros(len(triples), np.int8), wanted.copy()
    degree = np.bincount(triples.head, minlength=schema.num_entities)
    degree += np.bincount(triples.tail, minlength=schema.num_entities)
    size = np.bincount(triples.relation)
    np.random.default_rng(seed).shuffle(eligible)
    partner = np.arange(len(triples), dtype=np.int32)
    ids, reverse_keys = (
        (triples.head, triples.relation, triples.tail),
        triples.reversed().keys(schema),
    )
    # Partners are looked up a stretch at a time, as a large graph needs only the first.
    for stretch in np.array_split(eligible, 1 + len(eligible) // (20 * int(wanted.sum()))):
        if (missing > 0).any():
            _pair_up(partner, stretch, triples[stretch].keys(schema), reverse_keys)
            # Either triple of a pair could be drawn, so only one may be: all then have equal odds.
            hold_out(
                stretch[partner[stretch] >= stretch], partner, ids, degree, size, missing, split
            )

    train, valid, test = (triples[split == i] for i in range(3))
    valid, test = Triples.join([graph.valid, valid]), Triples.join([graph.test, test])
    note = (
        f"Split with seed {seed}: {len(train):,} train, {len(valid):,} valid, {len(test):,} test."
    )
    if (missing > 0).any():
        note += (
            f" Holding out {wanted[0]:,} and {wanted[1]:,} was not feasible: each other triple is "
            "the last in train to hold some entity or relation"
            + (", or was trained on before." if seen else ".")
        )
    elif (wanted < asked).any():
        note += " data.max_held_out limits those."
    return replace(graph, train=train, valid=valid, test=test, is_split=True).noting(note)


def mirrored(graph: FlatGraph, options: DataOptions) -> FlatGraph:
    """If it is undirected: with each missing reverse, in the split of its triple."""
    if not (graph.undirected if options.undirected is None else options.undirected):
        return graph
    schema, splits = graph.schema, {}
    known = np.sort(graph.everything().keys(schema))
    for name, part in graph.splits.items():
        alike = (
            schema.answer_types[part.relation] == schema.answer_types[schema.inverse(part.relation)]
        )
        reverse = part[alike].reversed()
        splits[name] = Triples.join([part, reverse[locate(known, reverse.keys(schema)) < 0]])
    if not (added := sum(map(len, splits.values())) - len(known)):
        return graph
    return graph.with_splits(**splits).noting(
        f"Taken as undirected, so {added:,} reversed triples were added. To keep the directions, "
        "set data.undirected = false."
    )


def _pair_up(
    partner: np.ndarray, rows: np.ndarray, keys: np.ndarray, reverse_keys: np.ndarray
) -> None:
    order = np.argsort(keys)
    found = locate(keys[order], reverse_keys)
    partner[rows[order[found[found >= 0]]]] = np.flatnonzero(found >= 0)
