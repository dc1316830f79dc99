"""Whether a predictor puts a query's heavier tails first (Chen et al. 2019)."""

from typing import Any

import numpy as np

from dglwa.errors import InputError
from dglwa.evaluation.held_out import HeldOut
from dglwa.evaluation.metrics import ndcg
from dglwa.evaluation.ranking import rank
from dglwa.nn.predictor import Predictor
from dglwa.sampling.negative_graph import QueryGraph


def tail_ndcg(held_out: HeldOut, split: str, predictor: Predictor) -> dict[str, Any]:
    """For each held-out head and relation, over the raw ranks of all its known tails."""
    schema = held_out.flat.schema
    asked = held_out.required(split)
    known = held_out.flat.everything()
    is_asked = np.isin(
        schema.key(known.head, known.relation), schema.key(asked.head, asked.relation)
    )
    known, _ = known[is_asked].merged(schema)
    query = np.unique(schema.key(known.head, known.relation), return_inverse=True)[1]
    weight = held_out.scaled(known)
    if not weight.any():
        raise InputError("nDCG divides by the ideal gain, and every weight here is 0.")
    ranks = rank(predictor, QueryGraph(schema, known.head, known.relation), known.tail, None).raw
    gains = {"linear": weight, "exponential": np.expm1(np.log(2) * weight)}
    means = {name: float(np.nanmean(ndcg(query, ranks, gain))) for name, gain in gains.items()}
    return means | {"queries": int(query.max()) + 1}
