"""Negative samplers: how many false triples each true one gets, and of what kind."""

from collections.abc import Mapping
from typing import Any, Literal

import dgl
import numpy as np
import torch
from torch import Tensor

from dglwa._kernels.search import Lists
from dglwa._kernels.train.sampling import fill_negatives
from dglwa.errors import InputError
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.convert import edges_of
from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples


class NegativeSampler:
    """Corrupts the head or the tail of an edge, with nodes of that end's type.

    A negative is never the edge itself. A subclass chooses the end by giving `head_shares`. A
    sampler fits `EdgeLoader`, and is called as `dgl.dataloading` calls its own.

    Parameters
    ----------
    k : int
        The negatives for each edge. They all corrupt the same end.
    filtered : bool
        Never use a training triple as a negative.
    nearby : int
        In `EdgeLoader`, this many more: the end that stays, then nodes one or two steps from it.

    Examples
    --------
    >>> class TailsOnly(dglwa.sampling.NegativeSampler):
    ...     def head_shares(self, schema, triples):
    ...         return np.zeros(schema.num_relations, np.float32)
    >>> by_edge_type = TailsOnly(k=2)(g, {"imports": torch.arange(4)})
    """

    def __init__(self, k: int = 1, filtered: bool = False, nearby: int = 0) -> None:
        if k < 1 or nearby < 0:
            raise InputError(f"A sampler needs k >= 1 and nearby >= 0, not {k} and {nearby}.")
        self.k, self.filtered, self.nearby = k, filtered, nearby
        self._prepared: tuple[Any, Corrupter, Triples] | None = None

    def head_shares(self, schema: Schema, triples: Triples) -> np.ndarray:
        """For each relation, how often the head is the end that is corrupted."""
        raise NotImplementedError

    def __call__(self, graph: dgl.DGLGraph, eids: Any) -> Any:
        """Sources and destinations, `k` for each edge in turn; by edge type if `eids` is a dict."""
        if self._prepared is None or self._prepared[0] is not graph._graph:  # its structure
            edges = edges_of(graph)
            corrupter = Corrupter(edges.schema, edges.training_facts()[0], self, edges.triples)
            self._prepared = graph._graph, corrupter, edges.triples
        if not isinstance(eids, Mapping):
            return self._corrupt(graph, graph.to_canonical_etype(None), eids)
        by_type = {graph.to_canonical_etype(name): ids for name, ids in eids.items()}
        return {t: self._corrupt(graph, t, ids) for t, ids in by_type.items()}

    def _corrupt(self, graph: dgl.DGLGraph, edge_type: Any, eids: Any) -> tuple[Tensor, ...]:
        assert self._prepared is not None
        _, corrupter, all_edges = self._prepared
        schema, types = corrupter.schema, graph.canonical_etypes
        first_edge = sum(map(graph.num_edges, types[: graph.get_etype_id(edge_type)]))
        edges = all_edges[first_edge + torch.as_tensor(eids).cpu().numpy()]
        # Torch's generator decides, as it is the one that a data loader seeds in its workers.
        asks_head = torch.rand(len(edges)).numpy() < corrupter.head_shares[edges.relation]
        anchor, answer = np.where(asks_head, [edges.tail, edges.head], [edges.head, edges.tail])
        directed = (edges.relation + asks_head * schema.num_relations).astype(np.int32)
        seed = np.uint64(torch.randint(2**62, ()).item())
        false, _ = corrupter.draw(anchor, directed, answer, self.k, seed)
        triples = Triples.answering(
            schema, anchor.repeat(self.k), directed.repeat(self.k), false.ravel()
        )
        first_node = np.cumsum([0, *map(graph.num_nodes, graph.ntypes)])
        return tuple(
            torch.from_numpy(ids - first_node[graph.get_ntype_id(node_type)]).to(
                graph.device, graph.idtype
            )
            for ids, node_type in ((triples.head, edge_type[0]), (triples.tail, edge_type[2]))
        )


class Uniform(NegativeSampler):
    """Corrupts the head or the tail, with equal odds (Bordes et al. 2013).

    Parameters
    ----------
    k, filtered, nearby
        See `NegativeSampler`.

    Examples
    --------
    >>> sampler = dgl.dataloading.as_edge_prediction_sampler(
    ...     dgl.dataloading.NeighborSampler([5]), negative_sampler=dglwa.sampling.Uniform(k=4)
    ... )
    """

    def head_shares(self, schema: Schema, triples: Triples) -> np.ndarray:
        return np.full(schema.num_relations, 0.5, np.float32)


class Bernoulli(NegativeSampler):
    """Corrupts more often the end that is less likely to give a true triple (Wang et al. 2014).

    The head is corrupted with probability tph / (tph + hpt), where tph is the relation's mean
    number of tails for a head, and hpt that of heads for a tail.

    Parameters
    ----------
    k, filtered, nearby
        See `NegativeSampler`.

    Examples
    --------
    >>> loader = dglwa.sampling.EdgeLoader(g, dglwa.sampling.Bernoulli(k=8))
    """

    def head_shares(self, schema: Schema, triples: Triples) -> np.ndarray:
        count = schema.num_relations
        heads, tails = (
            np.bincount(
                np.unique(ends.astype(np.int64) * count + triples.relation) % count, minlength=count
            )
            for ends in (triples.head, triples.tail)
        )
        return (tails / np.maximum(heads + tails, 1)).astype(np.float32)


class Shared(Uniform):
    """For `fit`: a batch shares `k` negatives, and each triple is asked from both sides.

    A share of them, `popular`, is drawn in proportion to degree.
    """

    def __init__(
        self, k: int | Literal["all"], filtered: bool, nearby: int, popular: float
    ) -> None:
        super().__init__(2**31 if k == "all" else k, filtered, nearby)
        self.popular = popular


class Corrupter:
    """A sampler, set up for one graph's training triples."""

    def __init__(
        self, schema: Schema, train: Triples, sampler: NegativeSampler, asked: Triples | None = None
    ) -> None:
        self.schema, self.filtered = schema, sampler.filtered
        self.head_shares = np.asarray(sampler.head_shares(schema, train), np.float32)
        self.adjacency = Adjacency(schema, train) if sampler.filtered or sampler.nearby else None
        self.low, self.high = schema.answer_range(np.arange(2 * schema.num_relations))
        self._check_negatives_exist(train if asked is None else asked)

    def _check_negatives_exist(self, triples: Triples) -> None:
        sizes = self.high - self.low
        most = int(np.diff(self.adjacency.starts).max()) if self.adjacency and self.filtered else 1
        if sizes.min() > most:
            return
        anchor, directed, answer = triples.queries(self.schema)
        known = self.ruled_out(anchor, directed, answer)
        is_full = (known.stop - known.start >= sizes[directed]).reshape(2, -1).all(0)
        for i in np.flatnonzero(is_full)[:1]:
            head, tail = self.schema.entity_labels([triples.head[i], triples.tail[i]]).to_pylist()
            raise InputError(
                f"({head}, {self.schema.relations[triples.relation[i]]}, {tail}) has no negative: "
                "every other head or tail makes a training triple too. Set filtered = false, or "
                "leave this relation out."
            )

    def ruled_out(self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray) -> Lists:
        """The entities that must not serve as each query's negatives."""
        if self.adjacency and self.filtered:
            return self.adjacency.known(anchor, directed)
        bounds = np.arange(len(answer) + 1)
        return Lists(answer, bounds[:-1], bounds[1:])

    def draw(
        self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray, k: int, seed: Any
    ) -> tuple[np.ndarray, Lists]:
        """`k` false answers to each query, and what was ruled out.

        A query that every entity answers is turned round, in place, to ask for its other end.
        """
        false = np.empty((len(anchor), k), np.int32)
        known = self.ruled_out(anchor, directed, answer)
        while k and not fill_negatives(false, directed, self.low, self.high, known, seed):
            is_full = known.stop - known.start >= (self.high - self.low)[directed]
            anchor[is_full], answer[is_full] = answer[is_full], anchor[is_full]
            directed[is_full] = self.schema.inverse(directed[is_full])
            known = self.ruled_out(anchor, directed, answer)
        return false, known
