"""A path network on one graph, as a predictor."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import dgl
import numpy as np
import torch

from dglwa._kernels.paths.subgraphs import CANDIDATE, Subgraphs
from dglwa._kernels.predict.shortlists import best_first
from dglwa._kernels.search import Lists
from dglwa._kernels.switch import kernels_enabled, use_kernels
from dglwa._kernels.threads import one_torch_thread, share_out
from dglwa.errors import InputError, unknown
from dglwa.graph.matching import match_relations
from dglwa.graph.subgraph_batches import as_batch
from dglwa.graph.triples import Triples, plain
from dglwa.nn.list_predictor import ListPredictor, shortlist_sizes
from dglwa.nn.paths.explanation import strongest_paths
from dglwa.nn.paths.fused import fused_logits
from dglwa.nn.paths.network import PathNetwork
from dglwa.nn.predictor import evaluating
from dglwa.nn.scans import finite

if TYPE_CHECKING:  # importing it loads the readers, which `dglwa.nn` does without
    from dglwa.sampling.subgraphs import SubgraphSampler

_QUERIES_IN_BATCH = 64


class PathPredictor(ListPredictor):
    """A path network with the graph that it walks on. It scores any graph on those nodes.

    An answer's score is the network's probability that it is the one asked for. A training fact
    scores 1. Only a query's best 150 answers score above 0, or more if it has many known ones.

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
        self.known, self.fused = sampler.known, True
        # The network's number for each directed relation, where this graph's own differ.
        self._numbers: np.ndarray | None = None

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
        directed = np.append(relation, relation + self.schema.num_relations).astype(np.int64)
        moved.fused = self.fused
        moved._numbers = directed if self._numbers is None else self._numbers[directed]
        return moved

    def _subgraphs(self, *queries: np.ndarray) -> Subgraphs:
        """Under the network's own numbers for the relations."""
        cut = self.sampler.cut(*queries)
        if (numbers := self._numbers) is not None:
            directed = numbers[cut.directed].astype(np.int32)
            return cut._replace(query=numbers[cut.query], directed=directed)
        if self.network.num_rels != self.schema.num_relations:
            raise InputError(
                f"The graph has {self.schema.num_relations} relations, and the network "
                f"{self.network.num_rels}."
            )
        return cut

    def in_batches[T](self, work: Callable[..., T], *queries: np.ndarray) -> list[T]:
        """`work`'s results on some queries at a time, from all the threads."""
        is_fused = self.fused and kernels_enabled()

        def answer(first: int, _: Any = None) -> T:
            with use_kernels(is_fused), torch.no_grad():  # each thread has its own of both
                return work(*(column[first : first + _QUERIES_IN_BATCH] for column in queries))

        firsts = range(0, len(queries[0]), _QUERIES_IN_BATCH)
        with evaluating(self.network), one_torch_thread():
            return list(share_out(answer, firsts))

    def chances(self, *queries: np.ndarray) -> tuple[Subgraphs, np.ndarray, np.ndarray]:
        """The queries' subgraphs; each node's chance of being the answer; and that of elsewhere."""
        cut, network = self._subgraphs(*queries), self.network
        if network.can_fuse:
            logits = [*map(torch.from_numpy, fused_logits(network, cut))]
        else:
            logits = [x.cpu() for x in network(as_batch(cut))]
        nodes, elsewhere = (finite(x, float("inf")).numpy() for x in logits)
        nodes = np.where(cut.role == CANDIDATE, nodes, np.float32(-np.inf))
        firsts, sizes = cut.first_node[:-1], np.diff(cut.first_node)
        top = np.maximum(np.maximum.reduceat(nodes, firsts), elsewhere)
        nodes, elsewhere = np.exp(nodes - top.repeat(sizes)), np.exp(elsewhere - top)
        whole = np.add.reduceat(nodes, firsts) + elsewhere
        return cut, nodes / whole.repeat(sizes), elsewhere / whole

    def shortlists(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        return Lists.join(self.in_batches(self._answer, anchor, directed))

    def _answer(self, anchor: np.ndarray, directed: np.ndarray) -> Lists:
        (cut, chances, _), sampler = self.chances(anchor, directed), self.sampler
        found = Lists.packed(cut.nodes, np.diff(cut.first_node), chances)
        if sampler.hiding == "restatements":  # so training never showed it one as an answer
            found = found.at_least(sampler.rates.candidates(self.known, anchor, directed))
        known = self.known.known(anchor, directed)
        bounds = np.column_stack([*self.schema.answer_range(directed), np.full(len(anchor), -1)])
        return best_first(found, known, bounds, shortlist_sizes(known))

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
            own, subgraph = self.sampler.sample(*asked), as_batch(self._subgraphs(*asked))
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
