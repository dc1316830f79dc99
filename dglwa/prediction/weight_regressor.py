"""Predicts a triple's weight, and an interval for it, with boosted trees."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dglwa._kernels.search import locate
from dglwa.arrays import Arrays, inside, under
from dglwa.graph.restatements import Restatements
from dglwa.graph.triples import Triples
from dglwa.lazy import cached_property
from dglwa.prediction.context import Context
from dglwa.prediction.features.triple import TripleFeatures
from dglwa.prediction.features.weights import FOLDS, Folds
from dglwa.prediction.forest import Features, Forest, as_matrix
from dglwa.prediction.intervals import Intervals
from dglwa.transforms.scaling import LOGISTIC

_MOST_ROWS, _ROWS_FOR_SPREAD = {"quick": 80_000, "default": 300_000, "best": 300_000}, 60_000
_FEWEST_FOR_A_RANGE, _FEWEST_TO_CORRECT, _PARTS = 20, 1000, 3
_LEAST_SPREAD = 0.02  # of the mean error
_ROUNDS = {"quick": 50, "default": 120, "best": 400}
# What the correction sees, beside the first estimate and the embedding's scores.
_OF_THE_PAIR = ("triple count", "pair count", "reversed pair count", "unmatched pair count")
_SMALL = {
    "max_iter": 40,
    "learning_rate": 0.2,
    "min_samples_leaf": 50,
    "max_bins": 63,
    "max_depth": 7,
}
_SMALLEST = _SMALL | {"learning_rate": 0.1, "max_leaf_nodes": 8, "max_features": 1.0}
_OPTIONAL: dict[str, Any] = {"spread": Forest, "correction": Forest, "intervals": Intervals}


class Estimate(NamedTuple):
    """On the scaled range. A run with no intervals has NaN for their ends."""

    weight: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass
class WeightRegressor:
    """`forest` learns from training rows, whose scores are all high and so are no feature of it.

    `correction` adds what scores say, as validation shows it. `spread` gives the usual error.
    """

    features: TripleFeatures
    forest: Forest
    spread: Forest | None = None
    correction: Forest | None = None
    intervals: Intervals | None = None

    @classmethod
    def fit(cls, context: Context, valid: Triples) -> "WeightRegressor":
        train, rng = context.scaled_rows, np.random.default_rng(context.seed)
        features = TripleFeatures.fit(context, rng)
        rows = rng.permutation(len(train))[: _MOST_ROWS[context.effort]]
        folds = _folds(context.restatements, train, context.flat.valid, rng)
        regressor = cls._of_rows(features, features(train[rows], (folds[rows], folds)), train[rows])
        regressor.fit_on_validation(valid, may_correct=not _is_heavy(context, train[rows]))
        return regressor

    @classmethod
    def cross_fitted(cls, context: Context, own: Triples, folds: Folds) -> Estimate:
        """For the graph's own triples, each by trees that saw neither it nor its fold."""
        features = TripleFeatures.fit(context, np.random.default_rng(context.seed))
        columns, own = features(own, folds), replace(own, weight=context.scaling(own))
        estimate, spread = np.zeros((2, len(own)))
        for half in (folds[0] % 2 == 0, folds[0] % 2 == 1):
            others = np.flatnonzero(~half)[:: 1 + len(own) // _MOST_ROWS[context.effort]]
            regressor = cls._of_rows(
                features, {n: x[others] for n, x in columns.items()}, own[others]
            )
            asked = regressor._with_estimate({n: x[half] for n, x in columns.items()}, own[half])
            estimate[half], spread[half] = asked["estimate"], regressor._spread(asked)
        bounds = regressor._bounds[:, own.relation]
        intervals = Intervals.fit(estimate, spread, own.weight, bounds)
        assert intervals is not None
        return Estimate(estimate, *intervals.around(estimate, spread).clip(*bounds))

    @classmethod
    def _of_rows(
        cls, features: TripleFeatures, columns: Features, rows: Triples
    ) -> "WeightRegressor":
        context, true = features.context, rows.weight
        # Under a heavy tail most of a weight is noise, so the trees are small and seek its median.
        is_heavy = _is_heavy(context, rows)
        rounds = _ROUNDS[context.effort]
        leaves = (
            np.clip(len(rows) // 1000, 4, 63) if is_heavy else np.clip(len(rows) // 600, 63, 255)
        )
        forest = _boosted(
            columns,
            true,
            loss="absolute_error" if is_heavy else "squared_error",
            max_iter=rounds,
            learning_rate=round(1.2 / rounds**0.5, 2),
            max_leaf_nodes=int(leaves),
            early_stopping=len(rows) > 100,
        )
        columns = {name: column[:_ROWS_FOR_SPREAD] for name, column in columns.items()}
        columns["estimate"] = forest.predict(columns)
        errors = abs(true[:_ROWS_FOR_SPREAD] - columns["estimate"])
        roots = np.sqrt(errors + _LEAST_SPREAD * errors.mean() + 1e-9)
        return cls(features, forest, _boosted(columns, roots, **_SMALL | {"loss": "poisson"}))

    def fit_on_validation(self, valid: Triples, may_correct: bool = False) -> None:
        """The intervals see each triple's error under a correction that was fitted without it."""
        if not len(valid):
            return
        context, columns = self.features.context, self._with_estimate(self.features(valid), valid)
        true, estimate, bounds = (
            context.scaling(valid),
            columns["estimate"],
            self._bounds[:, valid.relation],
        )
        if may_correct and context.model and len(valid) >= _FEWEST_TO_CORRECT:
            inputs, left = self._with_scores(columns, valid), true - estimate
            part, corrected = (valid.head + valid.tail) % _PARTS, estimate.copy()
            for rows in (part == number for number in range(_PARTS)):
                others, own = ({n: x[keep] for n, x in inputs.items()} for keep in (~rows, rows))
                if 0 < rows.sum() < len(rows):
                    corrected[rows] += _boosted(others, left[~rows], **_SMALLEST).predict(own)
            lead = left**2 - (true - corrected.clip(*bounds)) ** 2
            if lead.mean() > lead.std() / np.sqrt(len(lead)):
                self.correction, estimate = (
                    _boosted(inputs, left, **_SMALLEST),
                    corrected.clip(*bounds),
                )
        self.intervals = Intervals.fit(estimate, self._spread(columns), true, bounds)

    @cached_property
    def _bounds(self) -> np.ndarray:
        """Each relation's least and greatest estimate: its own range, if it has enough weights."""
        context = self.features.context
        relation, weight = context.scaled_rows.relation, context.scaled_rows.weight
        count = context.flat.schema.num_relations
        low, high = np.full(count, weight.max()), np.full(count, weight.min())
        np.minimum.at(low, relation, weight)
        np.maximum.at(high, relation, weight)
        has_enough = np.bincount(relation, minlength=count) >= _FEWEST_FOR_A_RANGE
        return np.where(has_enough, [low, high], [[weight.min()], [weight.max()]])

    def _with_estimate(self, columns: Features, asked: Triples) -> Features:
        return columns | {
            "estimate": self.forest.predict(columns).clip(*self._bounds[:, asked.relation])
        }

    def _with_scores(self, columns: Features, asked: Triples) -> Features:
        context = self.features.context
        assert context.model is not None
        tail, head = context.model.score_answers(*asked.queries(context.flat.schema)).reshape(2, -1)
        kept = {name: columns[name] for name in ("estimate", *_OF_THE_PAIR)}
        return kept | {"tail score": tail, "head score": head}

    def _spread(self, columns: Features) -> np.ndarray:
        if self.spread is None:
            return np.ones(len(columns["estimate"]))
        return np.exp(2 * self.spread.predict(columns))  # Poisson trees add up to a logarithm

    def estimate(self, asked: Triples) -> Estimate:
        columns, bounds = (
            self._with_estimate(self.features(asked), asked),
            self._bounds[:, asked.relation],
        )
        weight = columns["estimate"]
        if self.correction and self.features.context.model:
            weight = (weight + self.correction.predict(self._with_scores(columns, asked))).clip(
                *bounds
            )
        if self.intervals is None:
            return Estimate(weight, weight * np.nan, weight * np.nan)
        return Estimate(weight, *self.intervals.around(weight, self._spread(columns)).clip(*bounds))

    def state(self) -> Arrays:
        arrays = self.features.state() | self.forest.state()
        for name in _OPTIONAL:
            arrays |= under(name, part.state()) if (part := getattr(self, name)) else {}
        return arrays

    @classmethod
    def from_state(cls, arrays: Arrays, context: Context) -> "WeightRegressor":
        stored = {name: inside(name, arrays) for name in _OPTIONAL}
        parts = {name: _OPTIONAL[name].from_state(own) for name, own in stored.items() if own}
        return cls(TripleFeatures.from_state(arrays, context), Forest.from_state(arrays), **parts)


def _is_heavy(context: Context, rows: Triples) -> bool:
    return bool((context.scaling.curve[rows.relation] == LOGISTIC).mean() > 0.5)


def _boosted(columns: Features, target: np.ndarray, **settings: Any) -> Forest:
    from sklearn.ensemble import HistGradientBoostingRegressor

    usual = {"max_depth": 12, "max_features": 0.3, "early_stopping": False, "random_state": 0}
    trees = HistGradientBoostingRegressor(**usual | settings).fit(as_matrix(columns).T, target)
    return Forest.from_sklearn(trees, list(columns))


def _folds(
    restatements: Restatements, train: Triples, valid: Triples, rng: np.random.Generator
) -> np.ndarray:
    """A fold for each row. A row is described by the other folds, as a new triple is by train.

    So rows that state one fact share a fold, or the trees would learn to copy a weight that a new
    triple never has beside it. They are parted only where the given validation split parts them.
    """
    facts, fact, sizes = np.unique(restatements.keys(train), False, True, True)
    restated_in_valid = (locate(facts, restatements.keys(valid)) >= 0).sum() / max(1, len(valid))
    if restated_in_valid >= (sizes[fact] > 1).mean() / 2:
        return rng.integers(FOLDS, size=len(train), dtype=np.int8)
    return rng.integers(FOLDS, size=len(facts), dtype=np.int8)[fact]
