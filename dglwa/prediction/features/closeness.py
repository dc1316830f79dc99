"""How close a candidate lies to its query, in the training graph and in the embedding."""

import numpy as np
import torch

from dglwa._kernels.predict.overlap import overlaps
from dglwa._kernels.search import Lists
from dglwa._kernels.threads import spread
from dglwa.evaluation.scanning import in_parts
from dglwa.nn.link_model import Model
from dglwa.rules.index import JoinIndex


def closeness(
    model: Model, index: JoinIndex, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray
) -> list[np.ndarray]:
    """A column for each measure. Neighbours are under any relation, either way."""
    bounds = index.pairs.of_entity.astype(np.int64)
    neighbours, degree = Lists(index.pairs.neighbour, bounds[:-1], bounds[1:]), np.diff(bounds)
    shared = np.empty((2, 2, len(answer)), np.float32)
    near_query = neighbours.take(anchor), index.adjacency.known(anchor, directed)
    for lists, out in zip(near_query, shared, strict=True):
        spread(overlaps, lists, neighbours.take(answer), degree, out)
    vectors = np.empty((2, len(answer)), np.float32)
    for part in in_parts(np.arange(len(answer))):
        first, second = model.rows(anchor[part]), model.rows(answer[part])
        length = second.norm(dim=1)
        cosine = (first * second).sum(1) / (first.norm(dim=1) * length + 1e-20)
        vectors[:, part] = torch.stack([cosine, length]).cpu().numpy()
    return [*shared[0], *shared[1], *vectors]
