"""Graphs of edges to be scored, on the nodes of a known graph: how they are made and read."""

from collections.abc import Mapping
from typing import Any

import dgl
import numpy as np
import torch
from torch import Tensor

from dglwa.errors import InputError, unknown
from dglwa.graph.edges import relation_feature, set_edge_feature
from dglwa.graph.heterograph import typed_graph
from dglwa.graph.labels import KEY, places_by_label
from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples

ASKS_HEAD = "asks_head"  # an edge feature: whether the head is the candidate, and the tail is given


class GraphForm:
    """Makes graphs with the node ids, node features and edge types of `like`.

    Without `like` they are homogeneous, numbered as `dgl.to_homogeneous` does it.
    """

    def __init__(self, schema: Schema, like: dgl.DGLGraph | None = None) -> None:
        self.schema, self.like = schema, like

    def build(self, triples: Triples, **features: np.ndarray) -> tuple[dgl.DGLGraph, Any]:
        """The graph, and the index that puts the triples in the order of its edges."""
        schema, like = self.schema, self.like
        order: Any = slice(None)
        if like is None:
            ends = torch.from_numpy(triples.head).long(), torch.from_numpy(triples.tail).long()
            graph = dgl.graph(ends, num_nodes=schema.num_entities)
            features[dgl.ETYPE] = schema.relation_numbers[triples.relation]
        elif len(like.canonical_etypes) == 1:
            graph = self._with_one_edge_type(like, triples)
            if name := relation_feature(like):
                numbers = schema.relation_numbers[triples.relation]
                features[name] = numbers.reshape(-1, *like.edata[name].shape[1:])
        else:
            graph, order = typed_graph(schema, triples)
        if like is not None:
            graph = graph.astype(like.idtype).to(like.device)
            for node_type in like.ntypes:
                graph.nodes[node_type].data.update(like.nodes[node_type].data)
        for name, values in features.items():
            set_edge_feature(graph, name, values[order])
        return graph, order

    @staticmethod
    def _with_one_edge_type(like: dgl.DGLGraph, triples: Triples) -> dgl.DGLGraph:
        counts = {node_type: like.num_nodes(node_type) for node_type in like.ntypes}
        first = dict(zip(counts, np.cumsum([0, *counts.values()]), strict=False))
        source, _, target = edge_type = like.canonical_etypes[0]
        ends = triples.head - first[source], triples.tail - first[target]
        return dgl.heterograph({edge_type: tuple(torch.from_numpy(x).long() for x in ends)}, counts)

    def collect(self, graph: dgl.DGLGraph, scores: Any, order: Any) -> np.ndarray:
        """What a predictor returned for a graph from `build`, in the order of the triples."""
        if isinstance(scores, Mapping):
            by_type = {graph.to_canonical_etype(key): part for key, part in scores.items()}
            used = [t for t in graph.canonical_etypes if graph.num_edges(t)]
            for edge_type in (t for t in used if t not in by_type):
                raise InputError(f"The predictor gave no scores for the edge type {edge_type}.")
            scores = torch.cat([torch.as_tensor(by_type[t]).flatten() for t in used])
        scores = torch.as_tensor(scores).detach().flatten().cpu()
        if len(scores) != graph.num_edges():
            raise InputError(
                f"The predictor gave {len(scores):,} scores for {graph.num_edges():,} edges. It "
                "must give one for each."
            )
        # Rounding wider scores could make ties that the predictor does not have.
        values = scores.to(torch.promote_types(scores.dtype, torch.float32)).numpy()
        collected = np.empty_like(values)
        collected[order] = values
        return collected


def read_relations(graph: dgl.DGLGraph, schema: Schema | None) -> Tensor:
    """The relation of each edge: in the schema's ids, or else as the graph itself numbers them."""
    types = graph.canonical_etypes
    if name := relation_feature(graph):
        numbers = graph.edata[name].flatten().long().cpu()
        return numbers if schema is None else _by_number(numbers.numpy(), schema)
    sizes = torch.tensor([graph.num_edges(edge_type) for edge_type in types])
    if schema is None:
        return torch.repeat_interleave(sizes)
    if len(types) == schema.num_relations == 1:
        return torch.zeros(graph.num_edges(), dtype=torch.long)
    if len(types) == 1 and types[0][1] == "_E":
        raise InputError(
            "The edges have no relation numbers in edata[dgl.ETYPE] or edata['etype']. For k "
            "negatives from dgl.dataloading, copy the positives' with repeat_interleave(k)."
        )
    used = [edge_type for edge_type, size in zip(types, sizes.tolist(), strict=True) if size]
    known = set(schema.edge_types)
    ids = schema.relation_ids([t if t in known else t[1] for t in used])
    return torch.from_numpy(ids).long().repeat_interleave(sizes[sizes > 0])


def _by_number(numbers: np.ndarray, schema: Schema) -> Tensor:
    order = np.argsort(schema.relation_numbers)
    ids = order.take(np.searchsorted(schema.relation_numbers, numbers, sorter=order), mode="clip")
    for number in numbers[schema.relation_numbers[ids] != numbers][:1]:
        raise unknown("relation number", number.item(), map(str, schema.relation_numbers))
    return torch.from_numpy(ids)


def read_edges(graph: dgl.DGLGraph, schema: Schema) -> tuple[Tensor, Tensor, Tensor]:
    """The anchor, directed relation and answer of each edge, in the schema's ids."""
    heads = [torch.zeros(0, dtype=torch.long)]
    tails = [torch.zeros(0, dtype=torch.long)]
    asks_head = [torch.zeros(0, dtype=torch.bool)]
    for edge_type in graph.canonical_etypes:
        if graph.num_edges(edge_type):
            (u, v), (source, _, target) = graph.edges(etype=edge_type), edge_type
            heads.append(
                _entities(
                    u, source, graph.srcnodes[source].data, graph.num_src_nodes(source), schema
                )
            )
            tails.append(
                _entities(
                    v, target, graph.dstnodes[target].data, graph.num_dst_nodes(target), schema
                )
            )
            given = graph.edges[edge_type].data.get(ASKS_HEAD)
            asks_head.append(
                torch.zeros(len(u), dtype=torch.bool) if given is None else given.cpu()
            )
    head, tail, is_turned = torch.cat(heads), torch.cat(tails), torch.cat(asks_head)
    directed = read_relations(graph, schema) + is_turned * schema.num_relations
    return torch.where(is_turned, tail, head), directed, torch.where(is_turned, head, tail)


def _entities(nodes: Tensor, node_type: str, data: Any, count: int, schema: Schema) -> Tensor:
    """Nodes are known by their labels or, if they have none of the schema's, by their ids."""
    is_typed = node_type in schema.node_types
    ids = schema.id_range(node_type) if is_typed else slice(0, schema.num_entities)
    size, nodes = ids.stop - ids.start, nodes.long()
    if KEY in data and (is_typed or len(schema.node_types) == 1):
        keys = data[KEY][nodes].cpu().numpy()
        found = places_by_label(keys, schema, node_type if is_typed else schema.node_types[0])
        if found is not None:
            return torch.from_numpy(found) + ids.start
    if dgl.NID in data and (count != size or _is_reordered(data[dgl.NID], schema)):
        nodes = data[dgl.NID].long()[nodes]  # as subgraphs, blocks and compacted graphs have them
    if (count > size or dgl.NID in data) and (last := int(nodes.max())) >= size:
        raise InputError(
            f"The model knows {size:,} nodes of that type, and an edge has node {last}."
        )
    return nodes.cpu() + ids.start


def _is_reordered(node_ids: Tensor, schema: Schema) -> bool:
    """`dgl.NID` may also hold ids within each type, or have come with the model's own graph."""
    return not schema.has_node_ids and int(node_ids.max()) == len(node_ids) - 1
