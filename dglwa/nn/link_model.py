"""A scorer joined to a vector for every entity, answering directed queries."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dglwa._kernels.jit import Plan
from dglwa._kernels.search import group_rows
from dglwa._kernels.threads import spread
from dglwa._kernels.train.pairs import Examples, score_examples
from dglwa.graph.schema import Schema
from dglwa.nn.scorers.base import Scorer

_FLOATS_AT_ONCE = 1 << 22


def has_kernel(scorer: Scorer) -> bool:
    """Whether the fused routines can stand in for this scorer's message function."""
    comparator: Any = scorer.comparator.kernel
    fused = (
        scorer.operator is not None
        and comparator is not None
        and comparator.parts <= 1 + scorer.is_complex
    )
    return fused and scorer.relation.is_cpu and scorer.relation_feats() <= scorer.widest_fused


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


def as_examples(
    anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray, rows: int
) -> Examples:
    """A head query uses its own relation row if the scorer has one, and else the inverse."""
    flipped = directed >= rows
    return Examples(anchor, directed - flipped * np.int32(rows), flipped, answer)


def oriented_scores(
    scorer: Scorer, anchor: Tensor, r: Tensor, flipped: np.ndarray, answers: Tensor
) -> Tensor:
    """The message function on (n, 1, d) and (n, k, d), with the ends swapped in flipped rows."""
    if not flipped.any():
        return scorer.score(anchor, r, answers)
    swap = torch.from_numpy(flipped).to(r.device)[..., None, None]
    return scorer.score(torch.where(swap, answers, anchor), r, torch.where(swap, anchor, answers))


@dataclass
class Model:
    schema: Schema
    scorer: Scorer  # with reciprocal relations it has twice the schema's relations
    entities: Tensor

    def rows(self, ids: Any) -> Tensor:
        return self.entities[ids]

    @cached_property
    def _directed(self) -> Tensor:
        """A row for each directed relation."""
        r = self.scorer.relation.detach()
        if len(r) > self.schema.num_relations:
            return r
        return torch.cat([r, self.scorer.inverse(r) if self.scorer.has_inverse else r])

    def _is_swapped(self, directed: Any) -> Any:
        """Without an inverse, a head query compares key(t) with query(h) of every candidate."""
        return (directed >= self.scorer.num_rels) & (not self.scorer.has_inverse)

    def key_groups(self, directed: np.ndarray) -> np.ndarray:
        """Queries with equal numbers here face the same keys. Plain tables get negative ones."""
        own_keys = self._is_swapped(directed) | self.scorer.has_key
        if self.scorer.inverse_keeps_key and self.scorer.num_rels == self.schema.num_relations:
            alike = (
                self.schema.answer_types
                == self.schema.answer_types[
                    self.schema.inverse(np.arange(2 * self.scorer.num_rels))
                ]
            )
            directed = np.where(alike[directed], directed % self.scorer.num_rels, directed)
        return np.where(own_keys, directed, -1 - self.schema.answer_types[directed])

    @torch.no_grad()
    def queries(self, anchor: np.ndarray, directed: np.ndarray) -> Tensor:
        """For queries of one key group."""
        formula = self.scorer.key if self._is_swapped(directed[0]) else self.scorer.query
        if not self.scorer.is_wide:
            return formula(self.rows(anchor), self._directed[directed])
        groups = group_rows(directed)
        parts = [
            formula(self.rows(anchor[rows]), self._directed[directed[rows[:1]]]) for rows in groups
        ]
        return torch.cat(parts)[np.argsort(np.concatenate(groups))]

    @torch.no_grad()
    def keys(self, rows: Tensor, directed: int) -> Tensor:
        formula = self.scorer.query if self._is_swapped(directed) else self.scorer.key
        return formula(rows, self._directed[directed : directed + 1])

    @torch.no_grad()
    def scores(self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray) -> np.ndarray:
        """The score of each answer to its own query."""
        scorer, out = self.scorer, np.empty(len(anchor), np.float32)
        examples = as_examples(anchor, directed, answer, scorer.num_rels)
        if has_kernel(scorer) and len(out) > 10_000:  # fewer do not repay loading the kernel
            plan = Plan(
                operator=scorer.operator, comparator=scorer.comparator.kernel, **row_layouts(scorer)
            )
            spread(
                score_examples,
                plan,
                self.entities.numpy(),
                scorer.relation.detach().numpy(),
                examples,
                out,
            )
            return out
        # Wide relations are never gathered: their queries are taken a relation at a time.
        wide = scorer.is_wide
        step = _FLOATS_AT_ONCE // scorer.in_feats
        for group in group_rows(directed) if wide else [np.arange(len(out))][: len(out)]:
            for rows in np.split(group, range(step, len(group), step)):
                r = scorer.relation[examples.relation[rows[:1] if wide else rows], None]
                ends = self.rows(anchor[rows])[:, None], self.rows(answer[rows])[:, None]
                out[rows] = oriented_scores(scorer, ends[0], r, examples.flipped[rows], ends[1])[
                    :, 0
                ].cpu()
        return out
