"""How much each fact looks like the decoys that were planted beside it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dglwa.errors import InputError
from dglwa.graph.triples import FlatGraph, Triples
from dglwa.nn.link_model import LinkModel
from dglwa.prediction.audit.facts import Facts
from dglwa.prediction.context import Context
from dglwa.prediction.features.triple import TripleFeatures
from dglwa.prediction.forest import Features, as_matrix
from dglwa.progress import log

FEWEST_LINKS = 2  # with fewer other facts, an entity is too little known to judge by
_CLEAR = 20  # a fact is clearly like the decoys once it is this much likelier for one of them
_DECOY_SHARE, _ENOUGH_DECOYS, _MOST_DECOYS = 0.05, 2000, 20_000
_FEWEST_DECOYS, _FACTS_FOR_A_DECOY, _PARTS = 20, 5, 2
_RIVALS = 24
# More support must never raise the doubt, or noise would order the top of the list.
_TRENDS = {"behind": 1} | dict.fromkeys(
    ["score", "lead", "excess", "cosine", "triangles count", "allocation", "shared part"], -1
)


@dataclass(frozen=True)
class Doubts:
    """Of the real facts that can be judged."""

    triples: Triples  # one for each
    doubt: np.ndarray  # from 0 to 1
    behind: np.ndarray  # the share of the relation's usual answers that the embedding prefers
    check: dict[str, float]  # the average precision with which each way of judging finds decoys


def find_doubts(context: Context, real: Facts, embed: Callable[[FlatGraph], LinkModel]) -> Doubts:
    """Decoys join the graph before anything is learned, so they are treated just as errors are."""
    from sklearn.metrics import average_precision_score

    rng, count = np.random.default_rng(context.seed), len(real.first)
    wanted = np.clip(_DECOY_SHARE * count, min(_ENOUGH_DECOYS, count / 8), _MOST_DECOYS)
    planted = replace(real, rows=Triples.join([real.rows, real.decoys(int(wanted), rng)]))
    is_decoy, own = planted.first >= len(real.rows), planted.rows[planted.first]
    known = real.rows[real.first].degrees(real.schema) - 1
    is_judged = np.minimum(known[own.head], known[own.tail]) + is_decoy >= FEWEST_LINKS
    if min((is_judged & is_decoy).sum(), (is_judged & ~is_decoy).sum()) < _FEWEST_DECOYS:
        raise InputError(
            f"Only {(is_judged & ~is_decoy).sum():,} facts join entities that have other links. "
            "The graph is too small, too sparse or too full to audit."
        )
    log.info("Learning to tell %s planted facts from the rest.", f"{is_decoy.sum():,}")
    flat = FlatGraph.whole(real.schema, planted.rows)
    model = embed(replace(flat, train=replace(flat.train, weight=np.ones(len(flat.train), "f"))))
    clues = _clues(context.moved(flat, model), model, planted, rng)
    clues = {name: column[is_judged] for name, column in clues.items()}
    own, is_decoy = own[is_judged], is_decoy[is_judged]
    is_odd = np.minimum(clues["tail query count"], clues["head query count"]) == 0
    doubt = _doubt(_log_ratios(clues, is_decoy, rng), is_decoy, is_odd)
    ways = {"the audit": doubt, "shared neighbours": -clues["triangles count"]}
    ways["embedding"] = -(clues["tail score"] + clues["head score"])
    check = {name: float(average_precision_score(is_decoy, x)) for name, x in ways.items()}
    behind = (clues["tail behind"] + clues["head behind"]) / 2
    return Doubts(
        own[~is_decoy], doubt[~is_decoy], behind[~is_decoy], check | {"chance": is_decoy.mean()}
    )


def _clues(context: Context, model: LinkModel, facts: Facts, rng: np.random.Generator) -> Features:
    """The graph's statistics leave the fact itself out. The embedding has seen it."""
    own = facts.rows[facts.first]
    clues = TripleFeatures.fit(context, rng)(own, facts.folds(rng))
    clues["rows"] = facts.sizes
    fewer, more = np.sort(facts.other_links(), 0)
    clues |= {"fewer links": fewer, "more links": more}
    clues["shared part"] = clues["triangles count"] / (1 + fewer)
    anchor, directed, answer = own.queries(facts.schema)
    scores, behind = model.score_answers(anchor, directed, answer), np.zeros(len(answer))
    total, best = np.zeros(len(answer)), np.full(len(answer), -np.inf)
    for _ in range(_RIVALS):
        rivals = model.score_answers(anchor, directed, facts.usual_answers(directed, rng))
        behind += (1 + np.sign(rivals - scores)) / 2 / _RIVALS
        total, best = total + rivals, np.maximum(best, rivals)
    found = {"score": scores, "behind": behind, "lead": scores - best}
    for name, column in (found | {"excess": scores - total / _RIVALS}).items():
        of_tail, of_head = column.reshape(2, -1)
        clues |= {f"tail {name}": of_tail, f"head {name}": of_head, name: of_tail + of_head}
    return clues


def _doubt(log_ratios: np.ndarray, is_decoy: np.ndarray, is_odd: np.ndarray) -> np.ndarray:
    """The share of decoys that look less false; lowered, unless a fact is clearly like them.

    An odd fact has an end that plays its role nowhere else. Such decoys are far easier to spot, so
    each kind is compared with its own, or rare but true facts would head every list.
    """
    share = np.zeros(len(is_decoy))
    for kind in (is_odd, ~is_odd):
        own = is_decoy & kind
        decoys = np.sort(log_ratios[own if own.sum() >= _FEWEST_DECOYS else is_decoy])
        places = np.arange(1, len(decoys) + 2) / (len(decoys) + 1)
        share[kind] = np.interp(log_ratios[kind], np.append(decoys, decoys[-1] + 5), places)
    return np.asarray(share * np.minimum(1, np.exp(log_ratios) / _CLEAR))


def _log_ratios(clues: Features, is_decoy: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How much likelier each row is for a decoy, by trees that were fitted without it."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    matrix = as_matrix(clues).T
    trend = [next((x for word, x in _TRENDS.items() if word in name), 0) for name in clues]
    part = rng.integers(_PARTS, size=len(matrix))
    is_used = is_decoy | (rng.random(len(matrix)) < _FACTS_FOR_A_DECOY * is_decoy.mean())
    found = np.zeros(len(matrix))
    for number in range(_PARTS):
        rows = np.flatnonzero(is_used & (part != number))
        trees = HistGradientBoostingClassifier(
            max_iter=100,
            max_leaf_nodes=int(np.clip(len(rows) // 1500, 4, 31)),
            l2_regularization=5,
            max_features=0.3,
            max_bins=63,
            monotonic_cst=trend,
            early_stopping=False,
            random_state=0,
        ).fit(matrix[rows], is_decoy[rows])
        prior = np.log(is_decoy[rows].sum() / (~is_decoy[rows]).sum())
        found[part == number] = trees.decision_function(matrix[part == number]) - prior
    return found
