"""The paths of one subgraph that do most for a node's logit."""

import dgl
import numpy as np
import torch

from dglwa.nn.paths.network import PathNetwork
from dglwa.nn.predictor import evaluating

_BEAM = 40  # unfinished paths that are kept at each length
_TRIED = 4  # of each length, beyond those asked for, whose effect is measured

Path = list[int]  # its edges, from the anchor


def strongest_paths(
    network: PathNetwork, subgraph: dgl.DGLGraph, node: int, most: int
) -> list[tuple[float, Path]]:
    """Each with its effect: the mean fall of the node's logit when one step carries no messages.

    Gradients suggest the paths, and each step is then silenced in turn. Silencing a whole path
    would credit any detour that shares one step with a real reason. Paths that do not help are
    left out. A step is silenced with every other edge between its two nodes, since a reverse or a
    parallel edge would stand in for it; so one path is given for each sequence of nodes.
    """
    if most < 1 or not subgraph.num_edges():
        return []
    source, target = (ends.numpy() for ends in subgraph.edges())
    pair = np.minimum(source, target) * subgraph.num_nodes() + np.maximum(source, target)
    norm = subgraph.edata["norm"]

    def logit(norm: torch.Tensor) -> torch.Tensor:
        with subgraph.local_scope():
            subgraph.edata["norm"] = norm
            return network(subgraph).nodes[node]

    with evaluating(network):
        with torch.enable_grad():
            probe = norm.clone().requires_grad_()
            importance = (torch.autograd.grad(logit(probe), probe)[0] * norm).abs().numpy()
        paths = _search(source, target, importance, node, len(network.layers), most + _TRIED)
        whole, fall = logit(norm), {}
        for step in {pair[edge] for path in paths for edge in path}:
            fall[step] = float(whole - logit(norm.masked_fill(torch.from_numpy(pair == step), 0)))
    found = [(float(np.mean([fall[step] for step in pair[path]])), path) for path in paths]
    helpful = [(effect, path) for effect, path in found if effect > 0]
    return sorted(helpful, key=lambda item: -item[0])[:most]


def _search(
    source: np.ndarray,
    target: np.ndarray,
    importance: np.ndarray,
    goal: int,
    longest: int,
    count: int,
) -> list[Path]:
    """Up to `count` simple paths of each length from node 0, by their product of importances."""
    distance = _distances(source, target, goal, longest)
    leaving = _best_edges(source, target, importance)
    gain, ends = np.log(importance.astype(float) + 1e-30).tolist(), target.tolist()
    beam: list[tuple[float, Path]] = [(0.0, [])]
    found: list[Path] = []
    for steps_left in reversed(range(longest)):
        longer = []
        for score, path in beam:
            visited = [0, *(ends[edge] for edge in path)]
            for edge in leaving.get(visited[-1], []):
                is_new = ends[edge] == goal or ends[edge] not in visited
                if is_new and distance[ends[edge]] <= steps_left:
                    longer.append((score + gain[edge], [*path, edge]))
        longer.sort(key=lambda item: -item[0])
        found += [path for _, path in longer if ends[path[-1]] == goal][:count]
        beam = [(score, path) for score, path in longer if ends[path[-1]] != goal][:_BEAM]
    return found


def _distances(source: np.ndarray, target: np.ndarray, goal: int, longest: int) -> np.ndarray:
    """Each node's count of edges to the goal, or more than `longest`."""
    distance = np.full(1 + max(source.max(), target.max(), goal), longest + 1)
    distance[goal] = 0
    for _ in range(longest):
        np.minimum.at(distance, source, distance[target] + 1)
    return distance


def _best_edges(
    source: np.ndarray, target: np.ndarray, importance: np.ndarray
) -> dict[int, list[int]]:
    """For each node, its most important edge to each of its neighbours."""
    order = np.argsort(-importance, kind="stable")
    _, first = np.unique((source * (1 + target.max()) + target)[order], return_index=True)
    leaving: dict[int, list[int]] = {}
    for edge in order[first].tolist():
        leaving.setdefault(int(source[edge]), []).append(edge)
    return leaving
