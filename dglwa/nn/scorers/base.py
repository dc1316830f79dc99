"""The base of every scorer: `compare(query(h, r), key(t, r))` as a DGL message function."""

import math
from typing import Any, ClassVar

import dgl
import torch
from dgl.udf import EdgeBatch
from torch import Tensor, nn

from dglwa._kernels.row import MAX_WIDTH
from dglwa.errors import InputError, choose
from dglwa.graph.edge_graphs import read_relations
from dglwa.graph.edges import EdgeValues, by_edge_type
from dglwa.graph.schema import Schema
from dglwa.nn.scorers.comparators import L1, L2, Comparator, Dot
from dglwa.registry import Registry

SCORERS: Registry["Scorer"] = Registry("model")

_FLOATS_AT_ONCE = 1 << 24  # of relations, copied onto edges


class Scorer(nn.Module):
    """Scores edges from the features of their ends.

    A subclass gives `query`, and perhaps `key`, `inverse` and `comparator`. They must broadcast
    over leading axes. Training, ranking and prediction are derived from them. A formula that does
    not fit that shape overrides `message`, and then runs on negative graphs throughout.

    Parameters
    ----------
    num_rels : int
        The number of relations.
    dim : int
        The dimension. A complex scorer takes `in_feats = 2 * dim` floats, real parts first.

    Examples
    --------
    >>> scorer = dglwa.nn.DistMult(len(g.etypes), 64)
    >>> scores = scorer(g, torch.randn(g.num_nodes(), scorer.in_feats))
    """

    comparator: Comparator = Dot()
    is_complex: ClassVar[bool] = False
    inverse_keeps_key: ClassVar[bool] = False  # if so, both directions are ranked on one table
    operator: ClassVar[type | None] = None  # the fused form of `query` and `key`, if there is one
    widest_fused: ClassVar[int] = MAX_WIDTH  # floats in a relation
    defaults: ClassVar[dict[str, Any]] = {}  # training settings that suit this scorer
    penalty_scale: ClassVar[float] = 1.0  # multiplies N3's default strength, except under softmax
    schema: Schema | None = None  # of the graph that a `LinkModel` has bound it to

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        SCORERS.add(cls)
        # A new formula inherits no shortcut for the old one.
        if {"query", "key", "message", "score"} & vars(cls).keys():
            cls.operator = vars(cls).get("operator")
            cls.inverse_keeps_key = vars(cls).get("inverse_keeps_key", False)
            cls.inverse = vars(cls).get("inverse", Scorer.inverse)  # type: ignore[method-assign]

    def __init__(self, num_rels: int, dim: int) -> None:
        super().__init__()
        self.num_rels, self.dim = num_rels, dim
        self.in_feats = 2 * dim if self.is_complex else dim
        self.relation = nn.Parameter(torch.empty(num_rels, self.relation_feats()))
        self.reset_parameters()

    def relation_feats(self) -> int:
        """The floats that describe one relation."""
        return self.in_feats

    def query(self, h: Tensor, r: Tensor) -> Tensor:
        raise NotImplementedError

    def key(self, t: Tensor, r: Tensor) -> Tensor:
        return t

    def inverse(self, r: Tensor) -> Tensor:
        """The r' with f(t, r', h) = f(h, r, t). Optional: it makes ranking heads faster."""
        raise NotImplementedError

    @property
    def is_wide(self) -> bool:
        """Whether a relation is so large that it should not be copied for each triple."""
        return self.relation.shape[1] > 4 * self.in_feats

    @property
    def has_key(self) -> bool:
        return type(self).key is not Scorer.key

    @property
    def has_message(self) -> bool:
        """Whether the message function does more than compare a query with a key."""
        return type(self).message is not Scorer.message or type(self).score is not Scorer.score

    @property
    def has_inverse(self) -> bool:
        return type(self).inverse is not Scorer.inverse

    def reset_entities(self, table: Tensor) -> None:
        """Fill a table of entity vectors with values that suit this scorer."""
        nn.init.uniform_(table, -6 / math.sqrt(self.dim), 6 / math.sqrt(self.dim))

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.reset_entities(self.relation)
        self.relation.copy_(nn.functional.normalize(self.relation, dim=-1))

    def start_small(self, scale: float) -> None:
        """Reset the relations to go with entities that are normal values of this size."""
        nn.init.normal_(self.relation, std=scale)

    def message(self, edges: EdgeBatch) -> dict[str, Tensor]:
        """The message function. It reads `h` on both ends and `r` on the edge."""
        r = edges.data["r"]
        return {
            "score": self.comparator(self.query(edges.src["h"], r), self.key(edges.dst["h"], r))
        }

    def score(self, h: Tensor, r: Tensor, t: Tensor) -> Tensor:
        """The message function on gathered rows, on any device."""
        return self.message(EdgeBatch(None, None, None, {"h": h}, {"r": r}, {"h": t}))["score"]

    def score_edges(self, h: Tensor, t: Tensor, u: Tensor, v: Tensor, r: Tensor) -> Tensor:
        """`apply_edges` on the edges from rows `u` of `h` to rows `v` of `t`, which carry `r`."""
        if h.device != u.device:  # a DGL built without CUDA keeps the structure on the CPU
            return self.score(h[u], r, t[v])
        if not len(u):
            return r.sum(-1)
        if h is t:  # one node type is far quicker to build
            graph = dgl.graph((u, v), num_nodes=len(h))
        else:
            graph = dgl.create_block((u, v), len(h), len(t))
        graph.srcdata["h"], graph.dstdata["h"], graph.edata["r"] = h, t, r
        graph.apply_edges(self.message)
        return graph.edata["score"]

    def score_relations(self, h: Tensor, t: Tensor, u: Tensor, v: Tensor, rows: Tensor) -> Tensor:
        """`score_edges`, given each edge's row of `relation`, and a bounded number at a time."""
        step = max(1, _FLOATS_AT_ONCE // self.relation.shape[1])
        parts = zip(u.split(step), v.split(step), rows.to(h.device).split(step), strict=True)
        scores = []
        for heads, tails, own in parts:
            scores.append(self.score_edges(h, t, heads, tails, self.relation.index_select(0, own)))
        return torch.cat(scores)

    def forward(self, g: dgl.DGLGraph, feat: Any, etypes: Tensor | None = None) -> EdgeValues:
        """Score every edge of a graph or block.

        Parameters
        ----------
        feat
            Node features: a tensor, a dict by node type, or a (source, destination) pair of those.
        etypes
            The relation of each edge of a graph with one edge type. By default that is
            `edata[dgl.ETYPE]` or `edata["etype"]`, and otherwise the edge type's place in the
            graph. A trained scorer finds its relations by name.

        Returns
        -------
        A tensor or, like `edata`, a dict by canonical edge type if there are several.
        """
        types = g.canonical_etypes
        ends = [g.edges(etype=edge_type) for edge_type in types]
        rows = read_relations(g, self.schema) if etypes is None else etypes.long()
        if len(rows) and not 0 <= rows.min() <= rows.max() < self.num_rels:
            raise InputError(
                f"The scorer has {self.num_rels} relations, and the edges have numbers from "
                f"{rows.min()} to {rows.max()}."
            )
        if g.is_block and isinstance(feat, Tensor):
            feat = feat, feat  # a block's destinations are its first sources
        # A user function runs on one edge type at a time, so all are flattened into one.
        sources, destinations = dgl.utils.expand_as_pair(feat, g)
        h, u = _stack(sources, [t[0] for t in types], [u for u, _ in ends])
        t, v = _stack(destinations, [t[2] for t in types], [v for _, v in ends])
        return by_edge_type(g, self.score_relations(h, t, u, v, rows))


def _stack(feat: Any, node_types: list[str], ids: list[Tensor]) -> tuple[Tensor, Tensor]:
    """All features in one table, and all ids as its rows."""
    if isinstance(feat, Tensor):
        return feat, torch.cat(ids).long()
    first, count = {}, 0
    for node_type, block in feat.items():
        first[node_type], count = count, count + len(block)
    rows = [part + first[t] if len(part) else part for t, part in zip(node_types, ids, strict=True)]
    return torch.cat(list(feat.values())), torch.cat(rows).long()


def distance(p: int) -> Comparator:
    return choose("norm p", str(p), {"1": L1(), "2": L2()})
