"""Link prediction, plain and weight-aware, with its breakdowns."""

from typing import Any

import numpy as np

from dglwa.evaluation.metrics import rank_metrics, rank_metrics_by
from dglwa.evaluation.ranking import Ranks, rank
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.leakage import leaks
from dglwa.graph.triples import FlatGraph, Triples, plain
from dglwa.lazy import cached_property
from dglwa.nn.predictor import Predictor
from dglwa.progress import log
from dglwa.sampling.negative_graph import QueryGraph, sides_beyond

BANDS = 5


class LinkPrediction:
    """Held-out triples, ready to be ranked by any predictor. Each has a `scaled` w and a `g`."""

    def __init__(
        self,
        graph: FlatGraph,
        triples: Triples,
        scaled: np.ndarray,
        g: np.ndarray,
        candidates: np.ndarray | None = None,
    ) -> None:
        self.graph, self.triples, self.scaled, self.g = graph, triples, scaled, g
        anchor, directed, self.answer = triples.queries(graph.schema)
        unlisted = (
            None
            if candidates is None
            else sides_beyond(graph.schema, graph.everything(), candidates)
        )
        self.queries = QueryGraph(graph.schema, anchor, directed, candidates, unlisted)
        if count := np.sum(self.queries.is_unlisted(directed)):
            log.info(
                "The candidates hold few or none of the answers to %s of the queries, so those "
                "are ranked among all entities of their type.",
                f"{count:,}",
            )
        self.known = Adjacency(graph.schema, graph.everything(), anchor)

    def sample(self, most: int) -> "LinkPrediction":
        """Of up to so many of its triples."""
        rows = np.sort(np.random.default_rng(0).permutation(len(self.triples))[:most])
        parts = self.triples[rows], self.scaled[rows], self.g[rows]
        return LinkPrediction(self.graph, *parts, self.queries.allowed)

    def ranks(self, predictor: Predictor, ties: str = "mean") -> Ranks:
        """Of every tail, then every head."""
        return rank(predictor, self.queries, self.answer, self.known, ties)

    def both(self, ranks: np.ndarray, rows: Any = slice(None)) -> dict[str, Any]:
        weight, g = (np.tile(column[rows], 2) for column in (self.scaled, self.g))
        return rank_metrics(ranks.reshape(2, -1)[:, rows].ravel(), weight, g)

    def sides(self, ranks: np.ndarray, rows: Any = slice(None)) -> dict[str, Any]:
        tail, head = (
            rank_metrics(side[rows], self.scaled[rows], self.g[rows])
            for side in ranks.reshape(2, -1)
        )
        return {"head": head, "tail": tail, "both": self.both(ranks, rows)}

    @cached_property
    def is_clean(self) -> np.ndarray:
        return np.asarray(~np.logical_or(*leaks(self.graph, self.triples)))

    def summary(self, filtered: np.ndarray) -> dict[str, Any]:
        """The metrics of each side and of both: for all the triples, and those that do not leak."""
        clean = self.sides(filtered, self.is_clean) if self.is_clean.any() else {}
        return self.sides(filtered) | {"clean": {"triples": int(self.is_clean.sum()), **clean}}

    def report(self, ranks: Ranks) -> dict[str, Any]:
        """The filtered metrics; the raw; those of the triples that do not leak; and breakdowns."""
        filtered, weight = ranks.filtered, self.triples.weight
        report = {"triples": len(weight), **self.summary(filtered), "raw": self.sides(ranks.raw)}
        present, relation = np.unique(self.triples.relation, return_inverse=True)
        names = [self.graph.schema.relations[i] for i in present]
        report["relations"] = dict(zip(names, self._groups(filtered, relation), strict=True))
        edges = np.unique(np.quantile(weight, np.arange(1, BANDS) / BANDS, method="lower"))
        band = np.unique(np.searchsorted(edges, weight), return_inverse=True)[1]
        report["bands"] = [
            {"low": plain(weight[band == i].min()), "high": plain(weight[band == i].max())} | row
            for i, row in enumerate(self._groups(filtered, band))
        ]
        return report

    def _groups(self, ranks: np.ndarray, group: np.ndarray) -> list[dict[str, Any]]:
        twice = (np.tile(column, 2) for column in (self.scaled, self.g))
        rows = rank_metrics_by(np.tile(group, 2), ranks, *twice)
        sizes = np.bincount(group).tolist()
        return [{"triples": size} | row for size, row in zip(sizes, rows, strict=True)]
