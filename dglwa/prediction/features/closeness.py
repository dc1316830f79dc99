"""How close a candidate lies to its query, in the training graph and in the embedding."""

import numpy as np
import torch

from dglwa._kernels.predict.overlap import overlaps
from dglwa._kernels.search import Lists
from dglwa._kernels.threads import spread
from dglwa.evaluation.tiles import in_parts
from dglwa.nn.link_model import LinkModel
from dglwa.prediction.forest import Features
from dglwa.rules.index import JoinIndex


def closeness(
    model: LinkModel, index: JoinIndex, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray
) -> Features:
    """Neighbours are under any relation, either way."""
    bounds = index.pairs.of_entity.astype(np.int64)
    neighbours = Lists(index.pairs.neighbour, bounds[:-1], bounds[1:])
    degree = np.diff(bounds)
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
    return {
        "shared neighbours": shared[0, 0],
        "rare shared neighbours": shared[0, 1],
        "links to known answers": shared[1, 0],
        "rare links to known answers": shared[1, 1],
        "cosine": vectors[0],
        "answer length": vectors[1],
    }
