"""AMIE+ for rules of up to three atoms with no constants, exactly."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from dglwa._kernels.rules.links import PAIR, PATH
from dglwa._kernels.search import locate
from dglwa.data.builtin import paths_of
from dglwa.data.load import load_flat
from dglwa.data.options import DataOptions
from dglwa.graph.triples import FlatGraph
from dglwa.progress import log
from dglwa.rules.counting import refuse_above, size_bodies, supported
from dglwa.rules.index import JoinIndex
from dglwa.rules.options import RuleOptions
from dglwa.rules.parsing import read_rules
from dglwa.rules.rules import Rules, body_keys

_FEWER = "set rules.max_length = 2"


def read_facts(source: Any, data: dict[str, Any] | None) -> FlatGraph:
    """With all of a single file as its training split."""
    graph = load_flat(source, DataOptions.parse(data or {}))
    for note in graph.notes:
        log.info(note)
    return graph


def mine_rules(source: Any, data: dict[str, Any] | None = None, **options: Any) -> Rules:
    """The Horn rules of a graph's training triples, as AMIE+ finds them, most confident first.

    Parameters
    ----------
    source
        A DGL graph, or anything that `read_graph` takes. Without a split, all of it is used.
    data : dict
        Any `data` settings, for reading it.
    options
        Any `rules` setting, such as `min_pca=0.5`.

    Returns
    -------
    Rules
        A sequence of `Rule` objects.

    Examples
    --------
    >>> rules = dglwa.mine_rules(g, min_pca=0.2)
    >>> print(rules[0], rules[0].pca)
    """
    parsed, graph = RuleOptions.parse(options), read_facts(source, data)
    found = find_rules(JoinIndex(graph.schema, graph.train), parsed)
    return replace(found, inputs=(*paths_of(source), *paths_of(parsed.file)))


def find_rules(index: JoinIndex, options: RuleOptions) -> Rules:
    """Mine them; or take those of `options.file`, counted afresh on this graph."""
    table = (
        _recount(index, read_rules(options.file, index.schema), options)
        if options.file
        else _mine(index, options)
    )
    rules = Rules(index.schema, table, len(index.triples))
    order = np.lexsort((body_keys(index.schema, table), -table["support"], -rules.measure("pca")))
    return Rules(index.schema, table[order], len(index.triples))


def _mine(index: JoinIndex, options: RuleOptions) -> np.ndarray:
    schema, paths = index.schema, options.max_length == 3
    heads = np.flatnonzero(index.sizes >= options.min_head_size)
    if 2 * len(heads) < np.count_nonzero(index.sizes):
        log.info(
            "%d of %d relations have under %d triples, so no rule concludes them. Lower "
            "rules.min_head_size to include them.",
            schema.num_relations - len(heads),
            schema.num_relations,
            options.min_head_size,
        )
    refuse_above(index.triangle_steps(heads) * paths, options.step_limit, _FEWER)
    coverage = Fraction(str(options.min_head_coverage))  # in floats, 0.01 * 700 is above 7
    least = {
        int(h): max(options.min_support, math.ceil(coverage * int(index.sizes[h]))) for h in heads
    }
    table = supported(index, least, paths)
    table = table[paths | (table["p"] == table["q"])]

    def confident(table: np.ndarray) -> np.ndarray:
        rules = Rules(schema, table, len(index.triples))
        return (rules.measure("pca") >= options.min_pca) & (
            rules.measure("cwa") >= options.min_confidence
        )

    # Most paths through a hub already fail on a lower bound of their size.
    steps = size_bodies(index, table, exact=False)
    kept = confident(table) & ((table["shape"] == PATH) | _beats_its_atoms(Rules(schema, table, 1)))
    table, steps = table[kept], steps[kept]
    refuse_above(
        steps.sum(), options.step_limit, f"raise rules.min_pca or rules.min_confidence, or {_FEWER}"
    )
    return table[confident(_made_exact(index, table, steps))]


def _made_exact(index: JoinIndex, table: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """A bound that left no steps to take was exact already."""
    bounded = table[steps > 0]
    size_bodies(index, bounded, exact=True)
    table[steps > 0] = bounded
    return table


def _beats_its_atoms(rules: Rules) -> np.ndarray:
    """A conjunction must have a higher PCA confidence than either of its atoms alone."""
    keys, pca = body_keys(rules.schema, rules.table), rules.measure("pca")
    order, beats = np.argsort(keys), np.ones(len(rules), bool)
    rows = np.flatnonzero((rules.table["shape"] == PAIR) & (rules.atoms == 2))
    for atom in ("p", "q"):
        alone = rules.table[rows]
        alone["p"] = alone["q"] = alone[atom]
        beats[rows] &= pca[rows] > pca[order[locate(keys[order], body_keys(rules.schema, alone))]]
    return beats


def _recount(index: JoinIndex, table: np.ndarray, options: RuleOptions) -> np.ndarray:
    heads, paths = np.unique(table["head"]), bool((table["shape"] == PATH).any())
    refuse_above(
        index.triangle_steps(heads) * paths, options.step_limit, "leave out the path rules"
    )
    found = supported(index, dict.fromkeys(heads.tolist(), 1), paths, table)
    keys, first = np.unique(body_keys(index.schema, table), return_index=True)
    table, place = table[first], locate(keys, body_keys(index.schema, found))
    table[place[place >= 0]] = found[place >= 0]
    steps = size_bodies(index, table, exact=False)
    refuse_above(steps.sum(), options.step_limit, "leave out the paths through hubs")
    return _made_exact(index, table, steps)
