"""A batch of subgraphs in one of a few shapes, so that a GPU can replay its work on the next."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dglwa._kernels.paths.subgraphs import CANDIDATE, Subgraphs
from dglwa.nn.paths.layers import Links
from dglwa.nn.paths.network import PathNetwork


class Padded(NamedTuple):
    """Arrays on the host, and tensors on the device.

    Each subgraph has a row of nodes. A spare node is no candidate, and a spare edge's norm is 0.
    """

    query: Any
    answer: Any
    last_edge: Any  # where each subgraph's edges end
    is_candidate: Any
    inputs: Any
    ids: Any  # (3, edges): source, target and directed relation
    floats: Any  # (2, edges): weight and norm

    @classmethod
    def of(cls, cut: Subgraphs) -> "Padded":
        sizes, edges = np.diff(cut.first_node), len(cut.source)
        is_used = np.arange(_rounded(int(sizes.max()), 2)) < sizes[:, None]
        is_candidate = np.zeros_like(is_used)
        inputs = np.zeros((*is_used.shape, cut.inputs.shape[1]), np.float32)
        is_candidate[is_used], inputs[is_used] = cut.role == CANDIDATE, cut.inputs
        room = _rounded(edges, 3)
        ids, floats = np.zeros((3, room), np.int32), np.zeros((2, room), np.float32)
        columns = cut.source, cut.target, cut.directed, cut.weight, cut.norm
        for row, column in zip((*ids, *floats), columns, strict=True):
            row[:edges] = column
        ids[:2, edges:] = np.arange(room - edges) % is_used.shape[1]  # so as to crowd no one node
        return cls(cut.query, cut.answer, cut.first_edge[1:], is_candidate, inputs, ids, floats)

    def choices(self, network: PathNetwork) -> tuple[Tensor, Tensor, Tensor]:
        """`network.choices`, and which of them is each query's answer."""
        (queries, width), device = self.is_candidate.shape, self.query.device
        edges = torch.arange(self.ids.shape[1], device=device)
        of_edge = torch.searchsorted(self.last_edge, edges, right=True)
        of_edge = torch.where(of_edge < queries, of_edge, edges % queries)
        source, target = self.ids[:2] + of_edge * width
        links = Links(source, target, of_edge, self.ids[2], self.floats[0], self.floats[1])
        owner = torch.arange(queries * width, device=device) // width
        anchors = torch.arange(queries, device=device) * width
        inputs = self.inputs.flatten(0, 1)
        nodes, elsewhere = network.propagate(links, self.query, anchors, owner, inputs)
        return (
            torch.cat([nodes.view(queries, width), elsewhere[:, None]], 1),
            torch.nn.functional.pad(self.is_candidate, (0, 1), value=True),
            torch.arange(width + 1, device=device) == self.answer[:, None] % (width + 1),
        )


def _rounded(count: int, bits: int) -> int:
    """Upwards, to a number with only that many leading bits."""
    spare = max(count.bit_length() - bits, 0)
    return -(-count >> spare) << spare
