"""Reorders each query's best candidates with boosted trees, fitted on validation."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dglwa._kernels.search import Lists
from dglwa.evaluation.ranking import best_answers
from dglwa.evaluation.scanning import Bonus, in_parts
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.triples import Triples
from dglwa.prediction.blend import MOST_QUERIES
from dglwa.prediction.features.closeness import closeness
from dglwa.prediction.features.context import NUM_FEATURES, Describer
from dglwa.prediction.forest import export_forest, run_forest
from dglwa.rules.index import JoinIndex
from dglwa.sampling.negative_graph import QueryGraph, oriented

SHORTLIST = 40
NUM_RERANKER_FEATURES = 14 + NUM_FEATURES + 12
HALVES = 2  # a query is served by the trees that saw no query about its anchor
_SURE = 16.0  # the largest log-odds
_FEWEST_FOUND = 200  # validation answers in each half's shortlists


class Shortlist(NamedTuple):
    """The best candidates of some queries, end to end."""

    query: np.ndarray
    place: np.ndarray
    answer: np.ndarray
    plain: np.ndarray  # the embedding's score
    blended: np.ndarray
    features: np.ndarray  # (features, candidates)


@dataclass
class Reranker:
    """A bonus that lifts the shortlist above the rest, and training answers above those.

    The shortlist never depends on which held-out triples are known.
    """

    describer: Describer
    train: JoinIndex
    evidence: Bonus | None
    halves: list[dict[str, np.ndarray]]  # the trees, and a `floor` above nearly every score

    def _shortlist(self, anchor: np.ndarray, directed: np.ndarray) -> Shortlist:
        model, schema = self.describer.model, self.describer.model.schema
        queries = QueryGraph(schema, anchor, directed)
        scores, ids = best_answers(model, queries, SHORTLIST, self.train.adjacency, self.evidence)
        query, place = (ids >= 0).nonzero()
        anchor, directed, answer = anchor[query], directed[query], ids[query, place]
        plain, blended = model.scores(anchor, directed, answer), scores[query, place]
        turned = model.scores(answer, schema.inverse(directed), anchor)
        backing = (blended - plain).round(3)
        columns = [place, directed, directed >= schema.num_relations, anchor == answer]
        for values in (plain, blended, backing, turned, blended + turned):
            columns += [values, _lead(values, query)]
        asked = oriented(schema, anchor, directed, answer)
        around = self.describer.features(self.describer.statistics(asked), asked)
        close = closeness(model, self.train, anchor, directed, answer)
        close += [_lead(values, query) for values in close]
        # Saved trees number these rows, so new ones go last.
        features = np.concatenate([np.array(columns, np.float32), around, close])
        return Shortlist(query, place, answer, plain, blended, features)

    def fit(self, valid: Triples, seed: int) -> bool:
        """False, with nothing fitted, if validation is too small."""
        from sklearn.ensemble import HistGradientBoostingClassifier

        schema, rng = self.describer.model.schema, np.random.default_rng(seed)
        true, (anchor, directed, _) = Adjacency(schema, valid), valid.queries(schema)
        anchor, directed, _ = schema.distinct(anchor, directed)
        rows, fitted = rng.permutation(len(anchor))[:MOST_QUERIES], []
        for half in range(HALVES):
            seen, highest = [], 0.0
            for part in in_parts(rows[anchor[rows] % HALVES != half]):
                found = self._shortlist(anchor[part], directed[part])
                asked = part[found.query]
                right = true.find(anchor[asked], directed[asked], found.answer) >= 0
                # Far down the list, one false candidate stands for several.
                stands_for = np.where(right | (found.place < SHORTLIST // 8), 1, 5)
                kept = rng.integers(stands_for) == 0
                seen.append((found.features.T[kept], right[kept], stands_for[kept]))
                highest = found.blended.max(initial=highest)
            if not seen:
                return False
            features, right, stands_for = map(np.concatenate, zip(*seen, strict=True))
            if min(right.sum(), (~right).sum()) < _FEWEST_FOUND:
                return False
            trees = HistGradientBoostingClassifier(
                max_iter=250,
                learning_rate=0.07,
                max_depth=8,
                max_leaf_nodes=40,
                min_samples_leaf=50,
                l2_regularization=10,
                max_features=0.3,
                early_stopping=True,
                random_state=seed,
            ).fit(features, right, stands_for)
            fitted.append(export_forest(trees) | {"floor": np.array([highest + 2 * _SURE])})
        self.halves = fitted
        return True

    def sizes(self, anchor: np.ndarray, directed: np.ndarray) -> np.ndarray:
        known = self.train.adjacency.known(anchor, directed)
        inferred = self.evidence.sizes(anchor, directed) if self.evidence else 0
        return np.asarray(known.stop - known.start + SHORTLIST + inferred)

    def __call__(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        model, schema = self.describer.model, self.describer.model.schema
        anchor, directed, place = schema.distinct(anchor, directed)
        floor = max(float(half["floor"][0]) for half in self.halves)
        known = self.train.adjacency.known(anchor, directed)
        query, at = known.expand()
        plain = model.scores(anchor[query], directed[query], known.ids[at])
        found = [
            (query, known.ids[at], floor + 2 * _SURE + plain / (1 + abs(plain) / _SURE) - plain)
        ]
        for half, trees in enumerate(self.halves):
            for part in in_parts(np.flatnonzero(anchor % HALVES == half)):
                best = self._shortlist(anchor[part], directed[part])
                odds = run_forest(trees, best.features).clip(-_SURE, _SURE)
                found.append((part[best.query], best.answer, floor + odds - best.plain))
        if self.evidence:
            inferred = self.evidence(anchor, directed)
            query, at = inferred.expand()
            found.append((query, inferred.ids[at], inferred.values[at]))
        query, ids, lift = map(np.concatenate, zip(*found, strict=True))
        # A candidate that was found twice keeps its first lift.
        _, kept = np.unique(query * schema.num_entities + ids, return_index=True)
        sizes = np.bincount(query[kept], minlength=len(anchor))
        return Lists.packed(ids[kept], sizes, lift[kept].astype(np.float32)).take(place)


def _lead(values: np.ndarray, query: np.ndarray) -> np.ndarray:
    """Each value, less the best of the others for its query; 0 if it has none."""
    order = np.lexsort((-values, query))
    first = np.searchsorted(query, query)
    second = np.minimum(first + 1, np.searchsorted(query, query, "right") - 1)
    is_best = order[first] == np.arange(len(values))
    return values - values[order[np.where(is_best, second, first)]]
