"""What every source says of some queries: their shortlists, their pools, and the features."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from dglwa._kernels.search import Lists
from dglwa._kernels.threads import share_out
from dglwa.lazy import cached_property
from dglwa.nn.list_predictor import shortlist_sizes
from dglwa.prediction.sources.base import Pool, Source

_QUERIES_AT_ONCE = 512
# The share of its shortlist that a source puts in the pool, beyond which it only gives features.
_OF_THE_LEADER, _OF_OTHERS = 0.6, 0.2


@dataclass(frozen=True)
class Evidence:
    """`sources` has the best one first. `lists` has each one's compact shortlists."""

    sources: dict[str, Source]
    anchor: np.ndarray
    directed: np.ndarray
    lists: dict[str, Lists]

    @classmethod
    def of(cls, sources: dict[str, Source], anchor: np.ndarray, directed: np.ndarray) -> "Evidence":
        lists = {name: x.shortlists(anchor, directed).compact() for name, x in sources.items()}
        return cls(sources, anchor, directed, lists)

    @classmethod
    def in_parts(
        cls, sources: dict[str, Source], anchor: np.ndarray, directed: np.ndarray
    ) -> Iterator["Evidence"]:
        for first in range(0, len(anchor), _QUERIES_AT_ONCE):
            rows = slice(first, first + _QUERIES_AT_ONCE)
            yield cls.of(sources, anchor[rows], directed[rows])

    @classmethod
    def regrouped(cls, parts: list["Evidence"], order: np.ndarray) -> list["Evidence"]:
        """The queries of all the parts in that order, as `in_parts` would have given them."""
        anchor, directed = (
            np.concatenate([getattr(x, n) for x in parts]) for n in ("anchor", "directed")
        )
        sources, groups = (
            parts[0].sources,
            np.split(order, range(_QUERIES_AT_ONCE, len(order), _QUERIES_AT_ONCE)),
        )
        found = [cls(sources, anchor[rows], directed[rows], {}) for rows in groups]
        for name in sources:  # one at a time, to hold less
            lists = Lists.join([part.lists[name] for part in parts])
            for part, rows in zip(found, groups, strict=True):
                part.lists[name] = lists.take(rows).compact()
        return found

    def of_sources(self, sources: dict[str, Source]) -> "Evidence":
        """With only these sources, in this order."""
        return replace(self, sources=sources, lists={name: self.lists[name] for name in sources})

    def pool(self) -> Pool:
        """Each query's candidates. Those that some source puts highest come first."""
        leader = next(iter(self.sources.values()))
        sizes, keys = shortlist_sizes(leader.known.known(self.anchor, self.directed)), []
        for i, lists in enumerate(self.lists.values()):
            taken = (sizes * (_OF_OTHERS if i else _OF_THE_LEADER)).astype(np.int64)
            owner, at = lists._replace(stop=np.minimum(lists.stop, lists.start + taken)).expand()
            keys.append(
                owner << 42 | lists.ids[at].astype(np.int64) << 10 | at - lists.start[owner]
            )
        # Plain sorts of packed keys are far quicker than indirect ones.
        by_answer = np.sort(np.concatenate(keys))
        by_answer = by_answer[np.diff(by_answer >> 10, prepend=-1) > 0]
        query, answer, place = by_answer >> 42, by_answer >> 10 & 0xFFFFFFFF, by_answer & 0x3FF
        answer = (np.sort(query << 42 | place << 32 | answer) & 0xFFFFFFFF).astype(np.int32)
        lists = Lists.packed(answer, np.bincount(query, minlength=len(sizes)))
        return Pool(lists, query, self.anchor[query], self.directed[query], answer)

    @cached_property
    def unjudged(self) -> Lists:
        return next(iter(self.sources.values())).context.unjudged(self.anchor, self.directed)

    def is_judged(self, pool: Pool) -> np.ndarray:
        """For each candidate: whether the split could have held it out."""
        return ~self.unjudged.holds(pool.query, pool.answer)

    def features(self, pool: Pool) -> tuple[list[str], np.ndarray]:
        """Their names, each as `source: feature`, and a row of them for each candidate."""

        def describe(name: str, _: object = None) -> dict[str, np.ndarray]:
            own = self.sources[name].features(pool, self.lists[name])
            return {f"{name}: {feature}": column for feature, column in own.items()}

        # For one query, handing work to other threads costs more than it saves.
        parts = (share_out if len(self.anchor) > 1 else map)(describe, list(self.sources))
        columns = {name: column for part in parts for name, column in part.items()}
        matrix = torch.from_numpy(np.stack(list(columns.values()), dtype=np.float32))
        return list(columns), matrix.T.contiguous().numpy()
