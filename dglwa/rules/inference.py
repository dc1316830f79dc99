"""The triple inference graph: an edge runs from each triple to those it helps infer."""

from typing import Any

import dgl
import numpy as np
import torch

from dglwa._kernels.rules.grounding import inference_edges
from dglwa._kernels.rules.links import PATH
from dglwa._kernels.search import group_rows
from dglwa._kernels.switch import kernels_enabled
from dglwa._kernels.threads import share_out
from dglwa.errors import InputError
from dglwa.graph.convert import edges_of
from dglwa.progress import progress
from dglwa.rules.counting import TooMuchWork
from dglwa.rules.grounding import Grounder
from dglwa.rules.index import JoinIndex
from dglwa.rules.mining import find_rules
from dglwa.rules.options import RuleOptions
from dglwa.rules.rules import BODY, Rules

_TRIPLES_IN_JOB = 1 << 14
_EDGES_PENDING = 1 << 22


def inference_graph(
    graph: dgl.DGLGraph, measure: str = "pca", rules: Rules | None = None, **options: Any
) -> dgl.DGLGraph:
    """The triple inference graph of a graph's training edges.

    It has a node for each distinct triple. For each grounding of a rule, each triple of the body
    adds `measure / body atoms` to its edge to the triple of the head.

    Parameters
    ----------
    graph : dgl.DGLGraph
        Any graph. Without masks, all its edges are used.
    measure : str
        `freq`, `hc`, `cwa` or `pca`.
    rules : Rules
        By default they are mined from `graph`.
    options
        Any other `rules` setting.

    Returns
    -------
    dgl.DGLGraph
        `edata["z"]` is the strength of each inference. `ndata[dgl.ETYPE]` and `ndata[dgl.EID]`
        name each triple's edge in `graph`.

    Examples
    --------
    >>> rules = dglwa.mine_rules(g)
    >>> inferences = dglwa.inference_graph(g, "cwa", rules[:10])
    """
    if not isinstance(rules, Rules | None):
        raise InputError("rules takes what mine_rules gives, or a selection such as rules[[0, 3]].")
    parsed, listed = RuleOptions.parse(options | {"measure": measure}), edges_of(graph)
    facts, edges, place = listed.training_facts()
    index = JoinIndex(listed.schema, facts)
    rules = find_rules(index, parsed) if rules is None else rules.for_schema(listed.schema)
    inferences = build_inference_graph(index, rules, parsed)
    first_of_type = np.cumsum([0] + [graph.num_edges(t) for t in graph.canonical_etypes])
    first_edge = edges[np.unique(place, return_index=True)[1]]
    edge_type = np.searchsorted(first_of_type, first_edge, "right") - 1
    inferences.ndata[dgl.ETYPE] = torch.from_numpy(edge_type)
    inferences.ndata[dgl.EID] = torch.from_numpy(first_edge - first_of_type[edge_type])
    return inferences


def build_inference_graph(index: JoinIndex, rules: Rules, options: RuleOptions) -> dgl.DGLGraph:
    """Node i is triple i, and `edata["z"]` is the strength of each edge."""
    build = _by_kernel if kernels_enabled() else _by_graph_operations
    return build(index, rules, rules.measure(options.measure) / rules.atoms, options.max_edges)


def _refuse_above(edges: int, max_edges: int) -> None:
    if edges > max_edges:
        raise TooMuchWork(
            f"The inference graph has more than {max_edges:,} edges. Raise rules.max_edges, at 12 "
            "bytes an edge, or keep fewer rules with rules.min_pca."
        )


def _by_graph_operations(
    index: JoinIndex, rules: Rules, shares: np.ndarray, max_edges: int
) -> dgl.DGLGraph:
    """The definition: an edge for each body triple of each grounding, with parallel ones summed."""
    grounder, count = Grounder(index.schema, index.triples), len(index.triples)
    summed = dgl.graph(([], []), num_nodes=count)
    summed.edata["z"] = torch.zeros(0, dtype=torch.float64)
    pending: list[tuple[torch.Tensor, ...]] = []
    waiting = 0

    def add_pending() -> dgl.DGLGraph:
        sources, heads, strengths = map(torch.cat, zip(*pending, strict=True))
        pending.clear()
        parallel = dgl.add_edges(summed, sources, heads, {"z": strengths})
        simple = dgl.to_simple(parallel, None, copy_edata=True, aggregator="sum")
        _refuse_above(simple.num_edges(), max_edges)
        return simple

    with progress("Grounding", len(rules)) as show:
        for row, rule in enumerate(rules.table[BODY].tolist()):
            for head, first, second in grounder.groundings(*rule):
                # A triple that fills both atoms counts once, and none is evidence for itself.
                for body, counts in (
                    (first, first != head),
                    (second, (second != head) & (second != first)),
                ):
                    strength = torch.full((int(counts.sum()),), shares[row], dtype=torch.float64)
                    pending.append((body[counts], head[counts], strength))
                    waiting += len(strength)
                if waiting > max(_EDGES_PENDING, summed.num_edges()):
                    summed, waiting = add_pending(), 0
            show(row + 1)
    summed = add_pending() if waiting else summed
    summed.edata["z"] = summed.edata["z"].float()
    return summed.int()


def _by_kernel(index: JoinIndex, rules: Rules, shares: np.ndarray, max_edges: int) -> dgl.DGLGraph:
    """Edges are summed for one head triple at a time, so that no grounding is ever listed."""
    schema, triples, pairs = index.schema, index.triples, index.pairs
    jobs = [
        (rows, some)
        for rows in group_rows(rules.table["head"])
        for own in [index.triples_of_relation[rules.table["head"][rows[0]]]]
        for some in np.split(own, range(_TRIPLES_IN_JOB, len(own), _TRIPLES_IN_JOB))
    ]
    bounds = np.zeros(len(triples) + 1, np.int32)
    sources, strengths = np.empty(0, np.int32), np.empty(0, np.float32)

    def ground(job: tuple[np.ndarray, np.ndarray], scratch: Any) -> np.ndarray:
        rows, some = job
        table = rules.table[rows]
        row_of, column_of = np.zeros((2, 2 * schema.num_relations), np.int32)
        for place, relations in ((row_of, table["p"]), (column_of, schema.inverse(table["q"]))):
            place[np.unique(relations)] = 1 + np.arange(len(np.unique(relations)))
        grid = np.zeros((2, row_of.max() + 1, column_of.max() + 1), np.float32)
        cells = table["shape"], row_of[table["p"]], column_of[schema.inverse(table["q"])]
        grid[cells] = shares[rows]
        paths = bool((table["shape"] == PATH).any())
        inputs = (pairs, some, triples.head, triples.tail, row_of, column_of, grid, paths)
        inference_edges(*inputs, scratch, bounds, sources, strengths)
        return some

    def scratch() -> Any:
        return (
            *index.triangle_scratch(),
            np.zeros(len(triples)),
            np.empty(len(triples) + 1, np.int32),
        )

    # Counting first lets the edges be written once, in place, or refused before they take memory.
    edges = 0
    with progress("Grounding", 2 * len(jobs)) as show:
        for done, some in enumerate(share_out(ground, jobs, scratch), 1):
            edges += int(bounds[some + 1].sum(dtype=np.int64))
            _refuse_above(edges, max_edges)
            show(done)
        np.cumsum(bounds, out=bounds)
        sources, strengths = np.empty(edges, np.int32), np.empty(edges, np.float32)
        for done, _ in enumerate(share_out(ground, jobs * (edges > 0), scratch), len(jobs) + 1):
            show(done)
    columns = (
        torch.from_numpy(bounds),
        torch.from_numpy(sources),
        torch.arange(edges, dtype=torch.int32),
    )
    graph = dgl.graph(("csc", columns), num_nodes=len(triples), idtype=torch.int32)
    graph.edata["z"] = torch.from_numpy(strengths)
    return graph
