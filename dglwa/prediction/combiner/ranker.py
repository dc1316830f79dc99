"""Orders each query's pool of candidates, starting from the order of the best source."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dglwa.prediction.combiner.folded_network import FoldedNetwork
from dglwa.prediction.sources.base import Pool

_WIDTH, _BATCH, _RATE = 32, 128, 0.02
_SLOPES = (0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0, 3.0)
_RIVALS = 32  # that stand for a query's false candidates
_NEAR = 6.0  # about this many at the front of a pool are always among them
_PATIENCE = 0.1  # an answer that is far behind pulls less than it would in a plain softmax


class Lessons(NamedTuple):
    """Features of the true answers in some pools, and of a few rivals for each query."""

    anchor: np.ndarray
    directed: np.ndarray
    rivals: np.ndarray  # (queries, rivals, features)
    log_counts: np.ndarray  # of the false candidates that each rival stands for
    answer_counts: np.ndarray
    answers: np.ndarray  # (answers, features), a query at a time
    worth: np.ndarray  # of each answer

    @classmethod
    def of(
        cls, pool: Pool, matrix: np.ndarray, worth: np.ndarray, is_false: np.ndarray
    ) -> "Lessons":
        """A true answer has a `worth`. Rivals come from strata that widen towards the back."""
        queries, is_true = len(pool.lists.start), worth > 0
        true, false = (np.bincount(pool.query[x], minlength=queries) for x in (is_true, is_false))
        is_used, rng = (true > 0) & (false > 0), np.random.default_rng(0)
        first, count = (false.cumsum() - false)[is_used, None], false[is_used, None]
        span = np.log1p(count / _NEAR)
        place = _NEAR * np.expm1(
            span * (np.arange(_RIVALS) + rng.random((len(span), _RIVALS))) / _RIVALS
        )
        rows = np.flatnonzero(is_false)[first + np.minimum(place.astype(int), count - 1)]
        log_counts = np.log((place + _NEAR) * span / _RIVALS).astype(np.float32)
        fronts = pool.lists.start[is_used]
        answers = np.flatnonzero(is_true & is_used[pool.query])
        return cls(
            pool.anchor[fronts],
            pool.directed[fronts],
            matrix[rows],
            log_counts,
            true[is_used],
            matrix[answers],
            worth[answers],
        )

    @property
    def query(self) -> np.ndarray:
        """Of each answer."""
        return np.arange(len(self.anchor)).repeat(self.answer_counts)

    def starts(self, slope: float) -> Tensor:
        """The logits of each answer and then of its rivals, by the best source alone."""
        rivals = slope * self.rivals[:, :, 0] + self.log_counts
        return torch.from_numpy(np.column_stack([slope * self.answers[:, 0], rivals[self.query]]))


@dataclass
class Ranker:
    """A logit is `slope` times the first feature, the best source's `place`, plus a correction."""

    network: FoldedNetwork
    slope: float = 1.0

    @classmethod
    def untrained(cls, names: list[str], sample: np.ndarray, relations: int, seed: int) -> "Ranker":
        """The other sources only break the best one's ties."""
        network = FoldedNetwork.new(torch.from_numpy(sample), relations, _WIDTH, seed)
        network.parameters["linear"][:, [name.endswith(": place") for name in names]] = 1e-4
        return cls(network)

    def fit_slope(self, lessons: Lessons) -> None:
        """How sure the best source's order is, which leaves that order as it is."""
        likelihoods = [lessons.starts(slope).log_softmax(1)[:, 0].sum() for slope in _SLOPES]
        self.slope = _SLOPES[np.argmax(likelihoods)]

    def fit(self, lessons: Lessons) -> None:
        """A softmax of each answer against its rivals. Fewer answers allow less correction."""
        count = len(lessons.answers)
        query = lessons.query
        rivals, answers = torch.from_numpy(lessons.rivals), torch.from_numpy(lessons.answers)
        starts = lessons.starts(self.slope)
        rivals, answers = self.network.standardised(rivals), self.network.standardised(answers)
        query_of, directed = torch.from_numpy(query), torch.from_numpy(lessons.directed).long()

        worth = torch.from_numpy(lessons.worth / lessons.worth.mean())

        def loss(rows: Tensor, run: Any) -> Tensor:
            inputs = torch.cat([answers[rows][:, :, None], rivals[query_of[rows]]], 2)
            logs = (starts[rows] + run(inputs, directed[query_of[rows]])).log_softmax(2)[:, :, 0]
            return -(worth[rows] * (_PATIENCE * logs).exp()).mean(1) / _PATIENCE

        steps, decay = np.clip(count // 30, 80, 500), np.clip(6000 / count, 0.2, 10)
        self.network.fit(lessons.anchor[query], loss, int(steps), min(_BATCH, count), _RATE, decay)

    def gains(self, lessons: Lessons) -> np.ndarray:
        """Each answer's reciprocal rank, as its rivals estimate it."""
        query = lessons.query
        each = np.arange(len(lessons.anchor)).repeat(_RIVALS)
        own, rivals = (
            self.logits(matrix, lessons.directed[rows], lessons.anchor[rows])
            for matrix, rows in (
                (lessons.answers, query),
                (lessons.rivals.reshape(len(each), -1), each),
            )
        )
        is_ahead = (1 + np.sign(rivals.reshape(-1, _RIVALS)[query] - own[:, None])) / 2
        return np.asarray(1 / (1 + (is_ahead * np.exp(lessons.log_counts[query])).sum(1)))

    def logits(self, matrix: np.ndarray, directed: np.ndarray, anchor: Any = None) -> np.ndarray:
        """With an `anchor` for each row, they are cross-validated."""
        correction = self.network.predict(matrix, directed, anchor)
        return np.asarray(self.slope * matrix[:, 0] + correction)

    def effects(self, pool: Pool, matrix: np.ndarray, row: int, steps: int = 64) -> np.ndarray:
        """What each feature adds to one logit, beyond the pool's average (integrated gradients)."""
        average = matrix.mean(0)
        way = average + (np.arange(steps, dtype="f")[:, None] + 0.5) / steps * (
            matrix[row] - average
        )
        slopes = self.network.slopes(way, int(pool.directed[row])).mean(0)
        slopes[0] += self.slope
        return np.asarray(slopes * (matrix[row] - average))
