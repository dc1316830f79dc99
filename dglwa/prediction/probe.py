"""A few validation queries, on which a source is tuned and seen to be worth its time."""

from collections.abc import Callable, Sequence

import numpy as np

from dglwa._kernels.search import Lists
from dglwa.evaluation.list_ranking import ranks_in_lists
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.leakage import leaks
from dglwa.graph.triples import Triples
from dglwa.lazy import cached_property
from dglwa.prediction.context import Context
from dglwa.sampling.negative_graph import QueryGraph

_TRIPLES = 300
_TUNING_TRIPLES = {"quick": 600, "default": 1500, "best": 1500}
_SURE = 0.5  # standard errors, by which a setting must lead to be taken
_FEWEST_TO_JUDGE = 100
_FAR_BEHIND = 0.15  # of the best source's MRR

Shortlister = Callable[[np.ndarray, np.ndarray], Lists]


class Probe:
    """Its ranks are filtered by all the splits, as those of early stopping are.

    Where most validation facts are given away by their reverses, half of its own are not.
    """

    def __init__(self, context: Context, most: int = _TRIPLES) -> None:
        flat, schema = context.flat, context.flat.schema
        valid = flat.valid.sample(20 * most, context.seed)
        is_known, is_echo = leaks(flat, valid)
        new = valid[~(is_known | is_echo)]
        echoes = valid[is_echo & ~is_known].sample(max(most // 2, most - len(new)), context.seed)
        echoes = echoes.sample(
            max(1, most * int(is_echo.sum()) // max(1, len(valid))), context.seed
        )
        triples = Triples.join([new.sample(most - len(echoes), context.seed), echoes])
        self._context = context
        self._worth = np.tile(np.exp(context.scaling(triples).clip(max=1)), 2)
        anchor, directed, self._answer = triples.queries(schema)
        anchor, directed, self._query = schema.distinct(anchor, context.rates.canonical[directed])
        self._queries = QueryGraph(schema, anchor, directed)
        self._known = Adjacency(schema, flat.everything(), anchor).known(anchor, directed)
        low, high = schema.answer_range(directed)
        candidates = (high - low - self._known.sizes + 1)[self._query]
        self._chance = (np.log(candidates) + np.euler_gamma + 0.5 / candidates) / candidates
        self.best = 0.0  # the highest MRR that a source has had

    def __len__(self) -> int:
        return len(self._answer)

    def gains(self, shortlists: Shortlister) -> np.ndarray:
        """The reciprocal rank of each answer."""
        if not len(self):
            return np.zeros(0)
        lists = shortlists(self._queries.anchor, self._queries.directed).compact()
        return 1 / ranks_in_lists(lists, self._queries, self._known, self._query, self._answer)

    @cached_property
    def larger(self) -> "Probe":
        """For choosing between settings, which differ less than sources do."""
        return Probe(self._context, _TUNING_TRIPLES[self._context.effort])

    def climb(
        self,
        shortlists: Shortlister,
        take: Callable[[float], None],
        start: float,
        *ladders: Sequence[float],
    ) -> None:
        """Takes the settings of a ladder in turn, while each clearly raises WaMRR.

        A later ladder is tried only if the earlier ones gave nothing.
        """
        best, kept = self.gains(shortlists), start
        for ladder in ladders:
            for setting in ladder if kept == start and len(self) else ():
                take(setting)
                lead = ((found := self.gains(shortlists)) - best) * self._worth
                if lead.mean() <= _SURE * lead.std() / np.sqrt(len(self) / 2):
                    break
                best, kept = found, setting
        take(kept)

    def is_useless(self, gains: np.ndarray) -> bool:
        """Whether these are no better than chance, or far behind the best source's."""
        if len(self) < _FEWEST_TO_JUDGE:
            return False
        self.best = max(self.best, gains.mean())
        # The two ends of a triple rise and fall together, so they count as one.
        error = gains.std() / np.sqrt(len(self) / 2)
        is_chance = gains.mean() - 2 * error <= self._chance.mean()
        return bool(is_chance or gains.mean() < _FAR_BEHIND * self.best)
