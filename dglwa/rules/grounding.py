"""Grounds a rule by graph operations: it follows edges out, and looks for the edge that closes."""

from collections.abc import Iterator
from typing import NamedTuple

import dgl
import numpy as np
import torch
from torch import Tensor

from dglwa._kernels.rules.links import PAIR
from dglwa._kernels.search import group_rows
from dglwa.errors import InputError
from dglwa.graph.convert import edges_of
from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples
from dglwa.rules.rules import Rule

_STEPS_AT_ONCE = 1 << 22


class Groundings(NamedTuple):
    """One row for each way to bind a rule's variables so that its body and head are all edges."""

    head: Tensor  # (groundings,) edge ids
    body: Tensor  # (groundings, body atoms) edge ids


def ground(graph: dgl.DGLGraph, rule: Rule) -> Groundings:
    """The training edges that satisfy a rule's body and its head together.

    Parameters
    ----------
    graph : dgl.DGLGraph
        Any graph that has the rule's relations. Without masks, all its edges are used.
    rule : Rule
        One of `mine_rules`.

    Returns
    -------
    Groundings
        `head` has the id of each grounding's head edge, and `body` a column of edge ids for each
        atom of `rule.body`. Each id is within the edge type of its atom's relation.

    Examples
    --------
    >>> rule = dglwa.mine_rules(g)[0]
    >>> found = dglwa.rules.ground(g, rule)
    >>> inferred = g.find_edges(found.head, etype=rule.head.relation)
    """
    if not isinstance(rule, Rule):
        raise InputError("ground takes one Rule, such as mine_rules(graph)[0].")
    listed = edges_of(graph)
    facts, edges, place = listed.training_facts()
    first_of_type = np.cumsum([0] + [graph.num_edges(t) for t in graph.canonical_etypes])
    edge = edges[np.unique(place, return_index=True)[1]]
    edge_id = torch.from_numpy(
        edge - first_of_type[np.searchsorted(first_of_type, edge, "right") - 1]
    )
    parts = Grounder(listed.schema, facts).groundings(*rule.encode(listed.schema))
    found = torch.cat([torch.zeros(0, 3, dtype=torch.long), *(torch.stack(p, 1) for p in parts)])
    return Groundings(edge_id[found[:, 0]], edge_id[found[:, 1 : 1 + len(rule.body)]])


class Grounder:
    """Holds a DGL graph for each directed relation, with each edge's triple in `edata`."""

    def __init__(self, schema: Schema, triples: Triples) -> None:
        self.schema, self.triples = schema, triples
        self.rows = {int(triples.relation[rows[0]]): rows for rows in group_rows(triples.relation)}
        self._graphs: dict[int, dgl.DGLGraph] = {}

    def graph_of(self, directed: int) -> dgl.DGLGraph:
        if directed not in self._graphs:
            if directed >= self.schema.num_relations:
                graph = dgl.reverse(self.graph_of(self.schema.inverse(directed)), copy_edata=True)
            else:
                rows = self.rows.get(directed, np.zeros(0, int))
                ends = (
                    torch.from_numpy(x[rows]).long() for x in (self.triples.head, self.triples.tail)
                )
                graph = dgl.graph(tuple(ends), num_nodes=self.schema.num_entities)
                graph.edata["triple"] = torch.from_numpy(rows)
            self._graphs[directed] = graph
        return self._graphs[directed]

    def groundings(self, head: int, shape: int, p: int, q: int) -> Iterator[tuple[Tensor, ...]]:
        """Some at a time: the triples of the head, the first atom and the second, row by row."""
        heads = self.graph_of(head)
        (x, y), inferred = heads.edges(), heads.edata["triple"]
        if shape == PAIR:
            holds, first = self._between(p, x, y)
            also_holds, second = self._between(q, x[holds], y[holds])
            yield inferred[holds][also_holds], first[also_holds], second
            return
        # Each path is walked from its quieter end, so that a hub costs no more than its partner.
        back_q, back_p = self.schema.inverse(q), self.schema.inverse(p)
        from_x = self.graph_of(p).out_degrees(x) <= self.graph_of(back_q).out_degrees(y)
        yield from self._paths(inferred[from_x], x[from_x], y[from_x], p, q)
        for found, second, first in self._paths(
            inferred[~from_x], y[~from_x], x[~from_x], back_q, back_p
        ):
            yield found, first, second

    def count_bodies(self, shape: int, p: int, q: int) -> int:
        """How many numbers `bodies` takes: one for each path, or for each edge of p in a pair."""
        if shape == PAIR:
            return int(self.graph_of(p).num_edges())
        return int(self.graph_of(q).out_degrees(self.graph_of(p).edges()[1]).sum())

    def bodies(self, shape: int, p: int, q: int, numbers: Tensor) -> tuple[Tensor, ...]:
        """The x, y and two triples of the bodies with these numbers, whatever their heads."""
        firsts, seconds = self.graph_of(p), self.graph_of(q)
        (x, z), first = firsts.edges(), firsts.edata["triple"]
        if shape == PAIR:
            holds, second = self._between(q, x[numbers], z[numbers])
            return x[numbers[holds]], z[numbers[holds]], first[numbers[holds]], second
        # Paths are numbered by their first edge and then their second, so none need be listed.
        ends = seconds.out_degrees(z).cumsum(0)
        edge = torch.searchsorted(ends, numbers, right=True)
        middles, middle = z[edge].unique(return_inverse=True)
        _, y, second = seconds.out_edges(middles, "all")
        at = seconds.out_degrees(middles).cumsum(0)[middle] - (ends[edge] - numbers)
        return x[edge], y[at], first[edge], seconds.edata["triple"][second[at]]

    def _paths(
        self, inferred: Tensor, start: Tensor, end: Tensor, p: int, q: int
    ) -> Iterator[tuple[Tensor, ...]]:
        steps = self.graph_of(p)
        degrees = steps.out_degrees(start)
        for rows in group_rows((degrees.cumsum(0) // _STEPS_AT_ONCE).numpy()):
            owner = torch.from_numpy(rows).repeat_interleave(degrees[rows])
            _, middle, edge = steps.out_edges(start[rows], "all")
            closes, second = self._between(q, middle, end[owner])
            yield inferred[owner[closes]], steps.edata["triple"][edge[closes]], second

    def _between(self, directed: int, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """Which pairs this relation holds, and the triples of those."""
        graph = self.graph_of(directed)
        if not len(u):
            return u.bool(), u
        holds = graph.has_edges_between(u, v).bool()
        edges = graph.edge_ids(u[holds], v[holds]) if holds.any() else u[:0]
        return holds, graph.edata["triple"][edges]
