"""Link prediction, plain and weight-aware, for any predictor."""

from dataclasses import dataclass
from typing import Any

import dgl
import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from dglwa.errors import InputError, choose
from dglwa.evaluation.held_out import EDGES_AT_ONCE, HeldOut
from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.evaluation.options import EvaluationOptions
from dglwa.evaluation.ranking import TIES
from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples


@dataclass(frozen=True, repr=False)
class LinkResult:
    """What a `LinkEvaluator` returns. Triples are in the order of their edges, repeats merged."""

    metrics: dict[str, Any]  # as `metrics.json` has them for one split
    ranks: Tensor  # (triples, 2): the filtered rank of each triple's head, then of its tail
    raw_ranks: Tensor  # likewise, unfiltered
    ties: str
    _schema: Schema
    _triples: Triples

    def __repr__(self) -> str:
        both = self.metrics["both"]
        return f"LinkResult(mrr={both['mrr']:.4f}, wa_mrr={both['wa_mrr']:.4f}, ties={self.ties!r})"

    def table(self) -> pa.Table:
        """Each triple by its labels, with its weight and its filtered ranks."""
        head, tail = self.ranks.numpy().T
        columns = {"weight": self._triples.weight, "head_rank": head, "tail_rank": tail}
        return pa.table(self._triples.labelled(self._schema) | columns)


class LinkEvaluator:
    """Ranks the head and the tail of each held-out edge among all nodes of their type.

    Call it on a predictor: any callable from a negative graph to its edges' scores, as a tensor or
    a dict by edge type. A negative graph has the node ids, node features and edge types of `graph`,
    and `edata["asks_head"]` says which end of an edge is the candidate. A module is put in eval
    mode meanwhile. dglwa's own models offer a faster scan, which gives the same ranks.

    The result has `metrics`, such as `metrics["both"]["wa_mrr"]`; `ranks`, with a row for each
    triple and a column for its head and its tail; `raw_ranks`; and `table()`.

    Parameters
    ----------
    graph : dgl.DGLGraph
        With `train_mask`, `val_mask` and `test_mask`. All three filter the ranks.
    split : str
        `test`, `valid` or `train`.
    ties : str
        A tie takes the `mean` of its best and worst rank; or the best if `optimistic`, or the worst
        if `pessimistic`.
    edges_at_once : int
        The most edges in one negative graph, which bounds the memory. An edge type that has none
        gets one, whose score is not used, as DGL's built-in functions fail on an empty type.
    options
        The `evaluation` settings `candidates`, and `activation`, `base` and `slope` for g(w).

    Examples
    --------
    >>> h = torch.randn(g.num_nodes(), 8)
    >>> def dot(negative):
    ...     ends = {t: negative.edges(etype=t) for t in negative.canonical_etypes}
    ...     return {t: (h[u] * h[v]).sum(1) for t, (u, v) in ends.items()}
    >>> result = dglwa.evaluation.LinkEvaluator(dglwa.transforms.SplitEdges()(g))(dot)
    >>> assert result.metrics["both"]["wa_mrr"] < 0.05  # a random model
    """

    def __init__(
        self,
        graph: dgl.DGLGraph | HeldOut,
        split: str = "test",
        ties: str = "mean",
        edges_at_once: int = EDGES_AT_ONCE,
        **options: Any,
    ) -> None:
        choose("tie rule", ties, TIES)
        if edges_at_once < 1:
            raise InputError(f"edges_at_once must be 1 or more, not {edges_at_once}.")
        if hasattr(options.get("candidates"), "tolist"):
            options["candidates"] = options["candidates"].tolist()
        self.held_out = HeldOut.of(graph)
        self.options = EvaluationOptions.parse(options)
        self.split, self.ties, self.edges_at_once = split, ties, edges_at_once
        self._task = link_task(self.held_out, self.held_out.required(split), self.options)

    def __call__(self, predictor: Any) -> LinkResult:
        held_out, predictor = self.held_out.meet(predictor, self.edges_at_once)
        task = self._task
        if held_out is not self.held_out:
            task = link_task(held_out, held_out.triples(self.split), self.options)
        ranks = task.ranks(predictor, self.ties)
        filtered, raw = (torch.from_numpy(x.reshape(2, -1)[::-1].T.copy()) for x in ranks)
        return LinkResult(
            task.report(ranks), filtered, raw, self.ties, held_out.flat.schema, task.triples
        )


def link_task(held_out: HeldOut, triples: Triples, options: EvaluationOptions) -> LinkPrediction:
    flat, scaled = held_out.flat, held_out.scaled(triples)
    candidates = (
        np.unique(flat.schema.entity_ids(options.candidates)) if options.candidates else None
    )
    return LinkPrediction(flat, triples, scaled, options.g(scaled), candidates)
