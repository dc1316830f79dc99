"""Adds each source's evidence to the model's score, with a strength for each directed relation."""

from dataclasses import dataclass, field, replace

import numpy as np

from dglwa._kernels.search import Lists
from dglwa.arrays import Arrays, check_floats, inside, under
from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.evaluation.ranking import Ranks, best_answers
from dglwa.evaluation.tiles import by_size
from dglwa.nn.predictor import Predictor
from dglwa.prediction.context import Context
from dglwa.prediction.ensemble import Ensemble
from dglwa.prediction.sources.base import SOURCES, Source
from dglwa.registry import import_all

import_all("dglwa.prediction.sources")

_GRID = np.array([0, 0.125, 0.25, 0.5, 1, 2, 4, 8, 32])  # times the spread of the best scores
_SHORTLIST = 30
_PRIOR = 100  # a relation with fewer validation queries than this mostly follows the others
MOST_QUERIES = 40_000  # of validation, that are fitted on


@dataclass(frozen=True)
class Blend:
    context: Context
    sources: dict[str, Source] = field(default_factory=dict)
    strengths: dict[str, np.ndarray] = field(default_factory=dict)

    def __bool__(self) -> bool:
        """Whether it adds anything."""
        return any(strength.any() for strength in self.strengths.values())

    def sizes(self, anchor: np.ndarray, directed: np.ndarray) -> np.ndarray:
        sizes = np.zeros(len(anchor), np.int64)
        for name, source in self.sources.items():
            if len(rows := np.flatnonzero(self.strengths[name][directed])):
                sizes[rows] += source.sizes(anchor[rows], directed[rows])
        return sizes

    def propose(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        schema, found = self.context.flat.schema, []
        anchor, directed, place = schema.distinct(anchor, directed)
        for name in sorted(self.sources):  # one order, so that sums repeat in a loaded run
            strength = self.strengths[name][directed]
            if len(rows := np.flatnonzero(strength)):
                lists = self.sources[name].propose(anchor[rows], directed[rows])
                owner, at = lists.expand()
                found.append((rows[owner], lists.ids[at], lists.values[at] * strength[rows][owner]))
        if not found:
            return Lists.empty(len(place))
        query, ids, values = map(np.concatenate, zip(*found, strict=True))
        if len(found) > 1:
            pairs, pair = np.unique(query * schema.num_entities + ids, return_inverse=True)
            query, ids = np.divmod(pairs, schema.num_entities)
            values = np.bincount(pair, values)
        sizes = np.bincount(query, minlength=len(anchor))
        return Lists.packed(ids, sizes, values.astype(np.float32, copy=False)).take(place)

    def adding(
        self, name: str, source: Source, valid: LinkPrediction, before: Ranks
    ) -> tuple["Blend", Ranks]:
        """With one more source, and the validation ranks that then result.

        Its strengths are chosen on estimated ranks. Any relation that exact ranks then show to be
        worse off, in MRR or WaMRR, goes without it.
        """
        model, directed = self.context.model, valid.queries.directed
        strength = _choose_strengths(Ensemble(model, self or None), source, valid)
        sources, strengths = self.sources | {name: source}, self.strengths | {name: strength}
        blend = replace(self, sources=sources, strengths=strengths)
        after = valid.ranks(Ensemble(model, blend))
        change = 1 / after.filtered - 1 / before.filtered
        totals = [
            np.bincount(directed, x, len(strength)) for x in (change, change * np.tile(valid.g, 2))
        ]
        is_worse = np.min(totals, 0) < 0
        strength[is_worse] = 0
        return blend, Ranks(*np.where(is_worse[directed], before, after))

    def state(self) -> Arrays:
        arrays: Arrays = {}
        for name, source in self.sources.items():
            arrays |= under(
                name, under("state", source.state()) | {"strength": self.strengths[name]}
            )
        return arrays

    @classmethod
    def from_state(cls, arrays: Arrays, context: Context) -> "Blend":
        blend = cls(context)
        for name in sorted({key.partition(".")[0] for key in arrays}):
            blend.sources[name], blend.strengths[name] = (
                SOURCES[name](context),
                arrays[f"{name}.strength"],
            )
            check_floats("the blend", blend.strengths[name], 2 * context.flat.schema.num_relations)
            blend.sources[name].load_state(inside(f"{name}.state", arrays))
        return blend


def _choose_strengths(base: Predictor, source: Source, valid: LinkPrediction) -> np.ndarray:
    """For each directed relation, the point of a grid with the best estimated WaMRR."""
    schema, directed, g = base.schema, valid.queries.directed, np.tile(valid.g, 2)
    rows = np.sort(np.random.default_rng(0).permutation(len(directed))[:MOST_QUERIES])
    asked = valid.queries.take(rows)
    scores, ids = best_answers(base, asked, _SHORTLIST, valid.known)
    spreads = scores[:, 0] - np.where(ids >= 0, scores, scores[:, :1]).min(1)
    grid = (_GRID * (np.median(spreads) or 1)).astype(np.float32)
    parts = by_size(source.sizes(asked.anchor, asked.directed), schema.num_entities)
    ranks = np.concatenate(
        [_estimate(base, source, valid, rows[p], scores[p], ids[p], grid) for p in parts]
    )
    gains = g[rows, None] / g.mean() / ranks
    totals = [np.bincount(directed[rows], column, 2 * schema.num_relations) for column in gains.T]
    return grid[(np.stack(totals, 1) + _PRIOR * gains.mean(0)).argmax(1)]


def _estimate(
    base: Predictor,
    source: Source,
    valid: LinkPrediction,
    rows: np.ndarray,
    scores: np.ndarray,
    ids: np.ndarray,
    grid: np.ndarray,
) -> np.ndarray:
    """(queries, strengths): each answer's rank among the shortlist and the source's candidates."""
    asked = valid.queries.take(rows)
    answer = valid.answer[rows]
    each = np.arange(len(rows))
    anchor, directed = asked.anchor, asked.directed
    proposed = source.propose(anchor, directed)
    own_score = base.score_answers(anchor, directed, answer)
    own_evidence = proposed.value_of(each, answer)

    owner, at = proposed.expand()
    is_rival = valid.known.find(anchor[owner], directed[owner], proposed.ids[at]) < 0
    if asked.allowed is not None:
        is_rival &= np.isin(proposed.ids[at], asked.allowed) | asked.is_unlisted(directed[owner])
    owner, at = owner[is_rival], at[is_rival]
    score = base.score_answers(anchor[owner], directed[owner], proposed.ids[at])
    evidence = proposed.values[at]

    listed_for = each.repeat(ids.shape[1])
    only_listed = (ids.ravel() >= 0) & (proposed.value_of(listed_for, ids.ravel()) == 0)
    owner = np.append(owner, listed_for[only_listed])
    score = np.append(score, scores.ravel()[only_listed])
    evidence = np.append(evidence, np.zeros(only_listed.sum(), np.float32))

    lead, more_evidence = score - own_score[owner], evidence - own_evidence[owner]
    rivals = [np.bincount(owner[lead + s * more_evidence > 0], minlength=len(rows)) for s in grid]
    return 1 + np.stack(rivals, 1)
