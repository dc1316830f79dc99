"""An audit's findings as tables, each row with its reason in words."""

import numpy as np
import pyarrow as pa

from dglwa.errors import InputError
from dglwa.graph.triples import Triples
from dglwa.prediction.answers import named
from dglwa.prediction.audit.doubt import FEWEST_LINKS, Doubts
from dglwa.prediction.audit.facts import Facts
from dglwa.prediction.context import Context
from dglwa.prediction.features.triangles import Triangles
from dglwa.prediction.weight_regressor import WeightRegressor
from dglwa.progress import counted

_FEWEST_FACTS = 100
_FAR_BEHIND = 0.05  # any nearer the front, and its place is no reason for doubt
_LEAST_MARGIN = 0.01  # of an interval, so that a weight is not surprising by a hair


def _table(context: Context, triples: Triples, **figures: object) -> pa.Table:
    labels = triples.labelled(context.flat.schema) | named(context.flat.schema, triples)
    return pa.table(labels | {"weight": triples.weight} | figures)


def least_supported(context: Context, facts: Facts, doubts: Doubts, top: int) -> pa.Table:
    schema, best = facts.schema, np.argsort(-doubts.doubt, kind="stable")[:top]
    triples, links = doubts.triples[best], facts.rows[facts.first].degrees(schema) - 1
    shared = Triangles(facts.rows, facts.rows.degrees(schema))(triples)["triangles count"]
    anchor, directed, _ = triples.queries(schema)
    # Where most ends have just one fact of a relation, having no other says nothing.
    roles = context.roles.counts
    is_usual = np.bincount(roles.ids, np.sign(roles.values - 1.5)) > 0
    is_alone = (roles.value_of(anchor, directed) == 1) & is_usual[directed]
    reasons = []
    for i, behind in enumerate(doubts.behind[best]):
        neighbours = counted(int(shared[i]), "neighbour") if shared[i] else "no neighbour"
        of_head, of_tail = links[triples.head[i]], links[triples.tail[i]]
        reason = f"Its ends have {of_head:,} and {of_tail:,} other links, and share {neighbours}."
        for end, has_no_other in zip(("head", "tail"), is_alone[i :: len(triples)], strict=True):
            reason += f" Its {end} is the {end} of no other fact of this relation." * bool(
                has_no_other
            )
        if behind >= _FAR_BEHIND:
            reason += f" To an embedding, {behind:.0%} of the relation's usual ends fit better."
        reasons.append(reason)
    doubt = doubts.doubt[best].astype(np.float32)
    return _table(context, triples, doubt=doubt, reason=pa.array(reasons, pa.string()))


def _medians(triples: Triples, weight: np.ndarray) -> np.ndarray:
    """(2, triples): the median weight of the links of each one's head, and of its tail."""
    ends, weights = np.append(triples.head, triples.tail), np.tile(weight, 2)
    sizes, ordered = np.bincount(ends), weights[np.lexsort((weights, ends))]
    return np.asarray(ordered[(sizes.cumsum() - (sizes + 1) // 2)[ends]].reshape(2, -1))


def most_surprising(context: Context, facts: Facts, top: int) -> pa.Table:
    """Only weights that lie outside their interval, where `surprise` is above 1."""
    own, folds = facts.rows[facts.first], facts.folds(np.random.default_rng(context.seed))
    if len(own) < _FEWEST_FACTS:
        raise InputError(f"It takes {_FEWEST_FACTS} facts to say which weights are surprising.")
    expected, low, high = WeightRegressor.cross_fitted(context, own, folds)
    weight = context.scaling(own)
    # One wild weight moves what is expected of the sound ones beside it, but not their median.
    gap = abs(weight - np.stack([expected, *_medians(own, weight)])).min(0)
    surprise = gap / (np.where(weight > expected, high - expected, expected - low) + _LEAST_MARGIN)
    surprise[facts.other_links().min(0) < FEWEST_LINKS] = 0
    best = np.argsort(-surprise, kind="stable")[: min(top, (surprise > 1).sum())]
    triples = own[best]
    expected, low, high = (
        context.scaling.restore(x[best], triples.relation).astype(own.weight.dtype)
        for x in (expected, low, high)
    )
    reasons = [
        f"It weighs {weight:.3g}, where the weights around it suggest {a:.3g} to {b:.3g}."
        for weight, a, b in zip(triples.weight, low, high, strict=True)
    ]
    figures = {"expected_weight": expected, "weight_low": low, "weight_high": high}
    figures["surprise"] = surprise[best].astype(np.float32)
    return _table(context, triples, **figures, reason=pa.array(reasons, pa.string()))
