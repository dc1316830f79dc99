"""Reorders each query's best candidates with boosted trees, fitted on validation."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dglwa._kernels.search import Lists
from dglwa.arrays import Arrays, check_floats, inside, under
from dglwa.evaluation.ranking import best_answers
from dglwa.evaluation.tiles import in_parts
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.triples import Triples
from dglwa.prediction.blend import MOST_QUERIES, Blend
from dglwa.prediction.ensemble import Ensemble
from dglwa.prediction.features.closeness import closeness
from dglwa.prediction.features.triple import TripleFeatures
from dglwa.prediction.forest import Features, Forest, as_matrix
from dglwa.sampling.negative_graph import QueryGraph

SHORTLIST = 40
HALVES = 2
_SURE = 16.0  # the largest log-odds
_FEWEST_FOUND = 200  # validation answers in each half's shortlists


class Shortlist(NamedTuple):
    """The best candidates of some queries, end to end."""

    query: np.ndarray
    answer: np.ndarray
    features: Features


@dataclass
class Reranker:
    """A bonus that raises the shortlist above the rest, and training answers above those.

    Two forests are fitted, each on the validation queries of half the entities, so that no entity
    is judged by a forest that saw it. The shortlist never depends on which held-out triples are
    known.
    """

    blend: Blend
    features: TripleFeatures
    forests: list[Forest] = field(default_factory=list)
    floor: float = 0.0  # above nearly every blended score

    @classmethod
    def fit(cls, blend: Blend, valid: Triples) -> "Reranker | None":
        """None if validation is too small."""
        context, schema = blend.context, blend.context.flat.schema
        reranker = cls(blend, TripleFeatures.fit(context, np.random.default_rng(context.seed)))
        true, rng = Adjacency(schema, valid), np.random.default_rng(context.seed)
        anchor, directed, _ = schema.distinct(*valid.queries(schema)[:2])
        rows = rng.permutation(len(anchor))[:MOST_QUERIES]
        for half in range(HALVES):
            others = rows[anchor[rows] % HALVES != half]
            if not len(others) or not reranker._add_forest(
                anchor[others], directed[others], true, rng
            ):
                return None
        return reranker

    def _add_forest(
        self, anchor: np.ndarray, directed: np.ndarray, true: Adjacency, rng: np.random.Generator
    ) -> bool:
        from sklearn.ensemble import HistGradientBoostingClassifier

        examples = []
        for part in in_parts(np.arange(len(anchor))):
            found = self._shortlist(anchor[part], directed[part])
            asked = part[found.query]
            is_right = true.find(anchor[asked], directed[asked], found.answer) >= 0
            # Far down the list, one false candidate stands for several.
            stands_for = np.where(is_right | (found.features["place"] < SHORTLIST // 8), 1, 5)
            kept = rng.integers(stands_for) == 0
            examples.append((as_matrix(found.features).T[kept], is_right[kept], stands_for[kept]))
            self.floor = max(
                self.floor, float(found.features["blended"].max(initial=0) + 2 * _SURE)
            )
        matrix, is_right, stands_for = map(np.concatenate, zip(*examples, strict=True))
        if min(is_right.sum(), (~is_right).sum()) < _FEWEST_FOUND:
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
            random_state=self.blend.context.seed,
        ).fit(matrix, is_right, stands_for)
        self.forests.append(Forest.from_sklearn(trees, list(found.features)))
        return True

    def _shortlist(self, anchor: np.ndarray, directed: np.ndarray) -> Shortlist:
        model, index = self.blend.context.model, self.blend.context.rule_base.index
        schema, blended = model.schema, Ensemble(model, self.blend or None)
        scores, ids = best_answers(
            blended, QueryGraph(schema, anchor, directed), SHORTLIST, index.adjacency
        )
        query, place = (ids >= 0).nonzero()
        anchor, directed, answer = anchor[query], directed[query], ids[query, place]
        plain = model.score_answers(anchor, directed, answer)
        with_evidence = scores[query, place]
        turned = model.score_answers(answer, schema.inverse(directed), anchor)
        contested = {
            "score": plain,
            "blended": with_evidence,
            "evidence": (with_evidence - plain).round(3),
            "turned score": turned,
            "both scores": with_evidence + turned,
        }
        features = {
            "place": place,
            "directed relation": directed,
            "asks head": directed >= schema.num_relations,
            "is anchor": anchor == answer,
        }
        for name, values in contested.items():
            features |= {name: values, f"{name} lead": _lead(values, query)}
        features |= self.features(Triples.answering(schema, anchor, directed, answer))
        close = closeness(model, index, anchor, directed, answer)
        features |= close | {f"{name} lead": _lead(values, query) for name, values in close.items()}
        return Shortlist(query, answer, features)

    def sizes(self, anchor: np.ndarray, directed: np.ndarray) -> np.ndarray:
        known = self.blend.context.rule_base.index.adjacency.known(anchor, directed)
        return np.asarray(known.stop - known.start + SHORTLIST + self.blend.sizes(anchor, directed))

    def propose(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        context, schema = self.blend.context, self.blend.context.flat.schema
        anchor, directed, place = schema.distinct(anchor, directed)
        known = context.rule_base.index.adjacency.known(anchor, directed)
        query, at = known.expand()
        plain = context.model.score_answers(anchor[query], directed[query], known.ids[at])
        above_all = self.floor + 2 * _SURE + plain / (1 + abs(plain) / _SURE)
        found = [(query, known.ids[at], above_all - plain)]
        for half, forest in enumerate(self.forests):
            for part in in_parts(np.flatnonzero(anchor % HALVES == half)):
                best = self._shortlist(anchor[part], directed[part])
                odds = forest.predict(best.features).clip(-_SURE, _SURE)
                found.append(
                    (part[best.query], best.answer, self.floor + odds - best.features["score"])
                )
        blended = self.blend.propose(anchor, directed)
        query, at = blended.expand()
        found.append((query, blended.ids[at], blended.values[at]))
        query, ids, added = map(np.concatenate, zip(*found, strict=True))
        # A candidate that was found twice keeps its first bonus.
        _, kept = np.unique(query * schema.num_entities + ids, return_index=True)
        sizes = np.bincount(query[kept], minlength=len(anchor))
        return Lists.packed(ids[kept], sizes, added[kept].astype(np.float32)).take(place)

    def state(self) -> Arrays:
        arrays = self.features.state() | {"floor": np.array([self.floor])}
        for half, forest in enumerate(self.forests):
            arrays |= under(str(half), forest.state())
        return arrays

    @classmethod
    def from_state(cls, arrays: Arrays, blend: Blend) -> "Reranker":
        check_floats("the reranker's floor", arrays["floor"], 1)
        forests = [Forest.from_state(inside(str(half), arrays)) for half in range(HALVES)]
        return cls(
            blend,
            TripleFeatures.from_state(arrays, blend.context),
            forests,
            float(arrays["floor"][0]),
        )


def _lead(values: np.ndarray, query: np.ndarray) -> np.ndarray:
    """Each value, less the best of the others for its query; 0 if it has none."""
    order = np.lexsort((-values, query))
    first = np.searchsorted(query, query)
    second = np.minimum(first + 1, np.searchsorted(query, query, "right") - 1)
    is_best = order[first] == np.arange(len(values))
    return values - values[order[np.where(is_best, second, first)]]
