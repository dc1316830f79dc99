"""Exact support and body sizes, from the kernels, on all cores."""

from typing import Any

import numpy as np

from dglwa._kernels.rules.links import PATH
from dglwa._kernels.rules.mining import count_bodies, count_relations_at, count_support
from dglwa._kernels.search import group_rows
from dglwa._kernels.threads import share_out
from dglwa.errors import InputError
from dglwa.progress import progress
from dglwa.rules.index import JoinIndex
from dglwa.rules.rules import FIELDS, from_other_end

_PLANE = 1 << 22  # the bodies of one shape that are counted at once
MAX_CANDIDATES = 20_000_000


class TooMuchWork(InputError):
    """A refusal, made before the work starts."""


def refuse_above(steps: float, limit: float, remedy: str) -> None:
    if steps > limit:
        raise TooMuchWork(
            f"Exact rule mining needs about {steps:.1e} join steps here, and rules.max_steps is "
            f"{limit:.1e}. Raise that, or {remedy}."
        )


def supported(
    index: JoinIndex, least: dict[int, int], paths: bool, wanted: np.ndarray | None = None
) -> np.ndarray:
    """Every rule whose support reaches `least[head]`, with its support and groundings.

    Given `wanted` rules, only bodies made of their relations are looked for.
    """
    schema, directed, pairs = index.schema, 2 * index.schema.num_relations, index.pairs
    runs_of, triples_of = index.runs_of_relation, index.triples_of_relation

    def relations_at(end: int, head: int) -> np.ndarray:
        """A body's relation must stand at that end of enough of the head's triples."""
        counts = np.zeros(directed, np.int64)
        count_relations_at(index.runs, index.run_entity, runs_of[end], counts)
        found = np.flatnonzero(counts >= least[head])
        if wanted is not None:
            own = wanted[wanted["head"] == head]
            found = np.intersect1d(found, own["p"] if end == head else schema.inverse(own["q"]))
        return found

    def count(head: int, scratch: Any) -> list[np.ndarray]:
        marks, found, cells, touched = scratch
        triples, tables = index.triples[triples_of[head]], []
        firsts = relations_at(head, head)
        seconds = relations_at(schema.inverse(head), head)
        step = _PLANE // max(1, len(seconds))
        for some in (
            firsts[i : i + step] for i in range(0, len(firsts) * (len(seconds) > 0), step)
        ):
            row_of, column_of = np.full((2, directed), -1, np.int32)
            row_of[some], column_of[seconds] = (
                np.arange(len(some)) * len(seconds),
                np.arange(len(seconds)),
            )
            plane = len(some) * len(seconds)
            inputs = (pairs, triples.head, triples.tail, row_of, column_of, plane, paths)
            used = touched[: count_support(*inputs, marks, found, cells, touched)]
            kept = used[cells[used, 0] >= least[head]]
            table = np.zeros(len(kept), FIELDS)
            table["head"], table["shape"] = head, kept // plane
            table["p"], table["q"] = (
                some[kept % plane // len(seconds)],
                schema.inverse(seconds[kept % len(seconds)]),
            )
            table["support"], table["groundings"] = cells[kept, :2].T
            cells[used] = 0
            legal_pair = (table["p"] <= table["q"]) & (table["p"] != head) & (table["q"] != head)
            tables.append(table[(table["shape"] == PATH) | legal_pair])
        return tables

    def scratch() -> Any:
        size = 2 * min(_PLANE, directed**2)
        return *index.triangle_scratch(), np.zeros((size, 3), np.int64), np.empty(size, np.int32)

    heads = sorted(least, key=lambda head: -index.sizes[head])
    tables, done, candidates = [np.zeros(0, FIELDS)], 0, 0
    with progress("Counting support", int(index.sizes[heads].sum())) as show:
        for head, found in zip(heads, share_out(count, heads, scratch), strict=True):
            tables += found
            if (candidates := candidates + sum(map(len, found))) > MAX_CANDIDATES:
                raise TooMuchWork(
                    f"More than {MAX_CANDIDATES:,} rules have enough support. Raise "
                    "rules.min_support or rules.min_head_coverage."
                )
            show(done := done + index.sizes[head])
    return np.concatenate(tables)


def size_bodies(index: JoinIndex, table: np.ndarray, exact: bool) -> np.ndarray:
    """Fill in the rules' sizes, or lower bounds. Returns the steps to count each exactly."""
    schema, directed, pairs = index.schema, 2 * index.schema.num_relations, index.pairs
    runs_of = index.runs_of_relation
    ends = np.array([len(runs) for runs in runs_of])
    table["head_size"] = index.sizes[table["head"]]
    table["by_object"] = ends[table["head"]] < ends[schema.inverse(table["head"])]
    # Seen from its PCA side, one walk gives both of a rule's sizes.
    facing = np.where(table["by_object"], from_other_end(schema, table), table)
    steps = np.zeros(len(table))

    def count(rows: np.ndarray, scratch: Any) -> int:
        state, seen, has = scratch
        keys = facing["shape"][rows] * directed + facing["q"][rows]
        rows = rows[np.argsort(keys)]
        bodies, sharing = np.unique(keys, return_counts=True)
        body_of = np.full((2, directed), -1, np.int32)
        body_of.flat[bodies] = np.arange(len(bodies))
        sizes = np.zeros((len(bodies), 2), np.int64)
        pca_sizes = np.zeros(len(rows), np.int64)
        walk = (index.runs, pairs, index.run_entity, runs_of[facing["p"][rows[0]]])
        asked = (
            body_of,
            bodies[bodies >= directed] - directed,
            np.append(0, sharing.cumsum()),
            facing["head"][rows],
        )
        count_bodies(*walk, *asked, exact, state, seen, has, sizes, pca_sizes)
        table["body_size"][rows], table["pca_size"][rows] = sizes[:, 0].repeat(sharing), pca_sizes
        steps[rows] = (sizes[:, 1] / sharing).repeat(sharing)
        return len(rows)

    def scratch() -> Any:
        largest, summed, latest, reached = np.zeros((4, 2 * directed), np.int64)
        state = (largest, summed, latest, np.empty(len(index.runs.relation), np.int32), reached)
        return state, np.zeros(schema.num_entities + 1, np.int64), np.full(directed, -1, np.int32)

    jobs, done = sorted(group_rows(facing["p"]), key=len, reverse=True), 0
    with progress("Sizing bodies" if exact else "Bounding bodies", len(table)) as show:
        for finished in share_out(count, jobs, scratch):
            show(done := done + finished)
    return steps
