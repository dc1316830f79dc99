"""The weights that the neighbourhood sources put on the training graph's links."""

import numpy as np

from dglwa.prediction.context import Context


def link_weights(context: Context, is_weighted: bool) -> np.ndarray:
    """For each position of `context.known`: 1, or the scaled weight over its relation's mean."""
    train, schema = context.train, context.flat.schema
    if not is_weighted:
        return np.ones(2 * len(train), np.float32)
    mean = np.bincount(train.relation, train.weight) / np.bincount(train.relation).clip(min=1)
    weight = (train.weight / mean[train.relation]).astype(np.float32).clip(min=1e-3)
    return np.tile(weight, 2)[np.argsort(schema.key(*train.queries(schema)))]
