"""Samples the groundings whose head is not in training, for the rule losses."""

from typing import NamedTuple

import dgl
import numpy as np
import torch

from dglwa._kernels.search import locate
from dglwa.data.load import load_flat
from dglwa.errors import InputError
from dglwa.graph.edge_graphs import GraphForm
from dglwa.graph.triples import FlatGraph, Triples
from dglwa.rules.grounding import Grounder
from dglwa.rules.rules import BODY, Rules

# A confident rule's heads are mostly known, so more bodies are tried than are wanted.
_TRIED_FOR_EACH, _FEWEST_TRIED = 8, 1 << 18


class Inferred(NamedTuple):
    """One row for each grounding. A triple that several infer has a row for each of them."""

    heads: Triples
    body: np.ndarray  # (groundings, 2) weights; a body of one atom has 1 for its second


def sample_groundings(
    graph: dgl.DGLGraph, rules: Rules, most: int = 200_000, seed: int = 0
) -> dgl.DGLGraph:
    """The triples that rules infer from the training edges, and that training does not hold.

    Each such grounding is equally likely to be drawn. They are counted and not listed, so a hub
    with a billion paths through it takes no more memory than its edges do.

    Parameters
    ----------
    graph : dgl.DGLGraph
        With weights within 0 to 1, as `ScaleWeights` gives. Without masks, all its edges are used.
        A training edge of weight 0 is a known non-link, which is never inferred.
    rules : Rules
        From `mine_rules`, which also reads a file of your own.
    most : int
        The most groundings to give.
    seed : int
        Fixes the sample.

    Returns
    -------
    dgl.DGLGraph
        A homogeneous graph that a `LinkModel` scores, with an edge for each grounding's head.
        `edata["body"]` has the two weights of its body. A body of one atom has 1 for the second,
        which changes no conjunction.

    Examples
    --------
    >>> g = dglwa.transforms.ScaleWeights()(g)
    >>> inferred = dglwa.rules.sample_groundings(g, dglwa.mine_rules(g), most=100)
    >>> inferred.edata["body"].shape
    torch.Size([100, 2])
    """
    if not isinstance(rules, Rules):
        raise InputError("sample_groundings takes Rules, such as mine_rules(graph)[:10].")
    if most < 1:
        raise InputError(f"most must be 1 or more, not {most}.")
    flat = load_flat(graph)
    heads, body = infer(flat, rules.for_schema(flat.schema), most, seed)
    return GraphForm(flat.schema).build(heads, body=body)[0]


def infer(graph: FlatGraph, rules: Rules, most: int, seed: int) -> Inferred:
    """`sample_groundings` on the flat view."""
    if (heaviest := graph.train.weight.max()) > 1:
        raise InputError(
            f"A rule loss needs weights within 0 to 1, and one is {heaviest:g}. Scale them, with "
            "ScaleWeights or data.scaling."
        )
    bodies, rng = _Bodies(graph, rules), np.random.default_rng(seed)
    tried = max(_TRIED_FOR_EACH * most, _FEWEST_TRIED)
    heads, body = bodies.one_in(1 + bodies.count // tried, rng)
    kept = np.sort(rng.permutation(len(heads))[:most])
    return Inferred(heads[kept], body[kept])


class _Bodies:
    """Numbers all the groundings of all the rules' bodies, a rule at a time."""

    def __init__(self, graph: FlatGraph, rules: Rules) -> None:
        self.schema, self.train, self.rules = graph.schema, graph.train, rules
        self.grounder = Grounder(graph.schema, graph.train)
        stated = Triples.join([graph.train, graph.non_links.get("train", graph.train[:0])])
        self.stated = np.sort(stated.keys(graph.schema))
        sizes = [self.grounder.count_bodies(*rule[1:]) for rule in rules.table[BODY].tolist()]
        self.first = np.cumsum([0, *sizes])
        self.count = int(self.first[-1])

    def one_in(self, stride: int, rng: np.random.Generator) -> Inferred:
        """Draws one from each stretch of `stride` numbers, and keeps those that infer anything."""
        drawn = np.arange(0, self.count, stride)
        drawn += rng.integers(stride, size=len(drawn))
        cuts = np.searchsorted(drawn, self.first)
        parts = [Inferred(self.train[:0], np.zeros((0, 2), np.float32))]
        for row in np.flatnonzero(np.diff(cuts)).tolist():
            parts.append(self._of_rule(row, drawn[cuts[row] : cuts[row + 1]] - self.first[row]))
        heads, bodies = zip(*parts, strict=True)
        return Inferred(Triples.join(heads), np.concatenate(bodies))

    def _of_rule(self, row: int, numbers: np.ndarray) -> Inferred:
        schema, rule = self.schema, self.rules[[row]]
        relation, shape, p, q = rule.table[BODY].item()
        found = self.grounder.bodies(shape, p, q, torch.from_numpy(numbers))
        x, y, first, second = (column.numpy() for column in found)
        body = self.train.weight[np.column_stack([first, second])].astype(np.float32)
        body[:, rule.atoms[0] :] = 1
        heads = Triples.of(x, np.full(len(x), relation), y)
        is_new = locate(self.stated, heads.keys(schema)) < 0
        # A rule from a file may join node types that its head's relation does not.
        for ends, directed in ((y, relation), (x, schema.inverse(relation))):
            is_new &= schema.types_of(ends) == schema.answer_types[directed]
        return Inferred(heads[is_new], body[is_new])
