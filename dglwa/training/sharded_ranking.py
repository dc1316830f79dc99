"""Ranks held-out triples with the entity table left where it lives."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.evaluation.ranking import Ranks, rivals
from dglwa.nn.link_model import Model
from dglwa.training.group import Group
from dglwa.training.trainer import Trainer


@dataclass
class _Shard(Model):
    """One rank's entities, and copies of those that the queries name."""

    group: Group
    visitors: np.ndarray
    copies: Tensor

    def rows(self, ids: Any) -> Tensor:
        away = ids % self.group.size != self.group.rank
        rows = self.copies.new_empty(len(ids), self.copies.shape[1])
        rows[~away] = self.entities[ids[~away] // self.group.size]
        rows[away] = self.copies[np.searchsorted(self.visitors, ids[away])]
        return rows


def ranks_of(trainer: Trainer, task: LinkPrediction) -> Ranks:
    """Each rank counts the rivals among its own entities, and the counts are added."""
    group, schema = trainer.group, trainer.schema
    if group.size == 1:
        return task.ranks(trainer.model())
    visitors = np.unique(task.answer)  # each is also the anchor of its triple's other query
    shard = _Shard(
        schema, trainer.scorer, trainer.entities.values, group, visitors, trainer.fetch(visitors)
    )
    queries = replace(task.queries, share=(group.rank, group.size))
    return Ranks(*(1 + group.sum(rivals(shard, queries, task.answer, task.known))))


def measure(task: LinkPrediction, trainer: Trainer) -> dict[str, Any]:
    """The filtered metrics of both sides."""
    return task.both(ranks_of(trainer, task).filtered)
