"""Whether the kernels can stand in for a scorer's message function, and how they lay it out."""

from typing import Any

from dglwa._kernels.jit import Plan
from dglwa.nn.scorers.base import Scorer


def has_kernel(scorer: Scorer) -> bool:
    comparator: Any = scorer.comparator.kernel
    if scorer.operator is None or comparator is None or comparator.parts > 1 + scorer.is_complex:
        return False
    return scorer.relation.is_cpu and scorer.relation_feats() <= scorer.widest_fused


def row_layouts(scorer: Scorer) -> dict[str, Plan]:
    """Kernels hold a complex row as two halves, and a relation of several vectors as those."""
    entity, relation = scorer.in_feats, scorer.relation.shape[1]
    parts = 1 + (scorer.is_complex and relation % 2 == 0)
    if relation in (2 * entity, entity + entity**2) and not scorer.is_complex:
        parts = relation // entity
    return {
        "entity": Plan(width=entity, parts=1 + scorer.is_complex),
        "relation": Plan(width=relation, parts=parts),
    }
