"""The triple inference graph: an edge runs from each triple to those it helps infer."""

from typing import Any

import dgl
import numpy as np
import torch

from dglwa._kernels.rules.grounding import inference_edges
from dglwa._kernels.rules.links import PATH
from dglwa._kernels.search import group_rows
from dglwa._kernels.threads import share_out
from dglwa.progress import progress
from dglwa.rules.counting import TooMuchWork
from dglwa.rules.index import JoinIndex
from dglwa.rules.options import RuleOptions
from dglwa.rules.rules import Rules

_TRIPLES_IN_JOB = 1 << 14


def build_inference_graph(index: JoinIndex, rules: Rules, options: RuleOptions) -> dgl.DGLGraph:
    """Node i is triple i, and `edata["z"]` is the strength of each edge."""
    schema, triples, pairs = index.schema, index.triples, index.pairs
    shares = rules.measure(options.measure) / rules.atoms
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
        table, (row_of, column_of) = (
            rules.table[rows],
            np.zeros((2, 2 * schema.num_relations), np.int32),
        )
        for place, relations in ((row_of, table["p"]), (column_of, schema.inverse(table["q"]))):
            place[np.unique(relations)] = 1 + np.arange(len(np.unique(relations)))
        grid = np.zeros((2, row_of.max() + 1, column_of.max() + 1), np.float32)
        grid[table["shape"], row_of[table["p"]], column_of[schema.inverse(table["q"])]] = shares[
            rows
        ]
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
            if (edges := edges + int(bounds[some + 1].sum(dtype=np.int64))) > options.max_edges:
                raise TooMuchWork(
                    f"The inference graph has more than {options.max_edges:,} edges. Raise "
                    "rules.max_edges, at 12 bytes an edge, or keep fewer rules with rules.min_pca."
                )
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
    graph.ndata["out"] = _out_strength(sources, strengths, len(triples))
    return graph


def _out_strength(sources: np.ndarray, strengths: np.ndarray, count: int) -> torch.Tensor:
    """In pieces, since reversing the graph or widening its arrays would double the memory."""
    step, summed = max(1 << 22, count), np.zeros(count)
    for at in range(0, len(sources), step):
        summed += np.bincount(sources[at : at + step], strengths[at : at + step], count)
    return torch.from_numpy(summed.astype(np.float32))
