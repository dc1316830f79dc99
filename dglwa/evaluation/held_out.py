"""What every evaluator starts from: a split graph, and a way to call any predictor on it."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dgl
import numpy as np

from dglwa.data.load import load_flat, unwrapped
from dglwa.data.options import DataOptions
from dglwa.errors import InputError, choose
from dglwa.graph.edge_graphs import ASKS_HEAD, GraphForm
from dglwa.graph.edges import edge_feature
from dglwa.graph.matching import match_relations
from dglwa.graph.triples import FlatGraph, Triples
from dglwa.nn.link_model import LinkModel
from dglwa.nn.predictor import Predictor, evaluating
from dglwa.progress import log
from dglwa.transforms.rule_weights import RuleWeights
from dglwa.transforms.scaling import Scaling

EDGES_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class HeldOut:
    """A split graph, with the scaling of its weights and the relations that are judged."""

    flat: FlatGraph
    scaling: Scaling
    relations: Sequence[str] = ()  # by default all
    graph: dgl.DGLGraph | None = None  # whose form the negative graphs take

    @classmethod
    def of(cls, graph: Any) -> "HeldOut":
        """From a DGL graph with masks. Its weights are scaled as `fit` scales them."""
        if isinstance(graph, HeldOut):
            return graph
        if not isinstance(graph := unwrapped(graph), dgl.DGLGraph):
            raise InputError(f"An evaluator takes a DGL graph, not a {type(graph).__name__}.")
        weight = "given_weight" if RuleWeights.applied_to(graph) else None
        flat = load_flat(graph, DataOptions(weight_column=weight))
        if edge_feature(graph, "weight") is None:
            log.info('The graph has no edata["weight"], so every weight is taken as 1.')
        if not flat.is_split:
            raise InputError(
                "The graph has no train_mask, val_mask or test_mask. Split it first, with "
                "dglwa.transforms.SplitEdges()."
            )
        return cls(flat, Scaling.fit(flat.train, flat.schema.num_relations), graph=graph)

    def triples(self, split: str) -> Triples:
        """Those of a split that are judged. There may be none."""
        triples = choose("split", "valid" if split == "val" else split, self.flat.splits)
        if self.relations:
            return triples[
                np.isin(triples.relation, self.flat.schema.relation_ids(list(self.relations)))
            ]
        return triples

    def required(self, split: str) -> Triples:
        if not len(triples := self.triples(split)):
            raise InputError(f"There are no {split} triples.")
        return triples

    def scaled(self, triples: Triples) -> np.ndarray:
        return self.scaling(triples).astype(float)

    def meet(
        self, predictor: Any, edges_at_once: int = EDGES_AT_ONCE
    ) -> tuple["HeldOut", Predictor]:
        """This graph and any callable from a negative graph to scores, in the same ids.

        One of our own predictors is asked directly, so that it can use its faster scan.
        """
        if not callable(predictor):
            raise InputError(
                "A predictor is a callable from a DGL graph to its edges' scores, such as a run's "
                f"`model` or `predictor`, and a {type(predictor).__name__} is not."
            )
        if self.graph is None:  # a run's own, which its predictors were made for
            return self, predictor
        if not self._can_ask_directly(predictor):
            form = GraphForm(self.flat.schema, self.graph)
            return self, _OnNegativeGraphs(predictor, form, edges_at_once)
        schema, own = self.flat.schema, predictor.schema
        relation = match_relations(schema, own).astype(np.int32)
        flat = self.flat.with_relations(replace(schema, edge_types=own.edge_types), relation)
        _warn_if_trained_on(predictor, flat)
        if own.edge_types == schema.edge_types:
            return self, predictor
        return HeldOut(flat, self.scaling.take(np.argsort(relation)), self.relations), predictor

    def _can_ask_directly(self, predictor: Any) -> bool:
        """Whether it is one of ours, with our formula, on the very same nodes and relations."""
        if not isinstance(predictor, Predictor):
            return False
        if isinstance(predictor, LinkModel) and type(predictor).forward is not LinkModel.forward:
            return False
        schema, own = self.flat.schema, predictor.schema
        has_same_nodes = own.offsets == schema.offsets and own.entities.equals(schema.entities)
        return has_same_nodes and sorted(own.edge_types) == sorted(schema.edge_types)


def _warn_if_trained_on(predictor: Predictor, flat: FlatGraph) -> None:
    if predictor.trained_on is not None:
        held_out = Triples.join([flat.valid, flat.test]).keys(flat.schema)
        seen = held_out[np.isin(held_out, predictor.trained_on.keys(flat.schema))]
        if count := (~np.isin(seen, flat.train.keys(flat.schema))).sum():
            log.warning(
                "The run trained on %s of this graph's held-out edges, which flatters its figures. "
                "Its own split is in run.graph.",
                f"{count:,}",
            )


class _OnNegativeGraphs(Predictor):
    def __init__(
        self, score: Callable[[dgl.DGLGraph], Any], form: GraphForm, edges_at_once: int
    ) -> None:
        try:
            inspect.signature(getattr(score, "forward", score)).bind(None)
        except TypeError as error:
            raise InputError(
                f"A predictor is called with a graph alone, and this one cannot be: {error}. Wrap "
                "it, as in lambda graph: module(graph, h)."
            ) from None
        self.score, self.form, self.schema = score, form, form.schema
        self.fillers = _one_edge_of_each_type(form)
        self.step = max(1, edges_at_once - len(self.fillers))

    def score_answers(
        self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray
    ) -> np.ndarray:
        scores = []
        with evaluating(self.score):
            for rows in (slice(at, at + self.step) for at in range(0, len(anchor), self.step)):
                scores.append(self._score_graph(anchor[rows], directed[rows], answer[rows]))
        return np.concatenate(scores) if scores else np.zeros(0, np.float32)

    def _score_graph(
        self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray
    ) -> np.ndarray:
        edges = Triples.answering(self.schema, anchor, directed, answer)
        sizes = np.bincount(edges.relation, minlength=self.schema.num_relations)
        fillers = self.fillers[sizes[self.fillers.relation] == 0]
        asks_head = np.append(directed >= self.schema.num_relations, np.zeros(len(fillers), bool))
        graph, order = self.form.build(Triples.join([edges, fillers]), **{ASKS_HEAD: asks_head})
        return self.form.collect(graph, self.score(graph), order)[: len(edges)]


def _one_edge_of_each_type(form: GraphForm) -> Triples:
    """DGL's built-in functions give wrong results on a heterograph that has an empty edge type."""
    schema = form.schema
    relation = np.arange(schema.num_relations)
    if form.like is None or len(form.like.canonical_etypes) == 1:
        relation = relation[:0]
    (head, head_stop), (tail, tail_stop) = map(
        schema.answer_range, (schema.inverse(relation), relation)
    )
    return Triples.of(head, relation, tail)[(head < head_stop) & (tail < tail_stop)]
