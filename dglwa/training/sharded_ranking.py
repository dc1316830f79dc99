"""Ranks held-out triples with the entity table left where it lives."""

from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.evaluation.ranking import Ranks, count_rivals
from dglwa.nn.link_model import LinkModel
from dglwa.nn.scorers.base import Scorer
from dglwa.training.trainer import Trainer


class _Shard(LinkModel):
    """One rank's entities, and copies of the `visitors` that the queries name."""

    def __init__(self, trainer: Trainer, visitors: np.ndarray) -> None:
        super().__init__(trainer.schema, trainer.scorer, trainer.entities.values)
        self.group, self.fused = trainer.group, trainer.uses_kernels
        self.visitors, self.copies = visitors, trainer.fetch(visitors)

    def _check_shape(self, entities: Tensor, scorer: Scorer) -> None:
        """A shard has only some of the rows."""

    def rows(self, ids: Any) -> Tensor:
        away = ids % self.group.size != self.group.rank
        rows = self.copies.new_empty(len(ids), self.copies.shape[1])
        rows[~away] = self.vectors[ids[~away] // self.group.size]
        rows[away] = self.copies[np.searchsorted(self.visitors, ids[away])]
        return rows


def ranks_of(trainer: Trainer, task: LinkPrediction) -> Ranks:
    """Each rank counts the rivals among its own entities, and the counts are added."""
    group = trainer.group
    if group.size == 1:
        return task.ranks(trainer.model())
    shard = _Shard(trainer, np.unique(task.answer))  # each is the anchor of the other query too
    queries = replace(task.queries, share=(group.rank, group.size))
    return Ranks(*(1 + group.sum(count_rivals(shard, queries, task.answer, task.known))))


def measure(task: LinkPrediction, trainer: Trainer) -> dict[str, Any]:
    """The filtered metrics of both sides."""
    return task.both(ranks_of(trainer, task).filtered)
