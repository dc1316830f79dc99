"""The run's embedding as a source."""

import numpy as np

from dglwa._kernels.search import Lists, group_rows
from dglwa.evaluation.ranking import best_answers
from dglwa.lazy import cached_property
from dglwa.nn.link_model import LinkModel
from dglwa.nn.list_predictor import SHORTLIST, shortlist_sizes
from dglwa.prediction.forest import Features
from dglwa.prediction.sources.base import Pool, Source
from dglwa.sampling.negative_graph import QueryGraph

_LEAST_LEAD = -30


class Embedding(Source):
    """In a shortlist, an answer has e to the power of its score's distance from the best."""

    is_inductive = False

    @property
    def applies(self) -> bool:
        return self.context.model is not None

    @cached_property
    def model(self) -> LinkModel:
        assert self.context.model is not None
        return self.context.model

    def shortlists(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        sizes = shortlist_sizes(self.known.known(anchor, directed))
        barred = np.where(self.context.has_loops[directed], -1, anchor)
        groups, parts = group_rows(sizes > 1.3 * SHORTLIST), []  # long lists cost more to keep
        for rows in groups:
            queries = QueryGraph(self.schema, anchor[rows], directed[rows])
            scores, ids = best_answers(self.model, queries, sizes[rows].max() + 1, self.known)
            is_kept = (ids >= 0) & (ids != barred[rows, None])
            is_kept &= is_kept.cumsum(1) <= sizes[rows, None]
            best = scores[np.arange(len(rows)), is_kept.argmax(1), None]
            lead = (scores - best)[is_kept]
            # Far behind, it falls more slowly, so that no two distinct scores both become 0.
            lead = np.where(lead < _LEAST_LEAD, _LEAST_LEAD - np.log1p(abs(lead)), lead)
            parts.append(Lists.packed(ids[is_kept], is_kept.sum(1), np.exp(lead)))
        return (
            Lists.join(parts).take(np.argsort(np.concatenate(groups))) if parts else Lists.empty(0)
        )

    def features(self, pool: Pool, own: Lists) -> Features:
        """It can score any candidate, and from either end."""
        features, back = super().features(pool, own), self.schema.inverse(pool.directed)
        ways = {"score": (pool.anchor, pool.directed, pool.answer)}
        if self.model.is_reciprocal:
            ways["score from the answer"] = pool.answer, back, pool.anchor
        for name, way in ways.items():
            scores = self.model.score_answers(*way)
            features |= {name: scores, f"{name}, less the best": scores - pool.best(scores)}
        return {name: x for name, x in features.items() if name not in ("best", "log ratio")}
