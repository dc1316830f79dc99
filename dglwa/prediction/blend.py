"""Adds the rules' evidence to the embedding's score, with a strength for each directed relation."""

import numpy as np

from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.evaluation.ranking import Ranks, best_answers
from dglwa.evaluation.scanning import by_size
from dglwa.nn.link_model import Model
from dglwa.prediction.sources.rules import Evidence
from dglwa.rules.index import JoinIndex
from dglwa.rules.rules import Rules

_GRID = np.array([0, 0.125, 0.25, 0.5, 1, 2, 4, 8, 32])  # times the spread of the best scores
_SHORTLIST = 30
_PRIOR = 100  # a relation with fewer validation queries than this mostly follows the others
MOST_QUERIES = 40_000  # of validation, that are fitted on


def fit_blend(
    model: Model, index: JoinIndex, rules: Rules, valid: LinkPrediction, plain: Ranks
) -> tuple[np.ndarray, Ranks]:
    """Choose the strengths on validation, and return the blend's ranks there.

    They are chosen on estimated ranks. Any relation that exact ranks then show to be worse off, in
    MRR or WaMRR, goes back to the embedding alone.
    """
    directed, g, count = valid.queries.directed, np.tile(valid.g, 2), 2 * model.schema.num_relations
    rows = np.sort(np.random.default_rng(0).permutation(len(directed))[:MOST_QUERIES])
    asked = valid.queries.take(rows)
    scores, ids = best_answers(model, asked, _SHORTLIST, valid.known)
    spreads = scores[:, 0] - np.where(ids >= 0, scores, scores[:, :1]).min(1)
    grid = (_GRID * (np.median(spreads) or 1)).astype(np.float32)
    evidence = Evidence(index, rules, np.ones(count))
    parts = by_size(evidence.sizes(asked.anchor, asked.directed), model.schema.num_entities)
    ranks = np.concatenate(
        [_estimate(model, evidence, valid, rows[p], scores[p], ids[p], grid) for p in parts]
    )
    gains = g[rows, None] / g.mean() / ranks
    totals = np.stack([np.bincount(directed[rows], column, count) for column in gains.T], 1)
    strength = grid[(totals + _PRIOR * gains.mean(0)).argmax(1)]

    blended = valid.ranks(model, Evidence(index, rules, strength))
    change = 1 / blended.filtered - 1 / plain.filtered
    worse = (np.bincount(directed, change, count) < 0) | (
        np.bincount(directed, change * g, count) < 0
    )
    strength[worse] = 0
    return strength, Ranks(*np.where(worse[directed], plain, blended))


def _estimate(
    model: Model,
    evidence: Evidence,
    valid: LinkPrediction,
    rows: np.ndarray,
    scores: np.ndarray,
    ids: np.ndarray,
    grid: np.ndarray,
) -> np.ndarray:
    """(queries, strengths): each answer's rank among the shortlist and the inferred candidates."""
    anchor, directed, answer = (
        valid.queries.anchor[rows],
        valid.queries.directed[rows],
        valid.answer[rows],
    )
    inferred, each = evidence(anchor, directed), np.arange(len(rows))
    own, own_evidence = model.scores(anchor, directed, answer), inferred.value_of(each, answer)
    owner, at = inferred.expand()
    rival = valid.known.find(anchor[owner], directed[owner], inferred.ids[at]) < 0
    if valid.queries.allowed is not None:
        rival &= np.isin(inferred.ids[at], valid.queries.allowed) | valid.queries.is_unlisted(
            directed[owner]
        )
    owner, at = owner[rival], at[rival]
    listed = np.repeat(each, ids.shape[1])
    only_listed = (ids.ravel() >= 0) & (inferred.value_of(listed, ids.ravel()) == 0)
    score = np.append(
        model.scores(anchor[owner], directed[owner], inferred.ids[at]), scores.ravel()[only_listed]
    )
    backing = np.append(inferred.values[at], np.zeros(only_listed.sum(), np.float32))
    owner = np.append(owner, listed[only_listed])
    lead, more_backing = score - own[owner], backing - own_evidence[owner]
    return 1 + np.stack(
        [np.bincount(owner[lead + s * more_backing > 0], minlength=len(rows)) for s in grid], 1
    )
