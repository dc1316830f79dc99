"""Runs an encoder on the training graph, less the edges that a batch is about to score."""

from collections.abc import Callable
from functools import cache
from typing import Any

import dgl
import numpy as np
import torch
from torch import Tensor, nn

from dglwa._kernels.search import locate
from dglwa._kernels.train.pairs import Examples
from dglwa.devices import take_rows, upload
from dglwa.graph.triples import FlatGraph
from dglwa.nn.encoders.segments import edge_feature, ends, keep_copies
from dglwa.nn.predictor import evaluating
from dglwa.training.options import TrainingOptions
from dglwa.training.penalties import NoPenalty

_NODES_AT_ONCE = 8192
_EDGE_FEATURES = (dgl.ETYPE, "weight")


class Encoding:
    """`modules` holds the `encoder`; and `inputs`, which brings any node features to its width.

    Nodes of a type that has no features start from a learned vector, in the entity table.
    """

    def __init__(
        self,
        graph: FlatGraph,
        modules: nn.ModuleDict,
        options: TrainingOptions,
        penalty: Any = NoPenalty,
    ) -> None:
        schema, triples = graph.schema, graph.train
        self.schema, self.modules = schema, modules
        self.layers, self.fanout = options.layers, options.fanout
        self.penalty, self.strength = penalty, options.penalty_weight
        self.features = graph.features if "inputs" in modules else None
        self.is_learned = lacks_features(graph)
        self.table_rows = schema.num_entities * bool(self.is_learned.any())
        # In order of destination, so that sums run through memory.
        destination, inverse, source = triples.queries(schema)
        keys = schema.key(destination, inverse, source)
        order = np.argsort(keys)
        self.keys = keys[order]
        self.graph = dgl.graph(
            (source[order].astype(np.int64), destination[order].astype(np.int64)),
            num_nodes=schema.num_entities,
        )
        weight = np.tile(triples.weight / (triples.weight.mean() or 1), 2)
        self.graph.edata[dgl.ETYPE] = torch.from_numpy(schema.inverse(inverse)[order]).long()
        self.graph.edata["weight"] = torch.from_numpy(weight[order])
        self.device = next(modules.parameters()).device
        # Where DGL cannot hold a graph beside its features, we keep its edges there ourselves.
        self.copies_edges = self.device.type != "cpu" and not _dgl_reaches(self.device)
        self._every_input: list[Tensor] = []
        if self.fanout is None:  # each step then reads the whole graph, so it is sent only once
            self._copy_edges(self.graph)
            if self.features is not None:
                features = np.ascontiguousarray(self.features)
                self._every_input = upload(self.device, features, self.is_learned[:, None])

    def scored_edges(self, examples: Examples) -> Tensor:
        """Both directions of each (a, r, b) in the batch, and of (b, r, a)."""
        relation = examples.relation % self.schema.num_relations
        pair = (examples.anchor, examples.answer)
        keys = [
            self.schema.key(a, r, b)
            for a, b in (pair, pair[::-1])
            for r in (relation, self.schema.inverse(relation))
        ]
        found = locate(self.keys, np.unique(keys))
        return torch.from_numpy(found[found >= 0])

    def prepare(
        self, ids: np.ndarray, uses: np.ndarray, examples: Examples, seed: int
    ) -> tuple[np.ndarray, Callable[[Tensor], Tensor]]:
        """The table rows that `ids` depend on, and the function that encodes them."""
        hidden = self.scored_edges(examples)
        outputs, place = np.unique(ids, return_inverse=True)
        if self.fanout is None:
            inputs = np.arange(self.schema.num_entities)
            blocks = [self._without(hidden)]
            blocks *= self.layers
        else:
            dgl.seed(seed % 2**31)
            inputs, blocks = self._sample(outputs, self.fanout, hidden)

        def encode(rows: Tensor) -> Tensor:
            vectors = self._encode(blocks, inputs, rows)
            summed = np.bincount(place, uses).astype(np.float32)[:, None]
            wanted, places, shares = upload(self.device, outputs, place, summed)
            if self.fanout is None:
                vectors = take_rows(vectors, wanted)
            self._penalise(vectors, shares)
            return take_rows(vectors, places)

        return inputs[: len(inputs) * (self.table_rows > 0)].astype(np.int32), encode

    def _without(self, hidden: Tensor) -> dgl.DGLGraph:
        """`hidden` has distinct edges, in ascending order."""
        whole = self.graph
        keep = torch.ones(whole.num_edges(), dtype=torch.bool).index_fill_(0, hidden, False)
        kept = keep.nonzero()[:, 0]
        u, v = (end.index_select(0, kept) for end in whole.edges())
        visible = dgl.graph((u, v), num_nodes=whole.num_nodes())
        for name, values in whole.edata.items():
            visible.edata[name] = values.index_select(0, kept)
        if self.copies_edges:
            # The same choice on the device, where nonzero would wait: the i-th kept edge is edge
            # i, moved on by each hidden edge that has at most i kept ones before it.
            (before,) = upload(self.device, hidden.numpy() - np.arange(len(hidden)))
            kept = torch.arange(len(kept), device=self.device)
            kept = kept + torch.searchsorted(before, kept, right=True)
            u, v = (end[kept] for end in ends(whole, self.device))
            edata = {name: edge_feature(whole, name, self.device)[kept] for name in whole.edata}
            keep_copies(visible, u, v, edata)
        return visible

    def _copy_edges(self, g: dgl.DGLGraph) -> None:
        if self.copies_edges:
            columns = *g.edges(), *(g.edata[name] for name in _EDGE_FEATURES)
            u, v, *edata = upload(self.device, *(column.numpy() for column in columns))
            keep_copies(g, u, v, dict(zip(_EDGE_FEATURES, edata, strict=True)))

    def _penalise(self, vectors: Tensor, shares: Tensor) -> None:
        """The penalty falls on the outputs, since a layer could scale small inputs up again."""
        x = vectors.detach()
        if vectors.requires_grad:
            vectors.register_hook(
                lambda grad: self.penalty.add_grad(grad, x, shares, self.strength)
            )

    def _sample(
        self, outputs: np.ndarray, fanout: int, hidden: Tensor | None = None
    ) -> tuple[np.ndarray, list[Any]]:
        sampler = dgl.dataloading.NeighborSampler([fanout] * self.layers)
        inputs, _, blocks = sampler.sample_blocks(
            self.graph, torch.from_numpy(outputs).long(), hidden
        )
        for block in blocks:
            self._copy_edges(block)
        return inputs.numpy(), blocks

    def _encode(self, blocks: list[Any], inputs: np.ndarray, rows: Tensor) -> Tensor:
        if self.features is not None:
            features, is_learned = self._every_input or upload(
                self.device, self.features[inputs], self.is_learned[inputs, None]
            )
            projected = self.modules["inputs"](features)
            rows = projected + rows * is_learned if self.table_rows else projected
        if _dgl_reaches(rows.device):
            blocks = [block.to(rows.device) for block in blocks]
        return self.modules["encoder"](blocks, rows)

    def everything(self, table: Tensor) -> Tensor:
        """Every entity's vector, from all its neighbours."""
        nodes = np.arange(self.schema.num_entities)
        with evaluating(self.modules):
            if self.fanout is None:
                return self._encode([self.graph] * self.layers, nodes, table).contiguous()
            parts = []
            for outputs in np.array_split(nodes, -(-len(nodes) // _NODES_AT_ONCE)):
                inputs, blocks = self._sample(outputs, -1)
                rows = table[upload(self.device, inputs)[0]] if self.table_rows else table
                parts.append(self._encode(blocks, inputs, rows))
            return torch.cat(parts)


def lacks_features(graph: FlatGraph) -> np.ndarray:
    """For each entity, whether its whole node type is without features."""
    schema, features = graph.schema, graph.features
    lacks = [features is None or not features[schema.id_range(t)].any() for t in schema.node_types]
    return np.repeat(lacks, np.diff(schema.offsets))


@cache
def _dgl_reaches(device: torch.device) -> bool:
    """Whether it is a GPU, and DGL was built for those."""
    if device.type != "cuda":
        return False
    try:
        dgl.graph(([0], [0])).to(device)
    except dgl.DGLError:
        return False
    return True
