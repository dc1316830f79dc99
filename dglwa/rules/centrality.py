"""Weighted PageRank by message passing, and the information content of its ranks."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import dgl
import dgl.function as fn
import numpy as np
import torch

from dglwa.progress import progress

_LAST_LEAP = 40


def pagerank(graph: dgl.DGLGraph, damping: float = 0.85, tolerance: float = 1e-5) -> np.ndarray:
    """For a graph with edge weights `edata["z"]`, whose sums by source are in `ndata["out"]`.

    It stops once no rank changes by more than `tolerance` of itself.
    """
    # NumPy does the arithmetic between passes: torch's idle threads would fight DGL's.
    out, rank = graph.ndata["out"].numpy(), np.ones(graph.num_nodes())
    before = rank
    share = np.divide(damping, out, out=np.zeros(len(out)), where=out > 0)
    # By then the change has surely fallen below the tolerance, or into float32's rounding.
    rounds = math.ceil(math.log(tolerance / len(rank)) / math.log(damping))
    with graph.local_scope(), _plain_loops(), progress("PageRank", -math.log(tolerance)) as show:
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
    return rank / len(rank)


@contextmanager
def _plain_loops() -> Iterator[None]:
    """DGL's libxsmm path re-blocks the graph on every call, which one float never repays."""
    before = dgl.is_libxsmm_enabled()
    dgl.use_libxsmm(False)
    try:
        yield
    finally:
        dgl.use_libxsmm(bool(before))


def information_content(ranks: np.ndarray) -> np.ndarray:
    """-log2 of each rank, divided by the mean."""
    bits = -np.log2(ranks)
    return (bits / bits.mean() if len(bits) > 1 else np.ones(1)).astype(np.float32)
