"""Gives the edges that `dgl.AddReverse` made the features of their originals.

That transform leaves a new edge type without features, and gives zeros to the edges that it adds to
an old one. Those would read as no split, no link and the first relation.
"""

import dgl
import numpy as np
import torch

from dglwa._kernels.search import locate
from dglwa.graph.edges import MASKS, RELATION_FEATURES
from dglwa.progress import log

_MATCHED = 1 / 3  # of the blank edges and of the others, since later transforms may drop many
_MASK_NAMES = [name for spellings in MASKS.values() for name in spellings]

EdgeType = tuple[str, str, str]


def with_reverse_features(graph: dgl.DGLGraph, weight: str = "weight") -> dgl.DGLGraph:
    """A view of the graph with those features filled in. Its `doubled` types had edges added."""
    view, edge_types = graph.local_var(), set(graph.canonical_etypes)
    view.doubled = set()
    for source, name, target in edge_types:
        edge_type, reverse = (source, name, target), (target, f"rev_{name}", source)
        if source == target:
            _fill_zeros(view, edge_type, weight)
        if reverse in edge_types:
            u, v = graph.edges(etype=edge_type)
            new_u, new_v = graph.edges(etype=reverse)
            if torch.equal(new_u, v) and torch.equal(new_v, u):
                features, own = graph.edges[edge_type].data, view.edges[reverse].data
                own.update({key: features[key] for key in features.keys() - own.keys()})
    return view


def _fill_zeros(view: dgl.DGLGraph, edge_type: EdgeType, weight: str) -> None:
    features = dict(view.edges[edge_type].data)  # DGL's own view is slow to ask
    if not features:
        return
    u, v = (ends.cpu().numpy() for ends in view.edges(etype=edge_type))
    found = _by_position(u, v, view.num_nodes(edge_type[0])) or _by_pair(u, v, features, weight)
    if found is None:
        return
    added, originals = found
    # An edge that is in any split has its own, though the other masks are 0 for it.
    masks = features.keys() & _MASK_NAMES
    own = masks if any(features[key][added].any() for key in masks) else set()
    for key, values in list(features.items()):
        if key not in own and not values[added].any() and values[originals].any():
            features[key] = values.index_put((added.to(values.device),), values[originals])
            view.edges[edge_type].data[key] = features[key]
            if key == weight:
                log.info(
                    "%s edges of weight 0 reverse other edges, as dgl.AddReverse leaves them, and "
                    "take those weights. If they are non-links, give the triples as a table.",
                    f"{len(added):,}",
                )
    # Copies agree on their split and relation. The reversed triples of DGL's data sets do not.
    names = {*RELATION_FEATURES, *_MASK_NAMES}
    if all(
        torch.equal(features[key][added], features[key][originals])
        for key in names & features.keys()
    ):
        view.doubled.add(edge_type)


def _by_position(u: np.ndarray, v: np.ndarray, nodes: int) -> tuple[torch.Tensor, ...] | None:
    """Straight after the transform, edges n to 2n reverse the first n. Loops may follow."""
    for half in (len(u) // 2, (len(u) - nodes) // 2):
        if half > 0 and u[0] == v[half] and v[0] == u[half]:
            first, second = slice(half), slice(half, 2 * half)
            if np.array_equal(u[first], v[second]) and np.array_equal(v[first], u[second]):
                return torch.arange(half, 2 * half), torch.arange(half)
    return None


def _by_pair(
    u: np.ndarray, v: np.ndarray, features: dict[str, torch.Tensor], weight: str
) -> tuple[torch.Tensor, ...] | None:
    """Once edges are reordered or dropped: the blank ones, if they mirror many of the others."""
    names = [weight] if weight in features else []
    if MASKS["train"][0] in features:
        names = [name for name in _MASK_NAMES if name in features]
    if not names or any(features[name].numel() != len(u) for name in names):
        return None
    is_blank = ~np.any([features[name].detach().cpu().numpy().ravel() for name in names], 0)
    blank, others = np.flatnonzero(is_blank), np.flatnonzero(~is_blank)
    if not len(blank) or len(blank) < _MATCHED * len(others):
        return None
    u, v = u.astype(np.int64), v.astype(np.int64)
    keys = u[others] << 32 | v[others]
    order = np.argsort(keys)
    place = locate(keys[order], v[blank] << 32 | u[blank])
    if (place >= 0).sum() < _MATCHED * max(len(blank), len(others)):
        return None
    added, originals = blank[place >= 0], others[order[place[place >= 0]]]
    if names == [weight]:  # one whose original was dropped takes the median weight
        middle = others[
            np.argsort(features[weight].detach().cpu().numpy().ravel()[others])[len(others) // 2]
        ]
        added = np.append(added, blank[place < 0])
        originals = np.append(originals, np.full((place < 0).sum(), middle))
    return torch.from_numpy(added), torch.from_numpy(originals)
