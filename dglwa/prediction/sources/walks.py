"""Sources that count short walks from the anchor: resource allocation, L3 and its metapaths."""

from typing import Any, ClassVar

import numpy as np

from dglwa._kernels.predict.walks import (
    AGAINST,
    ALONG,
    ANY,
    THERE_AND_BACK,
    Frontier,
    WalkGraph,
    walk,
)
from dglwa._kernels.search import Lists
from dglwa.lazy import cached_property
from dglwa.prediction.sources.base import in_room, new_room
from dglwa.prediction.sources.weighted import WeightedSource

_WORK = 30_000  # the edges that one step of a query follows


class _Walks(WeightedSource):
    """The sum, over the walks that make these `moves`, of the product of their links' weights."""

    moves: ClassVar[tuple[int, ...]]

    @property
    def applies(self) -> bool:
        # With one relation, going there and back by any relation is L3 again.
        return THERE_AND_BACK not in self.moves or self.schema.num_relations > 1

    def sharpen(self, sharpness: float) -> None:
        if sharpness != self.sharpness:
            vars(self).pop("_graph", None)
        super().sharpen(sharpness)

    def damping(self, strength: np.ndarray) -> np.ndarray:
        """What a walk is multiplied by as it leaves an inner node by each run of this strength."""
        return strength**-0.5

    @cached_property
    def _graph(self) -> WalkGraph:
        context, weight = self.context, self.link_weights()
        runs = context.rule_base.index.runs
        damping = self.damping(np.add.reduceat(weight, runs.start[:-1])).astype(np.float32)
        run_back = context.runs_back if THERE_AND_BACK in self.moves else np.zeros(0, np.int32)
        return WalkGraph(runs, weight, damping, run_back, context.rates.canonical)

    def find(self, anchor: np.ndarray, directed: np.ndarray, scratch: Any) -> Lists:
        (state, room), moves = scratch, np.array(self.moves)

        def work(anchor: np.ndarray, directed: np.ndarray, *out: np.ndarray) -> int:
            return walk(self._graph, moves, _WORK, anchor, directed, state, *out)

        return in_room(work, anchor, directed, room)

    def scratch(self) -> Any:
        counts = self.schema.num_entities, len(self._graph.damping)
        frontiers = (Frontier(np.empty(n + 1, np.int32), np.zeros(n, np.float32)) for n in counts)
        return (*frontiers, np.zeros(65, np.int64)), new_room(counts[0])


class ResourceAllocation(_Walks, name="resource_allocation"):
    """Shared neighbours under any relations, each over its degree (Zhou et al. 2009)."""

    moves = ANY, ANY

    def damping(self, strength: np.ndarray) -> np.ndarray:
        index = self.context.rule_base.index
        counts_once = self.context.rates.canonical[index.runs.relation] == index.runs.relation
        return np.asarray(
            1 / np.bincount(index.run_entity, strength * counts_once)[index.run_entity]
        )


class L3(_Walks):
    """Walks of three links under the query's relation, each over the root of its inner nodes'
    degrees (Kovacs et al. 2019).
    """

    moves = ALONG, AGAINST, ALONG


class SimilarAnchors(_Walks, name="similar_anchors"):
    """L3 by metapath: the answers of entities that share neighbours with the anchor."""

    moves = THERE_AND_BACK, ALONG

    def damping(self, strength: np.ndarray) -> np.ndarray:
        """So a neighbour votes with the share of its own neighbours that have the answer."""
        return 1 / strength


class SimilarAnswers(_Walks, name="similar_answers"):
    """L3 by metapath: the entities that share neighbours with the query's known answers."""

    moves = ALONG, THERE_AND_BACK
