"""A small subgraph around each query's anchor, as a batched DGL graph."""

import threading
from dataclasses import replace
from typing import Any

import dgl
import numpy as np

from dglwa._kernels.paths.subgraphs import INPUTS, SPARE, Limits, Scratch, Subgraphs, cut_subgraphs
from dglwa._kernels.paths.view import NOTHING, Edges
from dglwa._kernels.search import group_rows
from dglwa.data.load import load_flat
from dglwa.errors import InputError, choose
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.restatement_rates import RestatementRates
from dglwa.graph.restatements import Restatements
from dglwa.graph.subgraph_batches import as_batch
from dglwa.graph.triples import FlatGraph
from dglwa.lazy import cached_property
from dglwa.sampling.hiding import HIDINGS, choose_hiding
from dglwa.transforms.scaling import Scaling

_DENSE = 15  # the mean degree from which PageRank alone misses too many answers
_GOLDEN = 0.6180339887  # its multiples spread evenly between 0 and 1
_FAVOUR = 32.0
# PageRank is resolved to 1 / (this times the count of nodes) for each edge, if sparse and if dense.
_PRECISION = 30, 100
_MANY_ENTITIES = 100_000  # among which a finer walk meets few nodes twice, and misses the cache


def is_dense(graph: FlatGraph) -> bool:
    return 2 * len(graph.train) >= _DENSE * graph.schema.num_entities


class SubgraphSampler:
    """Cuts a subgraph out of the training edges for each query, as one batched DGL graph.

    It takes the nodes of most personalised PageRank from the anchor, walking by weight, and then
    the relation's commonest answers. Entities and relations are numbered as in `schema`. With R
    relations, the directed relation r + R is r backwards.

    Each subgraph has its anchor first, and holds:

    - `ndata[dgl.NID]`, the entity; and `ndata["query"]`, the directed relation that is asked
    - `ndata["feat"]`: whether it is the anchor, and the logarithms of its degree, its counts as
      an answer and as an anchor of the relation, and its PageRank
    - `ndata["is_answer"]`; `ndata["is_known"]`, for the query's other answers in training; and
      `ndata["is_candidate"]`, for the nodes of the right type that are not known
    - `edata[dgl.ETYPE]`, the directed relation; `edata["weight"]`, scaled; and `edata["norm"]`,
      the product of its ends' degrees to the power of -1/4

    Parameters
    ----------
    graph : dgl.DGLGraph
        Or anything that `read_graph` takes. Without masks, all its edges are used.
    nodes : int
        How many nodes PageRank chooses.
    common : int
        How many of the commonest answers join them.
    edges : int
        The most edges in a subgraph, counting both directions. The nearest nodes' come first.
    favour : float
        Multiplies the PageRank of a node that answers the relation elsewhere, when nodes are
        chosen. By default 32 where the mean degree is 15 or more, and otherwise 1.
    hide : str
        What `sample` hides with an answer: its `edge` alone; its `restatements` too, which are its
        reverse and its copies under inverse or duplicate relations; or every edge of the `pair`.
        `auto` hides what the validation facts lack, and `hiding` then says which that is.
    scaling : Scaling
        By default the weights are scaled as `fit` scales them.
    harder : float
        Where only the `edge` is hidden: the share of facts whose restatements are hidden too, so
        that training does not spend itself on answers that those give away.
    weight : array
        One for each training edge, to walk and send messages by in place of its own.

    Examples
    --------
    >>> sampler = dglwa.sampling.SubgraphSampler(g, nodes=50, common=0)
    >>> batch = sampler.sample(anchor=[0, 7], directed=[0, 0])
    >>> assert batch.batch_size == 2 and batch.num_nodes() <= 100
    """

    def __init__(
        self,
        graph: dgl.DGLGraph | FlatGraph | Any,
        nodes: int = 300,
        common: int = 60,
        edges: int = 8000,
        favour: float | None = None,
        hide: str = "auto",
        scaling: Scaling | None = None,
        harder: float = 0.0,
        weight: np.ndarray | None = None,
    ) -> None:
        if nodes < 1 or edges < 1 or common < 0:
            raise InputError(
                f"nodes and edges must be 1 or more, and common 0 or more, not {nodes}, {edges} "
                f"and {common}."
            )
        if favour is not None and not 0 < favour < np.inf:
            raise InputError(f"favour must be a number above 0, not {favour}.")
        choose("way to hide", hide, dict.fromkeys(["auto", *HIDINGS]))
        self.flat = flat = graph if isinstance(graph, FlatGraph) else load_flat(graph)
        self.schema = schema = flat.schema
        self.nodes, self.common, self.edges, self.hide = nodes, common, edges, hide
        self.harder = harder
        self.is_dense = is_dense(flat)
        self.favour = float(favour or (_FAVOUR if self.is_dense else 1))
        self.scaling = scaling or Scaling.fit(flat.train, schema.num_relations)
        weight = self.scaling(flat.train) if weight is None else np.asarray(weight, np.float32)
        if weight.shape != (len(flat.train),) or not (np.isfinite(weight) & (weight >= 0)).all():
            raise InputError("weight must hold a number of 0 or more for each training edge.")
        self.train = replace(flat.train, weight=weight)
        # More nodes than the graph has would only make the walk needlessly precise.
        nearest = min(nodes, schema.num_entities)
        ranges = schema.answer_range(np.arange(2 * schema.num_relations))
        answers = np.column_stack([*ranges, self.train.has_loops(schema)]).astype(np.int64)
        precision = _PRECISION[self.is_dense and schema.num_entities < _MANY_ENTITIES]
        self._limits = Limits(nearest, 1 / (precision * nearest), self.favour, answers)
        self._of_thread: dict[int, Scratch] = {}

    @cached_property
    def known(self) -> Adjacency:
        return Adjacency(self.schema, self.train)

    @cached_property
    def hiding(self) -> str:
        """`hide`, with `auto` resolved."""
        if self.hide != "auto":
            return self.hide
        return choose_hiding(
            Restatements.find(self.schema, self.train), self.train, self.flat.valid
        )

    def sample(self, anchor: Any, directed: Any, answer: Any = None) -> dgl.DGLGraph:
        """The subgraphs of some queries, given as ids.

        With an `answer` to each, that fact is hidden before nodes are chosen and degrees counted,
        so the subgraph is the one that a graph without it would give.
        """
        return as_batch(self.cut(anchor, directed, answer))

    def cut(self, anchor: Any, directed: Any, answer: Any = None) -> Subgraphs:
        """`sample`, as the arrays that the network's kernels take."""
        queries, scratch = self._checked(anchor, directed, answer), self._scratch()
        nodes, edges = (len(queries) * len(x) for x in (scratch.damping, scratch.found))
        cut = Subgraphs(
            *np.empty((2, len(queries)), np.int64),
            *np.empty((2, len(queries) + 1), np.int64),
            np.empty(nodes, np.int64),
            np.empty(nodes, np.int8),
            np.empty((nodes, INPUTS), np.float32),
            *np.empty((3, edges), np.int32),
            *np.empty((2, edges), np.float32),
        )  # type: ignore[call-arg]
        cut_subgraphs(self._edges, self._commonest, self._limits, queries, scratch, cut)
        of_nodes = (x[: cut.first_node[-1]] for x in cut[4:7])
        return Subgraphs._make([*cut[:4], *of_nodes, *(x[: cut.first_edge[-1]] for x in cut[7:])])

    def _checked(self, anchor: Any, directed: Any, answer: Any) -> np.ndarray:
        """A row for each query, as the kernel takes them."""
        entities, relations = self.schema.num_entities, 2 * self.schema.num_relations
        given = {"anchor": (anchor, entities), "directed": (directed, relations)}
        if answer is not None:
            given["answer"] = answer, entities
        queries = np.tile(np.array([-1, -1, -1, NOTHING], np.int64), (np.size(anchor), 1))
        for column, (name, (ids, count)) in enumerate(given.items()):
            ids = np.asarray(ids)
            if ids.shape != (len(queries),) or not len(ids) or ids.dtype.kind not in "iu":
                raise InputError(f"{name} must list one integer for each of one or more queries.")
            if not 0 <= ids.min() <= ids.max() < count:
                raise InputError(f"{name} must hold ids from 0 to {count - 1}.")
            queries[:, column] = ids
        if answer is not None:
            ticket = (queries[:, 0] + queries[:, 2]) * _GOLDEN % 1
            least = HIDINGS["restatements"] * (ticket < self.harder)
            queries[:, 3] = np.maximum(HIDINGS[self.hiding], least)
        return queries

    @cached_property
    def rates(self) -> RestatementRates:
        return RestatementRates.find(self.schema, self.train)

    @cached_property
    def _edges(self) -> Edges:
        schema, train = self.schema, self.train
        # The queries are made twice, so that the sort need not hold them beside its keys.
        order = np.argsort(schema.key(*train.queries(schema))).astype(np.int32)
        source, directed, target = train.queries(schema)
        directed, target, weight = directed[order], target[order], np.tile(train.weight, 2)[order]
        source, kinds = source[order], np.zeros(schema.num_entities, np.int64)
        np.bitwise_or.at(kinds, source, (1 << np.arange(64))[directed & 63])
        return Edges(
            starts=np.append(0, train.degrees(schema).cumsum()),
            directed=directed,
            target=target,
            weight=weight,
            strength=np.bincount(source, weight, schema.num_entities),
            kinds=kinds,
            inverse=schema.inverse(np.arange(2 * schema.num_relations)),
            family=self.rates.family,
        )

    @cached_property
    def _commonest(self) -> np.ndarray:
        """A row for each directed relation, padded with -1."""
        relations, train = self.schema.num_relations, self.train
        width = min(self.common, self.schema.num_entities) + SPARE
        table = np.full((2 * relations, width), -1)
        for rows in group_rows(train.relation):
            for first, answers in ((0, train.tail), (relations, train.head)):
                answer, counts = np.unique(answers[rows], return_counts=True)
                best = answer[np.argsort(-counts, kind="stable")[:width]]
                table[first + train.relation[rows[0]], : len(best)] = best
        return table

    def _scratch(self) -> Scratch:
        """This thread's."""
        count, thread = self.schema.num_entities, threading.get_ident()
        if thread not in self._of_thread:
            degree = np.diff(self._edges.starts)
            self._of_thread[thread] = Scratch(
                rank=np.zeros(count, np.float32),
                residual=np.zeros(count, np.float32),
                is_seen=np.zeros(count, np.int8),
                place=np.zeros(count, np.int32),
                limit=(self._limits.tolerance * degree).astype(np.float32),
                seen=np.empty(count + 1, np.int32),
                queue=np.empty(1 << (count + 1).bit_length(), np.int32),
                priority=np.empty(count),
                found=np.empty(min(self.edges, 2 * len(self.train)) + 1, np.int64),
                damping=np.empty(min(self.nodes + self.common, count), np.float32),
            )
        return self._of_thread[thread]
