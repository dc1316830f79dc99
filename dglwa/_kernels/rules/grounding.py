"""Grounds rules: into the edges of the inference graph, or into answers to queries."""

from typing import Any

import numpy as np

from dglwa._kernels.jit import inline, kernel
from dglwa._kernels.rules.links import PAIR, PATH, Pairs, Runs, find, triangles
from dglwa._kernels.search import holds

u32 = np.uint32


@inline
def _add(sums: np.ndarray, touched: np.ndarray, used: int, at: Any, value: Any) -> int:
    touched[u32(used)] = at
    used += (sums[u32(at)] == 0) & (value > 0)
    sums[u32(at)] += value
    return used


@kernel
def inference_edges(
    pairs: Pairs,
    triples: np.ndarray,
    heads: np.ndarray,
    tails: np.ndarray,
    row_of: np.ndarray,
    column_of: np.ndarray,
    shares: np.ndarray,
    paths: bool,
    scratch: Any,
    bounds: np.ndarray,
    sources: np.ndarray,
    strengths: np.ndarray,
) -> None:
    """Sum the edges into each of `triples`, one at a time, so that no grounding is ever listed.

    `shares[shape, row_of[p], column_of[inverse of q]]` is what a grounding adds for each body
    triple; row and column 0 hold zeros. With empty `sources` it only counts, into `bounds[t + 1]`.
    """
    marks, found, sums, touched = scratch
    for triple in triples:
        used = 0
        for j in range(triangles(pairs, heads[triple], tails[triple], paths, marks, found)):
            at_x, at_y = u32(found[0, j]), u32(found[1, j])
            for first in range(u32(pairs.start[at_x]), u32(pairs.start[at_x + u32(1)])):
                row = u32(row_of[u32(pairs.relation[first])])
                if row == 0:
                    continue
                values, summed = shares[PATH if j else PAIR, row], 0.0
                for second in range(u32(pairs.start[at_y]), u32(pairs.start[at_y + u32(1)])):
                    value = values[u32(column_of[u32(pairs.relation[second])])]
                    summed += value
                    # A triple that fills both atoms counts once.
                    value *= pairs.triple[second] != pairs.triple[first]
                    used = _add(sums, touched, used, pairs.triple[second], value)
                used = _add(sums, touched, used, pairs.triple[first], summed)
        at = bounds[triple] if len(sources) else 0
        for source in touched[:used]:
            if source != triple:
                if len(sources):
                    sources[at], strengths[at] = source, sums[u32(source)]
                at += 1
            sums[u32(source)] = 0
        if not len(sources):
            bounds[triple + 1] = at


@inline
def _fire(scratch: Any, used: int, y: Any, rule: int, confidence: Any, fading: Any) -> int:
    evidence, left, last, touched, _ = scratch
    y = u32(y)
    if last[y] != rule:
        if last[y] < 0:
            touched[used], evidence[y], left[y] = y, 0, 1
            used += 1
        last[y] = rule
        evidence[y] += left[y] * confidence
        left[y] *= fading
    return used


@kernel
def infer(
    runs: Runs,
    rules_of: np.ndarray,
    rules: np.ndarray,
    confidence: np.ndarray,
    fading: Any,
    work: int,
    anchor: np.ndarray,
    directed: np.ndarray,
    scratch: Any,
    sizes: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
) -> int:
    """List the answers that rules give each query, sorted, with their evidence.

    `rules` holds (shape, p, q), most confident first within each head. The k-th rule to give an
    answer adds its confidence times `fading ** k`. A query takes no further rule once it has
    followed `work` edges. Returns how many queries fitted in `ids`.
    """
    evidence, _, last, touched, run_of = scratch
    at = 0
    for i in range(len(anchor)):
        if at + len(last) > len(ids):
            return i
        x, used, followed = anchor[i], 0, 0
        low, high = runs.of_entity[x], runs.of_entity[x + 1]
        for run in range(low, high):
            run_of[runs.relation[run]] = run
        for rule in range(rules_of[directed[i]], rules_of[directed[i] + 1]):
            shape, p, q = rules[rule, 0], run_of[rules[rule, 1]], rules[rule, 2]
            if not low <= p < high or (shape == PAIR and not low <= run_of[q] < high):
                continue
            if followed > work:
                break
            followed += runs.start[p + 1] - runs.start[p]
            for z in runs.answers[runs.start[p] : runs.start[p + 1]]:
                if shape == PAIR:
                    if holds(runs.answers, runs.start[run_of[q]], runs.start[run_of[q] + 1], z):
                        used = _fire(scratch, used, z, rule, confidence[rule], fading)
                    continue
                run = find(runs.of_entity, runs.relation, z, q)
                if run >= 0:
                    followed += runs.start[run + 1] - runs.start[run]
                    for y in runs.answers[runs.start[run] : runs.start[run + 1]]:
                        used = _fire(scratch, used, y, rule, confidence[rule], fading)
        for found in touched[:used]:
            ids[at], values[at], last[found] = found, evidence[found], -1
            at += 1
        sizes[i] = used
    return len(anchor)
