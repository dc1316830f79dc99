"""The training graph in the two sparse forms that joins need."""

import numpy as np

from dglwa._kernels.rules.links import Pairs, Runs
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples
from dglwa.lazy import cached_property


def _bounds(values: np.ndarray, count: int) -> np.ndarray:
    """Where each of range(count) starts among the values once they are sorted, and the end."""
    return np.append(0, np.cumsum(np.bincount(values, minlength=count))).astype(np.int32)


def _starts(keys: np.ndarray) -> np.ndarray:
    """Where each stretch of equal keys starts, and the end."""
    return np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]])).astype(np.int32)


class JoinIndex:
    """`triples` must be distinct."""

    def __init__(self, schema: Schema, triples: Triples) -> None:
        self.schema, self.triples = schema, triples
        self.sizes = np.bincount(triples.relation, minlength=schema.num_relations)
        self.adjacency = adjacency = Adjacency(schema, triples)
        queries = adjacency.keys // schema.num_entities
        start = _starts(queries)
        entity, relation = np.divmod(queries[start[:-1]], 2 * schema.num_relations)
        self.run_entity = entity.astype(np.int32)
        self.runs = Runs(
            _bounds(entity, schema.num_entities),
            relation.astype(np.int32),
            start,
            adjacency.answers,
        )

    @cached_property
    def runs_of_relation(self) -> list[np.ndarray]:
        directed = 2 * self.schema.num_relations
        order = np.argsort(self.runs.relation.astype(np.min_scalar_type(directed)), kind="stable")
        return np.split(order.astype(np.int32), _bounds(self.runs.relation, directed)[1:-1])

    @cached_property
    def pairs(self) -> Pairs:
        anchor, directed, answer = self.triples.queries(self.schema)
        keys = anchor.astype(np.int64) * self.schema.num_entities + answer
        order = np.argsort(keys * (2 * self.schema.num_relations) + directed)
        start = _starts(keys[order])
        first = order[start[:-1]]
        triple = (order % len(self.triples)).astype(np.int32)
        return Pairs(
            _bounds(anchor[first], self.schema.num_entities),
            answer[first],
            start,
            directed[order],
            triple,
        )

    @cached_property
    def triples_of_relation(self) -> list[np.ndarray]:
        """Each relation's triples, with those of one busier end together, as `triangles` likes."""
        head, relation, tail, _ = self.triples.columns
        degree = np.diff(self.pairs.of_entity)
        busier = np.where(degree[tail] > degree[head], tail, head)
        order = np.argsort(relation.astype(np.int64) * self.schema.num_entities + busier)
        return np.split(order.astype(np.int32), np.cumsum(self.sizes)[:-1])

    def triangle_steps(self, heads: np.ndarray) -> float:
        """About how many steps closing the triangles of these relations takes."""
        triples = self.triples[np.isin(self.triples.relation, heads)]
        links = np.diff(self.pairs.start[self.pairs.of_entity])
        per_pair = len(self.pairs.relation) / len(self.pairs.neighbour)
        return float(
            np.minimum(links[triples.head], links[triples.tail]).sum(dtype=float) * per_pair
        )

    def triangle_scratch(self) -> tuple[np.ndarray, np.ndarray]:
        most = int(np.diff(self.pairs.of_entity).max())
        return np.full(self.schema.num_entities + 1, -1, np.int32), np.empty(
            (2, most + 2), np.int32
        )
