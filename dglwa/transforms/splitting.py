"""Holds out validation and test triples without leaking."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa._kernels.holdout import hold_out
from dglwa.errors import InputError
from dglwa.graph.restatements import Restatements, universal_loops
from dglwa.graph.schema import Schema
from dglwa.graph.seen import SeenTriples
from dglwa.graph.triples import FlatGraph, Triples
from dglwa.transforms.entity_split import split_by_entity
from dglwa.transforms.time_split import split_by_time


def split_graph(
    graph: FlatGraph,
    seed: int = 0,
    valid: float = 0.1,
    test: float = 0.1,
    max_held_out: int = 20_000,
    relations: Sequence[str] = (),
    seen: SeenTriples | None = None,
    split: str = "random",
) -> FlatGraph:
    """Given splits stay as they are; a missing validation split is taken from train.

    A triple and its restatements land together, and training keeps every entity and relation.
    Facts that a model has already `seen` stay in training too. A `split` by `time` or by `entity`
    holds out the latest facts or whole entities instead, and so cannot keep every entity.
    """
    if graph.is_split and split != "random":
        raise InputError(f"The data is split already, so it cannot be split by {split}.")
    if split != "time":
        graph = replace(graph, times=None)
    if seen is not None:
        graph = graph.noting(*seen.flattering(graph))
    shares = np.array([0 if len(graph.valid) else valid, 0 if graph.is_split else test])
    if not shares.any():
        return replace(graph, is_split=True)
    schema, triples = graph.schema, graph.train
    restatements = Restatements.find(schema, triples)
    loops = universal_loops(schema, triples)
    is_asked = ~loops
    if relations:
        is_asked &= np.isin(triples.relation, schema.relation_ids(list(relations)))
    asked = (shares * is_asked.sum()).round().astype(int)
    wanted = asked.clip(max=max_held_out)
    is_free = ~loops if seen is None else ~loops & ~seen.restated_by(triples, restatements)
    notes = []
    if restatements.found:
        notes.append(f"Triples that state one fact share a split: {restatements.describe()}.")
    if loops.any() and split != "entity":
        notes.append(f"{loops.sum():,} loops stay in train, since nearly every entity has one.")
    if count := (~loops & ~is_free).sum():
        notes.append(f"{count:,} triples stay in train, since an earlier run trained on them.")
    if split == "time":
        return split_by_time(graph.noting(*notes), restatements, is_free, is_asked, wanted)
    if split == "entity":
        tickets = _tickets(triples, restatements, seed), _entity_tickets(schema, seed)
        is_seen = ~loops & ~is_free
        return split_by_entity(
            graph.noting(*notes), tickets, is_seen, is_asked, shares, max_held_out
        )

    dealt, is_complete = _deal(triples, restatements, loops, is_free, is_asked, wanted, seed)
    parts = {
        "train": triples[dealt == 0],
        "valid": Triples.join([graph.valid, triples[dealt == 1]]),
        "test": Triples.join([graph.test, triples[dealt == 2]]),
    }
    sizes = ", ".join(f"{len(part):,} {name}" for name, part in parts.items())
    notes.append(f"Split with data.seed {seed}: {sizes}.")
    if not is_complete:
        notes[-1] += (
            f" Holding out {wanted[0]:,} and {wanted[1]:,} was not feasible: each other triple is "
            "the last in train to hold some entity or relation"
            + (", or was trained on before." if seen else ".")
        )
    elif (wanted < asked).any():
        notes[-1] += " data.max_held_out limits those."
    return graph.with_splits(**parts, is_split=True).noting(*notes)


def _deal(
    triples: Triples,
    restatements: Restatements,
    loops: np.ndarray,
    is_free: np.ndarray,
    is_asked: np.ndarray,
    wanted: np.ndarray,
    seed: int,
) -> tuple[np.ndarray, bool]:
    """Each triple's split, and whether the `wanted` numbers of asked triples were reached."""
    schema = restatements.schema
    # An entity that is left with only the loop that all have is as good as unseen.
    degree = np.bincount(triples.head[~loops], minlength=schema.num_entities)
    degree += np.bincount(triples.tail[~loops], minlength=schema.num_entities)
    size = np.bincount(triples.relation)
    tickets = _tickets(triples, restatements, seed)
    split, missing = np.zeros(len(triples), np.int8), wanted.copy()
    # Tickets are drawn a range at a time, as a large graph needs only the first.
    ranges = 1 + int(is_asked.sum()) // (4 * int(wanted.sum()) + 1)
    width = 2**63 // ranges
    for low in range(0, ranges * width, width):
        rows = np.flatnonzero(is_free & (tickets >= low) & (tickets <= low + width - 1))
        rows = rows[np.isin(tickets[rows], tickets[rows[is_asked[rows]]])]
        rows = rows[np.argsort(tickets[rows])]
        starts = np.flatnonzero(np.diff(tickets[rows], prepend=-1))
        counts = np.add.reduceat(is_asked[rows], starts, dtype=np.int64)
        drawn = np.zeros(len(rows), np.int8)
        ids = triples.head[rows], triples.relation[rows], triples.tail[rows]
        hold_out(np.append(starts, len(rows)), ids, degree, size, missing, counts, drawn)
        split[rows] = drawn
        if (missing <= 0).all():
            break
    return split, bool((missing <= 0).all())


def _tickets(triples: Triples, restatements: Restatements, seed: int) -> np.ndarray:
    """A random number for each fact. It follows from the labels, not from the order of the rows."""
    schema: Schema = restatements.schema
    entity = _alphabetical(schema.entities)
    family = np.full(schema.num_relations, schema.num_relations)
    np.minimum.at(family, restatements.family, _alphabetical(pa.array(schema.relations)))
    renamed = replace(restatements, family=family[restatements.family])
    return _scrambled(renamed.keys(triples.renumbered(entity)), seed)


def _entity_tickets(schema: Schema, seed: int) -> np.ndarray:
    return _scrambled(_alphabetical(schema.entities).astype(np.int64), seed)


def _scrambled(keys: np.ndarray, seed: int) -> np.ndarray:
    keys = keys.view(np.uint64)
    keys += np.random.SeedSequence(seed).generate_state(1, np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64
        keys ^= keys >> np.uint64(shift)
        keys *= np.uint64(factor)
    return (keys >> np.uint64(1)).view(np.int64)


def _alphabetical(labels: pa.Array) -> np.ndarray:
    """Each label's place in sorted order."""
    place = np.empty(len(labels), np.int32)
    place[pc.sort_indices(labels).to_numpy()] = np.arange(len(labels))
    return place
