"""Lists of entities, one for each query, and look-ups in them."""

from typing import Any, NamedTuple

import numpy as np

from dglwa._kernels.jit import inline, kernel


class Lists(NamedTuple):
    """For query i, the entities `ids[start[i]:stop[i]]`, and perhaps a value for each.

    They are sorted by id, as the look-ups need, unless their maker says otherwise.
    """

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

    @classmethod
    def of(cls, owner: np.ndarray, ids: np.ndarray, values: np.ndarray, queries: int) -> "Lists":
        """From elements in any order. An entity that a query has twice keeps its last value."""
        keys = owner.astype(np.int64) << 32 | ids
        order = np.argsort(keys, kind="stable")
        order = order[np.diff(keys[order], append=-1) != 0]
        sizes = np.bincount(owner[order], minlength=queries)
        return cls.packed(ids[order], sizes, values[order].astype(np.float32, copy=False))

    @classmethod
    def join(cls, parts: "list[Lists]") -> "Lists":
        """The queries of each part in turn."""
        if len(parts) < 2:
            return parts[0] if parts else cls.empty(0)
        ids, start, stop, values = map(np.concatenate, zip(*parts, strict=True))
        before = np.cumsum([0] + [len(part.ids) for part in parts[:-1]])
        shift = before.repeat([len(part.start) for part in parts])
        return cls(ids, start + shift, stop + shift, values)

    @property
    def sizes(self) -> np.ndarray:
        return self.stop - self.start

    def firsts(self) -> np.ndarray:
        """Each list's first value, or 0."""
        return np.append(self.values, np.float32(0))[np.where(self.sizes, self.start, -1)]

    def compact(self) -> "Lists":
        """With the lists end to end in their order, and no other elements."""
        _, at = self.expand()
        return Lists.packed(self.ids[at], self.sizes, self.values[at])

    def at_least(self, other: "Lists") -> "Lists":
        """With each positive value of `other` that is above its own. Any order may be lost."""
        if not other.values.any():
            return self
        (owner, at), (other_owner, other_at) = self.expand(), other.expand()
        ids, values = np.append(self.ids[at], other.ids[other_at]), self.values[at]
        values = np.append(values, other.values[other_at])
        order = np.argsort(values)[np.sort(values) > 0]
        return Lists.of(
            np.append(owner, other_owner)[order], ids[order], values[order], len(self.start)
        )

    def take(self, queries: Any) -> "Lists":
        return self._replace(start=self.start[queries], stop=self.stop[queries])

    def expand(self) -> tuple[np.ndarray, np.ndarray]:
        """For all the lists, end to end: each element's query, and its position in `ids`."""
        sizes = self.sizes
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

    def find(self, queries: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """The position of entity `ids[i]` in the list of `queries[i]`, or -1."""
        out = np.empty(len(ids), np.int64)
        _find(self, queries.astype(np.int64, copy=False), ids.astype(np.int32, copy=False), out)
        return out

    def value_of(self, queries: np.ndarray, ids: np.ndarray, absent: Any = 0) -> np.ndarray:
        """The value of entity `ids[i]` in the list of `queries[i]`, or else `absent`."""
        out = np.full(len(ids), absent, np.float32)
        if len(self.values):
            at = self.find(queries, ids)
            np.copyto(out, self.values[at], where=at >= 0)
        return out

    def holds(self, queries: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """Whether entity `ids[i]` is in the list of `queries[i]`."""
        return self.find(queries, ids) >= 0


def search(ordered: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`np.searchsorted`, taking the wanted keys in order so as to keep to the cache."""
    order, found = np.argsort(wanted), np.empty(len(wanted), np.int64)
    found[order] = np.searchsorted(ordered, wanted[order])
    return found


def locate(ordered: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The position of each wanted key among sorted keys, or -1."""
    if not len(ordered):
        return np.full(len(wanted), -1)
    at = search(ordered, wanted).clip(max=len(ordered) - 1)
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
def _find(lists: Lists, queries: np.ndarray, ids: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(ids)):
        stop = lists.stop[queries[i]]
        at = lower_bound(lists.ids, lists.start[queries[i]], stop, ids[i])
        out[i] = at if at < stop and lists.ids[at] == ids[i] else -1
