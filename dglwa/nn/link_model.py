"""A scorer joined to a vector for every entity."""

from typing import Any

import dgl
import numpy as np
import torch
from torch import Tensor, nn

from dglwa._kernels.jit import Plan
from dglwa._kernels.search import group_rows
from dglwa._kernels.switch import kernels_enabled
from dglwa._kernels.threads import spread
from dglwa._kernels.train.pairs import score_examples
from dglwa.errors import InputError
from dglwa.graph.convert import edges_of
from dglwa.graph.edge_graphs import read_edges
from dglwa.graph.edges import EdgeValues, by_edge_type
from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples
from dglwa.nn.predictor import Predictor, evaluating
from dglwa.nn.scans import EdgeScan, Scan
from dglwa.nn.scorers.base import Scorer
from dglwa.nn.scorers.fusion import has_kernel, row_layouts
from dglwa.nn.vector_scan import VectorScan
from dglwa.sampling.batch import as_examples

_FEWEST_FOR_A_KERNEL = 10_000  # fewer triples do not repay loading it
_FLOATS_AT_ONCE = 1 << 22


class LinkModel(nn.Module, Predictor):
    """A vector for each node of a graph, and a scorer. It scores any graph on those nodes.

    `model(graph)` takes the graph itself, a negative graph, a subgraph, a block, or the homogeneous
    form of any of those. It returns a tensor or, like `edata`, a dict by canonical edge type.

    Parameters
    ----------
    graph : dgl.DGLGraph
        It gives the nodes and the relations.
    scorer : Scorer
        With one relation for each of the graph's. With twice as many they are reciprocal: an edge
        whose `edata["asks_head"]` is set is scored from its tail, by a relation of its own.
    entities : torch.Tensor
        A row for each node, a node type at a time. By default the scorer's own initial values.

    Examples
    --------
    >>> model = dglwa.nn.LinkModel(g, dglwa.nn.TransH(len(g.etypes), 64))
    >>> scores = model(g)["entity", "imports", "entity"]
    >>> g.ndata["h"] = model.embeddings()
    """

    def __init__(
        self, graph: dgl.DGLGraph | Schema, scorer: Scorer, entities: Tensor | None = None
    ) -> None:
        super().__init__()
        self.schema = schema = graph if isinstance(graph, Schema) else edges_of(graph).schema
        if scorer.num_rels not in (schema.num_relations, 2 * schema.num_relations):
            raise InputError(
                f"The graph has {schema.num_relations} relations, and the scorer has "
                f"{scorer.num_rels}. It needs as many, or twice as many."
            )
        if entities is None:
            entities = scorer.relation.new_empty(schema.num_entities, scorer.in_feats)
            scorer.reset_entities(entities)
        self._check_shape(entities, scorer)
        self.scorer, self.entities = scorer, nn.Parameter(entities)
        scorer.schema = schema
        self.fused = True  # a run that was trained without the kernels ranks without them too
        # A run's model keeps its table packed for ranking. One that kernels still train cannot.
        self.packed: dict[Any, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"packed": None}

    def _check_shape(self, entities: Tensor, scorer: Scorer) -> None:
        if entities.shape != (shape := (self.schema.num_entities, scorer.in_feats)):
            raise InputError(f"The entities must have shape {shape}, not {tuple(entities.shape)}.")

    def forward(self, graph: dgl.DGLGraph) -> EdgeValues:
        return by_edge_type(graph, self._apply_edges(*read_edges(graph, self.schema)))

    def _apply_edges(self, anchor: Tensor, directed: Tensor, answer: Tensor) -> Tensor:
        is_flipped = directed >= self.scorer.num_rels  # a head query with no row of its own
        head = torch.where(is_flipped, answer, anchor)
        tail = torch.where(is_flipped, anchor, answer)
        # One look-up for both ends, so that the table's gradient is built once.
        rows = self.entities.index_select(0, torch.cat([head, tail]).to(self.entities.device))
        (h, t), edges = rows.tensor_split(2), torch.arange(len(head))
        return self.scorer.score_relations(h, t, edges, edges, directed % self.scorer.num_rels)

    def embeddings(self) -> Tensor | dict[str, Tensor]:
        """A copy of the vectors on the CPU, in node order, for `g.ndata["h"] = ...`."""
        schema, vectors = self.schema, self.vectors.to("cpu", copy=True)
        if len(schema.node_types) == 1 or schema.is_homogeneous:
            return vectors
        return {node_type: vectors[schema.id_range(node_type)] for node_type in schema.node_types}

    @property
    def vectors(self) -> Tensor:
        """The entity table, outside autograd."""
        return self.entities.detach()

    def rows(self, ids: Any) -> Tensor:
        return self.vectors[ids]

    @property
    def is_reciprocal(self) -> bool:
        return self.scorer.num_rels > self.schema.num_relations

    @property
    def uses_kernels(self) -> bool:
        return self.fused and kernels_enabled() and self.entities.dtype == torch.float32

    def scan(self) -> Scan:
        if self.scorer.has_message or self.entities.dtype != torch.float32:
            return EdgeScan(self.score_answers, self.schema)
        return VectorScan(self)

    def score_triples(self, triples: Triples) -> np.ndarray:
        """A model with reciprocal relations has two opinions of a triple, and both count."""
        if not self.is_reciprocal:
            return super().score_triples(triples)
        return self.score_answers(*triples.queries(self.schema)).reshape(2, -1).mean(0)

    def score_answers(
        self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray
    ) -> np.ndarray:
        scorer, scores = self.scorer, np.empty(len(anchor), np.float32)
        if self.uses_kernels and has_kernel(scorer) and len(scores) > _FEWEST_FOR_A_KERNEL:
            plan = Plan(
                operator=scorer.operator, comparator=scorer.comparator.kernel, **row_layouts(scorer)
            )
            examples = as_examples(anchor, directed, answer, scorer.num_rels)
            tables = self.vectors.numpy(), scorer.relation.detach().numpy()
            spread(score_examples, plan, *tables, examples, scores)
            return scores
        # Wide relations are never gathered: their queries are taken a relation at a time.
        groups = group_rows(directed) if scorer.is_wide else [np.arange(len(scores))]
        step = _FLOATS_AT_ONCE // scorer.in_feats
        with evaluating(self):
            for rows in (g[at : at + step] for g in groups for at in range(0, len(g), step)):
                scores[rows] = (
                    self._score_rows(anchor[rows], directed[rows], answer[rows]).float().cpu()
                )
        return scores

    def _score_rows(self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray) -> Tensor:
        scorer, is_flipped = self.scorer, directed >= self.scorer.num_rels
        h, t = (self.rows(ids) for ids in np.where(is_flipped, [answer, anchor], [anchor, answer]))
        rows = directed % scorer.num_rels
        if scorer.has_message or not self.uses_kernels:
            edges = torch.arange(len(rows))
            return scorer.score_relations(h, t, edges, edges, torch.from_numpy(rows))
        return scorer.score(h, scorer.relation[rows[:1] if scorer.is_wide else rows], t)
