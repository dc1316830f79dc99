"""EASE (Steck 2019): each answer's column of a relation, as a ridge regression on the others."""

from functools import partial
from typing import Any

import numpy as np

from dglwa._kernels.predict.ridge import LANES, Sparse, solve_ridge
from dglwa._kernels.search import Lists, group_rows, locate
from dglwa._kernels.tiles import aligned_zeros
from dglwa.arrays import Arrays, check_floats, require
from dglwa.prediction.context import Context
from dglwa.prediction.probe import Probe
from dglwa.prediction.sources.weighted import WeightedSource

_PENALTIES = (1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0)
_FIRST_PENALTY = 30.0
_MOST_TUNED = 20  # relations; among more, no one penalty does much better than another
MOST_SOLVED = 200_000  # links of a relation; above this its matrix is taken to have a low rank
MOST_ANSWERS = 30_000  # of a relation; its matrix has columns for only the commonest
_MOST_ROWS = 100_000  # that a low rank is found from
_RANK = 256
_PROBES = 8 * LANES  # up to this many answers, the inverse's diagonal is exact
_TOLERANCE, _MOST_STEPS = 5e-4, 120


class _Solved:
    """With P the inverse of X'X + penalty I, a new answer j scores -(x P)[j] / P[j, j].

    P is dense, so it is never formed. Each query solves a sparse system instead.
    """

    def __init__(self, x: Any) -> None:
        self.x, self._diagonals = x, dict[float, np.ndarray]()
        self._matrices: Any = [Sparse(m.indptr, m.indices, m.data) for m in (x, x.T.tocsr())]

    def _solve(self, sides: np.ndarray, penalty: float) -> np.ndarray:
        """P times each row."""
        (rows, size), parts = self.x.shape, []
        x, transposed = self._matrices
        scratch: Any = tuple(aligned_zeros(n, LANES) for n in (size, size, rows))
        for first in range(0, len(sides), LANES):
            own = sides[first : first + LANES]
            residual, out = aligned_zeros(size, LANES), aligned_zeros(size, LANES)
            residual[:, : len(own)] = own.T
            solve_ridge(x, transposed, penalty, _TOLERANCE, _MOST_STEPS, residual, scratch, out)
            parts.append(out.T[: len(own)])
        return np.concatenate(parts)

    def _diagonal(self, penalty: float) -> np.ndarray:
        """Answers share a probe, with random signs so that their effects on each other cancel."""
        if penalty not in self._diagonals:
            size, rng = self.x.shape[1], np.random.default_rng(0)
            answer, probe = np.arange(size), rng.permutation(size) % _PROBES
            probes = np.zeros((min(size, _PROBES), size), np.float32)
            probes[probe, answer] = signs = rng.choice(np.array([-1, 1], np.float32), size)
            found = self._solve(probes, penalty)[probe, answer] * signs
            squares = np.bincount(self.x.indices, self.x.data**2, size)
            self._diagonals[penalty] = found.clip(1 / (squares + penalty), 1 / penalty).astype("f")
        return self._diagonals[penalty]

    def scores(self, rows: np.ndarray, penalty: float) -> np.ndarray:
        return np.asarray(self._solve(self.x[rows].toarray(), penalty) / -self._diagonal(penalty))


class _LowRank:
    """The same formula, with X'X cut down to its largest eigenvalues."""

    def __init__(self, x: Any) -> None:
        from sklearn.utils.extmath import randomized_svd

        some = x[:: 1 + x.shape[0] // _MOST_ROWS]
        _, singular, vectors = randomized_svd(
            some, min(_RANK, *some.shape), n_iter=2, random_state=0
        )
        self._eigenvalues = singular**2 * (x.shape[0] / some.shape[0])
        self.x, self._vectors = x, np.ascontiguousarray(vectors.T)
        self._squares = self._vectors**2

    def scores(self, rows: np.ndarray, penalty: float) -> np.ndarray:
        kept = self._eigenvalues / (self._eigenvalues + np.float32(penalty))
        found = (self.x[rows] @ self._vectors * kept) @ self._vectors.T
        return np.asarray(found / (1 - self._squares @ kept).clip(min=1e-3))


class EASE(WeightedSource):
    """One model for each directed relation, made when it is first asked. They share a penalty."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.penalty, self._weights = _FIRST_PENALTY, np.zeros(0)
        self._models: dict[int, tuple[np.ndarray, np.ndarray, Any]] = {}

    def sharpen(self, sharpness: float) -> None:
        if sharpness != self.sharpness:
            self._weights, self._models = np.zeros(0), {}
        super().sharpen(sharpness)

    def fit(self, probe: Probe) -> None:
        super().fit(probe)
        if self.schema.num_relations <= _MOST_TUNED:
            at, take = _PENALTIES.index(self.penalty), partial(setattr, self, "penalty")
            ladders = _PENALTIES[:at][::-1], _PENALTIES[at + 1 :]
            probe.larger.climb(self.shortlists, take, self.penalty, *ladders)

    def _model(self, directed: int) -> tuple[np.ndarray, np.ndarray, Any]:
        """The relation's anchors and answers, which number its matrix; and its model, if any."""
        from scipy.sparse import csr_array

        if directed not in self._models:
            if not len(self._weights):
                self._weights = self.link_weights()
            index = self.context.rule_base.index
            runs, starts = index.runs_of_relation[directed], index.runs.start.astype(np.int64)
            links = Lists(index.runs.answers, starts[runs], starts[runs + 1])
            row, at = links.expand()
            answers, column, counts = np.unique(links.ids[at], False, True, True)
            kept = np.sort(np.argsort(-counts, kind="stable")[:MOST_ANSWERS])
            column = locate(kept, column).astype(np.int32)
            at, (rows, sizes) = at[column >= 0], np.unique(row[column >= 0], return_counts=True)
            model = None
            if len(at):
                bounds = np.append(0, sizes.cumsum()).astype(np.int32)
                x = csr_array((self._weights[at], column[column >= 0], bounds))
                model = _Solved(x) if len(at) <= MOST_SOLVED else _LowRank(x)
            self._models[directed] = index.run_entity[runs[rows]], answers[kept], model
        return self._models[directed]

    def find(self, anchor: np.ndarray, directed: np.ndarray, scratch: Any) -> Lists:
        directed = self.context.rates.canonical[directed]
        groups, parts = group_rows(directed), []
        for rows in groups:
            anchors, answers, model = self._model(int(directed[rows[0]]))
            row = locate(anchors, anchor[rows])
            asked, values = row[row >= 0], np.zeros(0, np.float32)
            if len(asked):
                values = model.scores(asked, self.penalty).astype(np.float32, copy=False).ravel()
            sizes = (row >= 0) * len(answers)
            parts.append(Lists.packed(np.tile(answers, len(asked)), sizes, values))
        return Lists.join(parts).take(np.argsort(np.concatenate(groups)))

    def state(self) -> Arrays:
        return super().state() | {"penalty": np.array([self.penalty])}

    def load_state(self, arrays: Arrays) -> None:
        super().load_state(arrays)
        check_floats("EASE's penalty", arrays["penalty"], 1)
        self.penalty = float(arrays["penalty"][0])
        require(0 < self.penalty < np.inf, "EASE's penalty is out of range")
