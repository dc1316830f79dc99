"""The known answers of every query."""

from dataclasses import replace

import numpy as np

from dglwa._kernels.search import Lists, locate
from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples
from dglwa.lazy import cached_property


class Adjacency:
    """Each triple twice, as a tail query and a head query, sorted by anchor, relation and answer.

    Given `anchors`, it holds only their queries, which is far cheaper on a large graph.
    """

    def __init__(self, schema: Schema, triples: Triples, anchors: np.ndarray | None = None) -> None:
        self.schema = schema
        wanted = np.full(schema.num_entities, anchors is None)
        wanted[[] if anchors is None else anchors] = True
        tails, heads = triples[wanted[triples.head]], triples[wanted[triples.tail]]
        keys = np.concatenate(
            [
                schema.key(tails.head, tails.relation, tails.tail),
                schema.key(heads.tail, heads.relation + schema.num_relations, heads.head),
            ]
        )
        keys.sort()
        self.keys = keys[np.append(True, keys[1:] != keys[:-1])[: len(keys)]]
        self.answers = (self.keys % schema.num_entities).astype(np.int32)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each anchor's answers begin, and where the last one's end."""
        anchors = np.arange(self.schema.num_entities + 1)
        return np.searchsorted(self.keys, self.schema.key(anchors, 0, 0))

    def known(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        first = self.schema.key(anchor, directed, 0)
        order = np.argsort(first)  # searching in order keeps to the cache
        start, stop = np.empty((2, len(first)), np.int64)
        start[order] = np.searchsorted(self.keys, first[order])
        stop[order] = np.searchsorted(self.keys, first[order] + self.schema.num_entities)
        return Lists(self.answers, start, stop)

    def find(self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray) -> np.ndarray:
        """The position of each triple, or -1."""
        return locate(self.keys, self.schema.key(anchor, directed, answer))


class Neighbours(Adjacency):
    """Takes any entity that is linked to the anchor, in any way, as a known answer."""

    def __init__(self, schema: Schema, triples: Triples, anchors: np.ndarray | None = None) -> None:
        links = replace(triples, relation=np.zeros_like(triples.relation))
        super().__init__(schema, Triples.join([links, links.reversed()]), anchors)

    def known(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        return super().known(anchor, np.zeros_like(directed))
