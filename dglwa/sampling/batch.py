"""The examples of one step, or of several in a row, with all that their loss needs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dglwa._kernels.search import Lists
from dglwa._kernels.train.losses import Coefficients
from dglwa._kernels.train.pairs import Examples

_NOT_WEIGHTED_YET = Coefficients(*np.zeros((3, 0), np.float32))


def as_examples(
    anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray, rows: int
) -> Examples:
    """A head query uses its own relation row if the scorer has one, and else the inverse."""
    flipped = directed >= rows
    return Examples(anchor, directed - flipped * np.int32(rows), flipped, answer)


@dataclass(frozen=True)
class Batch:
    examples: Examples
    weight: np.ndarray  # of each example's triple
    triple: np.ndarray  # its place among the training triples; -1 for a pair from a walk
    shared: np.ndarray  # (k,) sorted negatives for all the examples
    own: np.ndarray  # (examples, m) negatives
    offsets: np.ndarray  # (k + m,), added to the negatives' scores
    known: Lists  # the answers that must not serve as negatives
    coefficients: Coefficients = _NOT_WEIGHTED_YET  # what the weighting scheme makes of the weights

    def __len__(self) -> int:
        return len(self.weight)

    def take(self, rows: Any) -> "Batch":
        return replace(
            self,
            examples=Examples(*(column[rows] for column in self.examples)),
            own=self.own[rows],
            known=self.known.take(rows),
            coefficients=self.coefficients
            if self.coefficients is _NOT_WEIGHTED_YET
            else Coefficients(*(column[rows] for column in self.coefficients)),
            weight=self.weight[rows],
            triple=self.triple[rows],
        )

    def split(self, size: int) -> Iterator["Batch"]:
        return (self.take(slice(first, first + size)) for first in range(0, len(self), size))

    @property
    def sizes(self) -> list[int]:
        """Of the four parts of `touched`."""
        return [len(self), len(self), len(self.shared), self.own.size]

    def touched(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Anchors, answers, shared and own negatives; their uses; and the relations' uses.

        The penalty counts a triple's negatives as one more triple, unless any are shared.
        """
        ids = np.concatenate(
            [self.examples.anchor, self.examples.answer, self.shared, self.own.ravel()]
        )
        shares = [1, 1, 0, 0] if len(self.shared) else [2, 1, 0, 1 / self.own.shape[1]]
        uses = np.repeat(np.array(shares, np.float32) / np.float32(len(self)), self.sizes)
        return ids, uses, uses[: len(self)]

    def edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Like `touched`, for the heads, then the tails, of each triple and its own negatives."""
        (n, m), flipped = self.own.shape, self.examples.flipped[:, None]
        anchor = self.examples.anchor[:, None]
        answers = np.column_stack([self.examples.answer, self.own])
        ids = [np.where(flipped, answers, anchor), np.where(flipped, anchor, answers)]
        uses = np.tile(np.array([1] + [1 / m] * m, np.float32) / n, 2 * n)
        return np.ravel(ids), uses, np.full(n, 2 / n, np.float32)
