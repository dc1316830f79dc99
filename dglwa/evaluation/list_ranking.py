"""Ranks read straight from lists of scored answers."""

import numpy as np

from dglwa._kernels.predict.shortlists import positions
from dglwa._kernels.search import Lists
from dglwa.sampling.negative_graph import QueryGraph


def tie_groups(lists: Lists) -> tuple[np.ndarray, np.ndarray]:
    """For each element of compact, best-first lists: where its equals begin, and where they end."""
    is_first = np.append(True, lists.values[1:] != lists.values[:-1])[: len(lists.ids)]
    is_first[lists.start[lists.sizes > 0]] = True
    bounds, group = np.append(np.flatnonzero(is_first), len(is_first)), np.cumsum(is_first)
    return bounds[group - 1], bounds[group]


def value_keys(query: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Integers in the order of query and then of 32-bit value, which sort sooner than pairs do."""
    bits = (values + np.float32(0)).view(np.int32)  # the sum makes -0 equal to 0
    return (query.astype(np.int64) << 32) + (bits ^ (bits >> 31 & 0x7FFFFFFF))


def count_higher(
    owner: np.ndarray, values: np.ndarray, query: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each `own` value: how many of its `query`'s `values` are higher, and how many equal."""
    ordered, wanted = np.sort(value_keys(owner, values)), value_keys(query, own)
    first, stop = (np.searchsorted(ordered, wanted, side) for side in ("left", "right"))
    end = np.searchsorted(ordered, value_keys(query, np.full_like(own, np.inf)))
    return end - stop, stop - first


def ranks_in_lists(
    lists: Lists, queries: QueryGraph, known: Lists, query: np.ndarray, answer: np.ndarray
) -> np.ndarray:
    """The rank of each `answer` in the compact, best-first list of its `query`.

    `known` has the entities that are no rivals, the answers among them. Ties take the mean rank.
    """
    entities, is_rival = queries.schema.num_entities, np.ones(len(lists.ids) + 1, bool)
    is_rival[positions(lists, known, entities)] = False
    low, high = queries.schema.answer_range(queries.directed)
    rivals = high - low
    if queries.allowed is None:
        rivals -= known.sizes
    else:
        is_free = queries.is_unlisted(queries.directed)
        listed = np.diff(np.searchsorted(queries.allowed, [low, high]), axis=0)[0]
        rivals = np.where(
            is_free, rivals - known.sizes, listed - known.within(queries.allowed).sizes
        )
        is_rival[:-1] &= queries.admits(np.arange(len(low)).repeat(lists.sizes), lists.ids)
    before = np.append(0, np.cumsum(is_rival[:-1]))

    order = np.argsort(query, kind="stable")
    wanted = Lists.packed(answer[order], np.bincount(query, minlength=len(low)))
    at = np.empty(len(answer), np.int64)
    at[order] = positions(lists, wanted, entities)
    first, stop = (np.append(bound, 0)[at] for bound in tie_groups(lists))
    listed = (before[lists.stop] - before[lists.start])[query]
    above = np.where(at < 0, listed, before[first] - before[lists.start[query]])
    level = np.where(at < 0, rivals[query] - listed, before[stop] - before[first])
    return np.asarray(1 + above + level / 2)
