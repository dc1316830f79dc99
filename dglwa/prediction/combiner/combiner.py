"""The predictor that a run serves: every source's evidence, weighed as validation taught."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dglwa._kernels.search import Lists, locate
from dglwa._kernels.threads import one_torch_thread
from dglwa.arrays import Arrays, check_floats, decode_names, encode_names, inside, require, under
from dglwa.errors import InputError
from dglwa.graph.triples import Triples
from dglwa.lazy import cached_property
from dglwa.nn.list_predictor import joined, shortlist_sizes, with_leaders
from dglwa.nn.predictor import Leaders, Predictor
from dglwa.nn.scans import Scan, ZeroScan
from dglwa.prediction.census import Queries, query_keys
from dglwa.prediction.combiner.demand import EXTRA_INPUTS, Demand, Outlook
from dglwa.prediction.combiner.evidence import Evidence
from dglwa.prediction.combiner.folded_network import FoldedNetwork
from dglwa.prediction.combiner.ranker import Ranker
from dglwa.prediction.context import Context
from dglwa.prediction.sources.base import SOURCES, Pool, Source

LOWEST, _HIGHEST = -40.0, 5.0  # of a candidate's score
_KNOWN = 10.0  # about the score of a training fact


def _described(evidence: Evidence, names: list[str]) -> tuple[Pool, np.ndarray]:
    found, matrix = evidence.features(pool := evidence.pool())
    if found != names:
        raise InputError("The run is damaged, or its sources no longer give the same features.")
    return pool, matrix


def outlook_of(
    evidence: Evidence, names: list[str], ranker: Ranker, is_cross_validated: bool
) -> tuple[Pool, Outlook]:
    with one_torch_thread():
        pool, matrix = _described(evidence, names)
        logits = ranker.logits(matrix, pool.directed, pool.anchor if is_cross_validated else None)
    return pool, Outlook.of(pool, matrix, logits, evidence.is_judged(pool))


@dataclass
class Combiner(Predictor):
    """A candidate scores the logarithm of its expected count among the held-out facts.

    Training facts score above all candidates. Entities that no source puts in the pool score below
    them, in the embedding's order, which `shift` makes room for.
    """

    context: Context
    sources: dict[str, Source]  # the best one first
    names: list[str]  # of the features
    ranker: Ranker
    demand: Demand
    shift: float = 0.0
    is_cross_validated: bool = False
    # While a run is judged, the same queries are asked several times. Later entries count first.
    _remembered: dict[str, tuple[np.ndarray, Lists]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.schema, self.trained_on = self.context.flat.schema, self.context.flat.train

    @cached_property
    def cross_validated(self) -> "Combiner":
        """For validation: each query is answered by the networks that were not fitted on it."""
        return replace(self, is_cross_validated=True, _remembered={})

    def scan(self) -> Scan:
        model = self.context.model
        return ZeroScan(self.score_answers, self.schema) if model is None else model.scan()

    @property
    def leaders(self) -> Leaders:
        return self

    def scored(self, evidence: Evidence, pool: Lists, outlook: Outlook) -> Lists:
        """The pools with their scores, in no order."""
        anchor = evidence.anchor if self.is_cross_validated else None
        with one_torch_thread():
            counts = self.demand.log_counts(outlook.summary, evidence.directed, anchor)
        scores = outlook.log_shares + counts.repeat(pool.sizes)
        expected = pool._replace(values=np.exp(scores.clip(LOWEST, _HIGHEST)))
        if (unjudged := evidence.unjudged).values.any():
            # A restatement's chance is only a guess, so it yields to an answer that is surer.
            query, at = unjudged.expand()
            yields = unjudged.values[at] < outlook.surest[query]
            chances = unjudged.values[at] * np.exp(
                np.where(yields, counts[query], counts[query].clip(0))
            )
            is_replaced = unjudged.value_of(np.arange(len(counts)).repeat(pool.sizes), pool.ids) > 0
            expected.values[is_replaced] = 0
            expected = expected.at_least(Lists.packed(unjudged.ids[at], unjudged.sizes, chances))
        return expected._replace(values=np.log(expected.values))

    def answers(self, evidence: Evidence) -> Lists:
        pool, outlook = outlook_of(evidence, self.names, self.ranker, self.is_cross_validated)
        return self.scored(evidence, pool.lists, outlook)

    def remember(self, name: str, queries: Queries, answers: Lists | None = None) -> None:
        """Without `answers`, it finds them, unless it has some under that name already."""
        if answers is None:
            if name in self._remembered:
                return
            parts = Evidence.in_parts(self.sources, queries.anchor, queries.directed)
            answers = Lists.join([*map(self.answers, parts)])
        self._remembered.pop(name, None)
        self._remembered[name] = queries.keys(), answers

    def forget(self) -> None:
        self._remembered.clear()
        vars(self).pop("cross_validated", None)

    def candidates(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        directed, left = self.context.rates.canonical[directed], np.arange(len(anchor))
        found, rows = [], []
        for keys, lists in reversed(self._remembered.values()):
            at = locate(keys, query_keys(anchor[left], directed[left]))
            found.append(lists.take(at[at >= 0]).compact())
            rows.append(left[at >= 0])
            left = left[at < 0]
        *asked, place = self.schema.distinct_by_relation(anchor[left], directed[left])
        parts = Evidence.in_parts(self.sources, *asked)
        found.append(Lists.join([*map(self.answers, parts)]).take(place))
        return Lists.join(found).take(np.argsort(np.concatenate([*rows, left])))

    def _by_model(self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray) -> np.ndarray:
        model = self.context.model
        if model is None:
            return np.zeros(len(answer), np.float32)
        return model.score_answers(anchor, directed, answer)

    def propose(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        anchor, directed, place = self.schema.distinct(anchor, directed)
        new, known = self.candidates(anchor, directed), self.context.known.known(anchor, directed)
        query, at = known.expand()
        plain = self._by_model(anchor[query], directed[query], known.ids[at])
        return joined(new, known, _KNOWN + plain / (1 + abs(plain) / 4)).take(place)

    def sizes(self, anchor: np.ndarray, directed: np.ndarray) -> np.ndarray:
        known = self.context.known.known(anchor, directed)
        return np.asarray(known.sizes + 2 * shortlist_sizes(known))

    def score_answers(
        self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray
    ) -> np.ndarray:
        scores = self._by_model(anchor, directed, answer)
        if not np.isfinite(scores).all():
            raise InputError("The model gives scores that are not finite.")
        return with_leaders(self, anchor, directed, answer, scores + np.float32(self.shift))

    def shares(self, triple: Triples) -> list[dict[str, Any]]:
        """Each source's `share` of what lifts a new triple above its rivals, largest first.

        Its `effect` is what it adds to the score, and `rank` its own place for the triple, if any.
        """
        directed = self.context.rates.canonical[triple.relation]
        evidence = Evidence.of(self.sources, triple.head, directed)
        pool, matrix = _described(evidence, self.names)
        effects = dict.fromkeys(self.sources, 0.0)
        for row in np.flatnonzero(pool.answer == triple.tail[0]).tolist():
            for name, effect in zip(
                self.names, self.ranker.effects(pool, matrix, row), strict=True
            ):
                effects[name.partition(": ")[0]] += float(effect)
        lift = sum(max(effect, 0) for effect in effects.values())
        found = []
        for name, effect in sorted(effects.items(), key=lambda item: -item[1]):
            own = evidence.lists[name]
            value = own.values[own.ids == triple.tail[0]]
            # Outside the pool, the embedding alone decides.
            share = max(effect, 0) / lift if lift else float(name == "embedding")
            rank = 1 + int((own.values > value[0]).sum()) if len(value) else None
            found.append({"source": name, "share": share, "effect": effect, "rank": rank})
        return sorted(found, key=lambda row: -row["share"])

    def state(self) -> Arrays:
        arrays = {"names": encode_names(self.names)}
        arrays["constants"] = np.array([self.shift, self.ranker.slope, self.demand.usual])
        arrays |= under("ranker", self.ranker.network.state())
        arrays |= under("demand", self.demand.network.state())
        for name, source in self.sources.items():
            arrays |= under(f"source.{name}", source.state())
        return arrays

    @classmethod
    def from_state(cls, arrays: Arrays, context: Context) -> "Combiner":
        names, relations = decode_names(arrays["names"]), 2 * context.flat.schema.num_relations
        kinds = dict.fromkeys(name.partition(": ")[0] for name in names)
        sources = {name: SOURCES[name](context) for name in kinds}
        for name, source in sources.items():
            source.load_state(inside(f"source.{name}", arrays))
        ranker, demand = (
            FoldedNetwork.from_state(inside(part, arrays), len(names) + extra, relations)
            for part, extra in (("ranker", 0), ("demand", EXTRA_INPUTS))
        )
        check_floats("the combiner's constants", arrays["constants"], 3)
        require(np.isfinite(arrays["constants"]).all(), "the combiner's constants are not finite")
        shift, slope, usual = arrays["constants"].tolist()
        return cls(context, sources, names, Ranker(ranker, slope), Demand(demand, usual), shift)
