"""Scans: the ways to score queries against all their candidates, in bounded memory.

A scan gives a scanner for some candidates, and the scanner keeps only counts or the best few.
"""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from dglwa._kernels.rank.scan import WORST
from dglwa._kernels.search import Lists
from dglwa.errors import InputError
from dglwa.graph.schema import Schema

_SCORES_AT_ONCE = {"cpu": 1 << 22, "cuda": 1 << 27}


class Scan(Protocol):
    def groups(self, directed: np.ndarray) -> np.ndarray:
        """Queries with equal numbers here can share a scanner."""

    def scanner(self, entities: np.ndarray, size: int, directed: int) -> Any:
        """For these entities. Only the first `size` are candidates; the rest may be answers."""

    def queries(self, anchor: np.ndarray, directed: np.ndarray) -> Any:
        """A row for each query of one group, as its scanner takes them."""


class EdgeScan:
    """The definition: each query is joined to each candidate, and the edges are scored."""

    def __init__(self, score_answers: Callable[..., np.ndarray], schema: Schema) -> None:
        self.score_answers, self.schema = score_answers, schema

    def groups(self, directed: np.ndarray) -> np.ndarray:
        return self.schema.answer_types[directed]

    def scanner(self, entities: np.ndarray, size: int, directed: int) -> "DenseScanner":
        def scores(queries: np.ndarray) -> Tensor:
            anchor, relation = (column.repeat(len(entities)) for column in queries.T)
            found = self.score_answers(anchor, relation, np.tile(entities, len(queries)))
            return torch.from_numpy(found).view(len(queries), -1)

        return DenseScanner(scores, len(entities), size)

    def queries(self, anchor: np.ndarray, directed: np.ndarray) -> np.ndarray:
        return np.column_stack([anchor, directed])


class ZeroScan(EdgeScan):
    """For a predictor that scores only its leaders."""

    def scanner(self, entities: np.ndarray, size: int, directed: int) -> "DenseScanner":
        return DenseScanner(lambda rows: torch.zeros(len(rows), len(entities)), len(entities), size)


class DenseScanner:
    """The kernel's `Scanner`, on whole matrices of scores, which `scores(queries)` gives."""

    def __init__(
        self, scores: Callable[[Any], Tensor], columns: int, size: int, device: str = "cpu"
    ) -> None:
        self.scores, self.size = scores, size
        self.step = max(1, _SCORES_AT_ONCE[device] // columns)

    def _tiles(
        self, queries: Any, known: Lists, leaders: Lists
    ) -> Iterator[tuple[slice, Tensor, Any]]:
        """Some rows at a time: their scores, and the places of known answers."""
        for first in range(0, len(queries), self.step):
            rows = slice(first, first + self.step)
            scores = finite(self.scores(queries[rows]), float("inf"))
            owner, at = leaders.take(rows).expand()
            scores[_beside(scores, owner, leaders.ids[at])] = float(WORST)
            owner, at = known.take(rows).expand()
            yield rows, scores, _beside(scores, owner, known.ids[at])

    def count(self, queries: Any, answers: np.ndarray, known: Lists, leaders: Lists) -> np.ndarray:
        counts = []
        for rows, scores, (owner, ids) in self._tiles(queries, known, leaders):
            own = scores.gather(1, _beside(scores, answers[rows])[0].long()[:, None])
            tests = (torch.gt, torch.eq)
            columns = [_count_rows(test(scores[:, : self.size], own)) for test in tests]
            for test in tests:
                columns.append(
                    owner[test(scores[owner, ids], own[owner, 0])].bincount(minlength=len(own))
                )
            counts.append(torch.stack(columns, 1))
        return torch.cat(counts).cpu().numpy()

    def best(
        self, queries: Any, top: int, known: Lists, leaders: Lists
    ) -> tuple[np.ndarray, np.ndarray]:
        found = []
        for _, scores, hidden in self._tiles(queries, known, leaders):
            scores[hidden] = float(WORST)
            found.append(scores.topk(top))
        values, ids = (torch.cat(column).cpu().numpy() for column in zip(*found, strict=True))
        return values, ids


def _count_rows(flags: Tensor) -> Tensor:
    return flags.sum(1, dtype=torch.int32).long()  # torch would widen every flag to 64 bits first


def _beside(scores: Tensor, *arrays: np.ndarray) -> tuple[Tensor, ...]:
    return tuple(torch.as_tensor(array, device=scores.device) for array in arrays)


def finite(values: Tensor, limit: float) -> Tensor:
    if values.numel() and not all(abs(float(edge)) < limit for edge in values.aminmax()):
        raise InputError(
            "The model has values that are not finite, so it cannot be scored. Try a lower "
            "learning_rate."
        )
    return values
