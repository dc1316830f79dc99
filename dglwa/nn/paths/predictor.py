"""A path network on one graph, as a predictor."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import dgl
import numpy as np
import torch

from dglwa._kernels.search import Lists
from dglwa.errors import InputError, unknown
from dglwa.graph.matching import match_relations
from dglwa.graph.triples import Triples, plain
from dglwa.nn.paths.explanation import strongest_paths
from dglwa.nn.paths.network import PathNetwork, by_query
from dglwa.nn.predictor import Bonus, Predictor, evaluating
from dglwa.nn.scans import Scan, ZeroScan, finite

if TYPE_CHECKING:  # importing it loads the readers, which `dglwa.nn` does without
    from dglwa.sampling.subgraphs import SubgraphSampler

SHORTLIST = 100  # answers for each query
_FLOOR = 1e-5  # above this probability a score follows its logarithm, and below it falls to 0
_QUERIES_IN_BATCH = 16
_QUERIES_AT_ONCE = 4096


class PathPredictor(Predictor):
    """A path network with the graph that it walks on. It scores any graph on those nodes.

    An answer's score is log(1 + p / 1e-5) / log(1 + 1e5), with p the network's probability for it,
    so it runs from 0 to 1. A training fact scores 1. Only a query's best 100 answers score above 0.

    Parameters
    ----------
    network : PathNetwork
        Usually trained.
    sampler : SubgraphSampler
        On the graph that the network was trained on. For another graph, use `on_graph`.

    Examples
    --------
    >>> split = dglwa.transforms.SplitEdges()(g)
    >>> sampler = dglwa.sampling.SubgraphSampler(split, nodes=30, common=10)
    >>> predictor = dglwa.nn.PathPredictor(dglwa.nn.PathNetwork(len(g.etypes)), sampler)
    >>> result = dglwa.evaluation.LinkEvaluator(split)(predictor)
    """

    def __init__(self, network: PathNetwork, sampler: SubgraphSampler) -> None:
        self.network, self.sampler, self.schema = network, sampler, sampler.schema
        # The network's number for each directed relation, where this graph's own differ.
        self._numbers: torch.Tensor | None = None

    def on_graph(self, graph: Any) -> PathPredictor:
        """The same network on another graph, whose entities may all be new.

        Its relations are matched by name, and its weights are scaled as the first graph's were.
        Paths run over its training edges.

        Parameters
        ----------
        graph : dgl.DGLGraph
            Or anything that `read_graph` takes.

        Examples
        --------
        >>> network = dglwa.nn.PathNetwork(len(g.etypes))
        >>> predictor = dglwa.nn.PathPredictor(network, dglwa.sampling.SubgraphSampler(g))
        >>> moved = predictor.on_graph(dgl.node_subgraph(g, torch.arange(200)))
        """
        from dglwa.data.load import load_flat

        flat, old = load_flat(graph), self.sampler
        relation = match_relations(flat.schema, self.schema)
        for missing in np.flatnonzero(relation < 0)[:1]:
            raise unknown("relation", flat.schema.relations[missing], self.schema.relations)
        settings = old.nodes, old.common, old.edges, old.favour, old.hiding
        moved = PathPredictor(self.network, type(old)(flat, *settings, old.scaling.take(relation)))
        directed = torch.from_numpy(np.append(relation, relation + self.schema.num_relations))
        moved._numbers = directed if self._numbers is None else self._numbers[directed]
        return moved

    def _subgraphs(self, *queries: np.ndarray) -> dgl.DGLGraph:
        batch = self.sampler.sample(*queries)
        if self._numbers is not None:
            batch.ndata["query"] = self._numbers[batch.ndata["query"]]
            batch.edata[dgl.ETYPE] = self._numbers[batch.edata[dgl.ETYPE]]
        elif self.network.num_rels != self.schema.num_relations:
            raise InputError(
                f"The graph has {self.schema.num_relations} relations, and the network "
                f"{self.network.num_rels}."
            )
        return batch

    def shortlists(self, anchor: np.ndarray, directed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(queries, 100): each one's best new answers, padded with -1, and their scores."""
        ids = np.full((len(anchor), SHORTLIST), -1, np.int32)
        scores = np.zeros(ids.shape, np.float32)
        with evaluating(self.network):
            for first in range(0, len(anchor), _QUERIES_IN_BATCH):
                rows = slice(first, first + _QUERIES_IN_BATCH)
                batch = self._subgraphs(anchor[rows], directed[rows])
                logs = finite(self.network.log_probabilities(batch)[:, :-1], float("inf"))
                logs, places = logs.topk(min(SHORTLIST, logs.shape[1]))
                is_candidate = by_query(batch, batch.ndata["is_candidate"]).gather(1, places)
                found = by_query(batch, batch.ndata[dgl.NID]).gather(1, places)
                ids[rows, : logs.shape[1]] = found.masked_fill(~is_candidate, -1)
                scores[rows, : logs.shape[1]] = (logs.exp() / _FLOOR).log1p() / np.log1p(1 / _FLOOR)
        return ids, scores

    def with_known(
        self, anchor: np.ndarray, directed: np.ndarray, ids: np.ndarray, scores: np.ndarray
    ) -> Lists:
        """`shortlists` joined with the answers in training, as a sorted list for each query."""
        known = self.sampler.known.known(anchor, directed)
        known_for, at = known.expand()
        is_listed = ids >= 0
        owner = np.append(is_listed.nonzero()[0], known_for)
        answers = np.append(ids[is_listed], known.ids[at])
        values = np.append(scores[is_listed], np.ones(len(at), np.float32))
        order = np.argsort(owner * self.schema.num_entities + answers)
        sizes = np.bincount(owner, minlength=len(anchor))
        return Lists.packed(answers[order], sizes, values[order])

    def propose(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        anchor, directed, place = self.schema.distinct(anchor, directed)
        return self.with_known(anchor, directed, *self.shortlists(anchor, directed)).take(place)

    def sizes(self, anchor: np.ndarray, directed: np.ndarray) -> np.ndarray:
        known = self.sampler.known.known(anchor, directed)
        return np.asarray(SHORTLIST + known.stop - known.start)

    def score_answers(
        self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray
    ) -> np.ndarray:
        anchor, directed, place = self.schema.distinct(anchor, directed)
        scores = np.zeros(len(answer), np.float32)
        for first in range(0, len(anchor), _QUERIES_AT_ONCE):
            last = first + _QUERIES_AT_ONCE
            rows = np.flatnonzero((first <= place) & (place < last))
            lists = self.propose(anchor[first:last], directed[first:last])
            scores[rows] = lists.value_of(place[rows] - first, answer[rows])
        return scores

    def scan(self) -> Scan:
        return ZeroScan(self.score_answers, self.schema)

    @property
    def bonus(self) -> Bonus:
        return self

    def explain(self, head: Any, relation: Any, tail: Any, most: int = 3) -> list[dict[str, Any]]:
        """The paths that do most for a triple, strongest first.

        Each has its `triples` in order from the head to the tail, with their weights as given, and
        its `effect`: how far the triple's logit falls, on average, when one of those steps carries
        no messages. A training fact is hidden first, so that it is never its own reason. If the
        tail lies outside the head's subgraph the paths are sought from the tail, and there are
        none if that fails too.

        Parameters
        ----------
        head, relation, tail
            Labels.
        most : int
            How many paths.

        Examples
        --------
        >>> network = dglwa.nn.PathNetwork(len(g.etypes))
        >>> predictor = dglwa.nn.PathPredictor(network, dglwa.sampling.SubgraphSampler(g))
        >>> paths = predictor.explain("json", "imports", "re")
        """
        schema = self.schema
        asked = schema.relation_ids([relation])
        heads = schema.entity_ids([head], schema.inverse(asked))
        return self.paths_of(Triples.of(heads, asked, schema.entity_ids([tail], asked)), most)

    def paths_of(self, triple: Triples, most: int) -> list[dict[str, Any]]:
        """`explain`, for one triple of ids."""
        is_fact = self.sampler.train.holds(triple)
        for side, query in enumerate(zip(*triple.queries(self.schema), strict=True)):
            anchor, directed, answer = (np.array([value]) for value in query)
            asked = (anchor, directed, answer) if is_fact else (anchor, directed)
            # The sampler's own batch keeps this graph's relation numbers, for the labels.
            own, subgraph = self.sampler.sample(*asked), self._subgraphs(*asked)
            for node in np.flatnonzero(own.ndata[dgl.NID].numpy() == answer):
                return [
                    {"effect": effect, "triples": self._labelled(own, edges)[:: -1 if side else 1]}
                    for effect, edges in strongest_paths(self.network, subgraph, int(node), most)
                ]
        return []

    def _labelled(self, subgraph: dgl.DGLGraph, edges: list[int]) -> list[dict[str, Any]]:
        schema, train = self.schema, self.sampler.flat.train
        source, target = (
            subgraph.ndata[dgl.NID][end].numpy() for end in subgraph.find_edges(edges)
        )
        steps = Triples.answering(schema, source, subgraph.edata[dgl.ETYPE][edges].numpy(), target)
        near = train[np.isin(train.head, steps.head)]
        weight_of = dict(zip(near.keys(schema).tolist(), near.weight, strict=True))
        labels = {name: column.to_pylist() for name, column in steps.labelled(schema).items()}
        return [
            {name: column[i] for name, column in labels.items()} | {"weight": plain(weight_of[key])}
            for i, key in enumerate(steps.keys(schema).tolist())
        ]
