"""Ranks held-out triples with the entity table left where it lives."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from dglwa.evaluation.link_prediction import LinkPrediction
from dglwa.evaluation.ranking import Ranks, rivals
from dglwa.nn.model import Model
from dglwa.training.learner import Learner
from dglwa.training.team import Team


@dataclass
class _Shard(Model):
    """One rank's entities, and copies of those that the queries name."""

    team: Team
    visitors: np.ndarray
    copies: Tensor

    def rows(self, ids: Any) -> Tensor:
        away = ids % self.team.size != self.team.rank
        rows = self.copies.new_empty(len(ids), self.copies.shape[1])
        rows[~away] = self.entities[ids[~away] // self.team.size]
        rows[away] = self.copies[np.searchsorted(self.visitors, ids[away])]
        return rows


def ranks_of(learner: Learner, task: LinkPrediction) -> Ranks:
    """Each rank counts the rivals among its own entities, and the counts are added."""
    team, schema = learner.team, learner.schema
    if team.size == 1:
        return task.ranks(learner.model())
    visitors = np.unique(task.answer)  # each is also the anchor of its triple's other query
    shard = _Shard(
        schema, learner.scorer, learner.entities.values, team, visitors, learner.fetch(visitors)
    )
    queries = replace(task.queries, share=(team.rank, team.size))
    return Ranks(*(1 + team.add(rivals(shard, queries, task.answer, task.known))))


def measure(task: LinkPrediction, learner: Learner) -> dict[str, Any]:
    """The filtered metrics of both sides."""
    return task.both(ranks_of(learner, task).filtered)
