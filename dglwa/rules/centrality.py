"""Weighted PageRank by message passing, and the information content of its ranks."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import dgl
import dgl.function as fn
import numpy as np
import torch

from dglwa.errors import InputError
from dglwa.progress import progress

_LAST_LEAP = 40


def pagerank(
    graph: dgl.DGLGraph, weight: str | None = "z", damping: float = 0.85, tolerance: float = 1e-5
) -> torch.Tensor:
    """Weighted PageRank, by `update_all`. The ranks sum to 1.

    A node's mass is divided in proportion to its outgoing weights. Teleporting, and nodes with no
    way out, spread it over all nodes.

    Parameters
    ----------
    graph : dgl.DGLGraph
        Any homogeneous graph, such as an inference graph.
    weight : str or None
        The edge feature that holds the weights. With None, all edges count alike.
    damping : float
        The chance of following an edge.
    tolerance : float
        It stops once no rank changes by more than this share of itself.

    Examples
    --------
    >>> ranks = dglwa.rules.pagerank(dglwa.inference_graph(g, "pca"))
    """
    graph = graph.cpu().local_var()
    graph.edata["z"] = _edge_weights(graph, weight)
    # NumPy does the arithmetic between passes: torch's idle threads would fight DGL's.
    out, rank = _out_strength(graph), np.ones(graph.num_nodes())
    before = rank
    share = np.divide(damping, out, out=np.zeros(len(out)), where=out > 0)
    # By then the change has surely fallen below the tolerance, or into float32's rounding.
    rounds = math.ceil(math.log(tolerance / len(rank)) / math.log(damping))
    with _plain_loops(), progress("PageRank", -math.log(tolerance)) as show:
        for done in range(_LAST_LEAP + max(1, rounds) if graph.num_edges() else 0):
            graph.ndata["mass"] = torch.from_numpy((rank * share).astype(np.float32))
            graph.update_all(fn.u_mul_e("mass", "z", "sent"), fn.sum("sent", "received"))
            received = graph.ndata["received"].numpy().astype(float)
            # What was not sent, by teleporting or at a dead end, is spread over all.
            earlier, before, rank = before, rank, received + (1 - received.mean())
            if (change := float(np.abs(1 - before / rank).max())) <= tolerance:
                break
            show(-math.log(change))
            if done % 10 == 9 and done < _LAST_LEAP:
                # Triples that infer only each other leave an error that fades by just the
                # damping each round. Two rounds apart, it can be cancelled outright.
                rank = np.maximum((rank - damping**2 * earlier) / (1 - damping**2), 1 - damping)
    return torch.from_numpy(rank / len(rank))


def _edge_weights(graph: dgl.DGLGraph, name: str | None) -> torch.Tensor:
    if not graph.is_homogeneous or not graph.num_nodes():
        raise InputError("PageRank needs a graph with nodes, of one type and one edge type.")
    if name is None:
        return torch.ones(graph.num_edges())
    if name not in graph.edata:
        raise InputError(
            f"The graph has no edata[{name!r}]. Name its weights, or pass weight=None."
        )
    weights = graph.edata[name].detach().float().reshape(graph.num_edges())
    if not 0 <= weights.numpy().min(initial=0) <= weights.numpy().max(initial=0) < math.inf:
        raise InputError(f"edata[{name!r}] must be finite and not negative.")
    return weights


def _out_strength(graph: dgl.DGLGraph) -> np.ndarray:
    """In pieces, since reversing the graph or widening its arrays would double the memory."""
    count, weights = graph.num_nodes(), graph.edata["z"].numpy()
    _, sources, edges = (tensor.numpy() for tensor in graph.adj_tensors("csc"))
    step, summed = max(1 << 22, count), np.zeros(count)
    for part in (slice(at, at + step) for at in range(0, len(sources), step)):
        # DGL leaves the edge ids out where they are in order.
        summed += np.bincount(sources[part], weights[edges[part] if len(edges) else part], count)
    return summed.astype(np.float32)


@contextmanager
def _plain_loops() -> Iterator[None]:
    """DGL's libxsmm path re-blocks the graph on every call, which one float never repays."""
    before = dgl.is_libxsmm_enabled()
    dgl.use_libxsmm(False)
    try:
        yield
    finally:
        dgl.use_libxsmm(bool(before))


def information_content(ranks: torch.Tensor) -> torch.Tensor:
    """Rule-supported weights from PageRank: -log2 of each rank, divided by the mean.

    Parameters
    ----------
    ranks : torch.Tensor
        What `pagerank` returns.

    Examples
    --------
    >>> ranks = dglwa.rules.pagerank(dglwa.inference_graph(g, "pca"))
    >>> weights = dglwa.rules.information_content(ranks)
    """
    bits = -np.log2(ranks.numpy())
    return torch.from_numpy(
        (bits / bits.mean() if len(bits) > 1 else np.ones(1)).astype(np.float32)
    )
