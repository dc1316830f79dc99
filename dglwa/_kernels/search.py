"""Sorted lists of entities, one for each query, and look-ups in them."""

from typing import Any, NamedTuple

import numpy as np

from dglwa._kernels.jit import inline, kernel


class Lists(NamedTuple):
    """For query i, the sorted entities `ids[start[i]:stop[i]]`, and perhaps a value for each."""

    ids: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    values: np.ndarray = np.zeros(0, np.float32)

    @classmethod
    def empty(cls, queries: int) -> "Lists":
        return cls(np.zeros(0, np.int32), np.zeros(queries, np.int64), np.zeros(queries, np.int64))

    @classmethod
    def packed(cls, ids: np.ndarray, sizes: np.ndarray, *values: np.ndarray) -> "Lists":
        stop = np.cumsum(sizes, dtype=np.int64)
        return cls(ids.astype(np.int32, copy=False), stop - sizes, stop, *values)

    def take(self, queries: Any) -> "Lists":
        return self._replace(start=self.start[queries], stop=self.stop[queries])

    def expand(self) -> tuple[np.ndarray, np.ndarray]:
        """For all the lists, end to end: each element's query, and its position in `ids`."""
        sizes = self.stop - self.start
        owner = np.repeat(np.arange(len(sizes)), sizes)
        return owner, np.arange(len(owner)) + np.repeat(self.stop - np.cumsum(sizes), sizes)

    def within(self, candidates: np.ndarray) -> "Lists":
        """Only the sorted `candidates`, numbered by their place there."""
        owner, at = self.expand()
        place = locate(candidates, self.ids[at])
        sizes = np.bincount(owner[place >= 0], minlength=len(self.start))
        return Lists.packed(
            place[place >= 0],
            sizes,
            self.values[at[place >= 0]] if len(self.values) else self.values,
        )

    def value_of(self, queries: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """The value of entity `ids[i]` in the list of `queries[i]`, or 0."""
        out = np.zeros(len(ids), np.float32)
        if len(self.values):
            _look_up(self, queries.astype(np.int64), ids.astype(np.int32), out)
        return out


def locate(ordered: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The position of each wanted key among sorted keys, or -1."""
    if not len(ordered):
        return np.full(len(wanted), -1)
    at = np.searchsorted(ordered, wanted).clip(max=len(ordered) - 1)
    at[ordered[at] != wanted] = -1
    return at


def group_rows(groups: np.ndarray) -> list[np.ndarray]:
    """The positions that hold each distinct value."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(order) else []


@inline
def lower_bound(values: np.ndarray, start: Any, stop: int, wanted: Any) -> int:
    """The first position in `values[start:stop]` that holds `wanted` or more."""
    at, size = np.int64(start), np.int64(stop - start)
    while size > 0:
        half = size >> 1
        below = values[at + half] < wanted
        at = at + half + 1 if below else at
        size = size - half - 1 if below else half
    return int(at)


@inline
def holds(values: np.ndarray, start: int, stop: int, wanted: Any) -> bool:
    at = lower_bound(values, start, stop, wanted)
    return bool(at < stop and values[at] == wanted)


@inline
def mark_known(row: np.ndarray, candidates: np.ndarray, lists: Lists, i: int, mark: Any) -> None:
    """Set `row[j] = mark` wherever the sorted `candidates[j]` is in list i."""
    count, known, start, stop = len(candidates), lists.ids, lists.start[i], lists.stop[i]
    if stop - start > count:
        for j in range(count):
            if holds(known, start, stop, candidates[j]):
                row[j] = mark
    else:
        for at in range(start, stop):
            j = lower_bound(candidates, np.int64(0), count, known[at])
            while j < count and candidates[j] == known[at]:
                row[j] = mark
                j += 1


@kernel
def mark_all_known(rows: np.ndarray, candidates: np.ndarray, lists: Lists, mark: Any) -> None:
    for i in range(len(rows)):
        mark_known(rows[i], candidates, lists, i, mark)


@kernel
def _look_up(lists: Lists, queries: np.ndarray, ids: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(ids)):
        stop = lists.stop[queries[i]]
        at = lower_bound(lists.ids, lists.start[queries[i]], stop, ids[i])
        if at < stop and lists.ids[at] == ids[i]:
            out[i] = lists.values[at]
