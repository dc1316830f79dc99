"""Query subgraphs in their two forms: a batched DGL graph, and the arrays that kernels take."""

import dgl
import numpy as np
import torch

from dglwa._kernels.paths.subgraphs import CANDIDATE, KNOWN, Subgraphs


def as_batch(cut: Subgraphs) -> dgl.DGLGraph:
    """What `dgl.batch` would make of the subgraphs, without building each of them first."""
    nodes, edges = np.diff(cut.first_node), np.diff(cut.first_edge)
    shift = cut.first_node[:-1].repeat(edges)
    ends = tuple(torch.from_numpy(end + shift) for end in (cut.source, cut.target))
    batch = dgl.graph(ends, num_nodes=len(cut.nodes))
    batch.set_batch_num_nodes(torch.from_numpy(nodes))
    batch.set_batch_num_edges(torch.from_numpy(edges))
    is_answer = np.zeros(len(cut.nodes), bool)
    is_answer[(cut.first_node[:-1] + cut.answer)[cut.answer >= 0]] = True
    of_nodes = {
        dgl.NID: cut.nodes,
        "query": cut.query.repeat(nodes),
        "feat": cut.inputs,
        "is_answer": is_answer,
        "is_known": cut.role == KNOWN,
        "is_candidate": cut.role == CANDIDATE,
    }
    of_edges = {dgl.ETYPE: cut.directed.astype(np.int64), "weight": cut.weight, "norm": cut.norm}
    for data, features in ((batch.ndata, of_nodes), (batch.edata, of_edges)):
        data.update({name: torch.from_numpy(x) for name, x in features.items()})
    return batch


def from_batch(batch: dgl.DGLGraph) -> Subgraphs:
    """All that a network needs to score it."""
    nodes, edges = batch.batch_num_nodes().numpy(), batch.batch_num_edges().numpy()
    first_node, first_edge = (np.append(0, sizes.cumsum()) for sizes in (nodes, edges))
    source, target = (end.numpy() - first_node[:-1].repeat(edges) for end in batch.edges())
    floats = batch.ndata["feat"], batch.edata["weight"], batch.edata["norm"]
    inputs, weight, norm = (np.ascontiguousarray(x.detach(), np.float32) for x in floats)
    query = batch.ndata["query"].long().numpy()[first_node[:-1]]
    ids = (x.astype(np.int32) for x in (source, target, batch.edata[dgl.ETYPE].numpy()))
    unused = np.zeros(0, np.int64), np.zeros(0, np.int8)
    return Subgraphs._make(
        [query, unused[0], first_node, first_edge, *unused, inputs, *ids, weight, norm]
    )
