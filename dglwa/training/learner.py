"""Everything that training changes: tables, modules and optimiser state."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from dglwa.errors import InputError
from dglwa.graph.schema import Schema
from dglwa.nn.model import Model
from dglwa.nn.scorer import SCORERS, Scorer
from dglwa.objectives.loss import LOSSES
from dglwa.objectives.penalties import COMPLEX_PENALTIES, CONSTRAINTS, PENALTIES
from dglwa.training.optimizers import OPTIMIZERS
from dglwa.training.options import TrainingOptions
from dglwa.training.table import Table


def resolve_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (index or "0").isdigit()):
        raise InputError(f"Unknown device {name!r}. Choose auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"Torch finds no GPU for device {name!r}. Use --device cpu.")
    return torch.device(name)


def build_scorer(schema: Schema, options: TrainingOptions) -> Scorer:
    rows = schema.num_relations * (2 if options.reciprocal else 1)
    return SCORERS.build(options.model, rows, options.dim, **options.model_options)


class Learner:
    is_local = True  # whether the whole entity table is in this process

    def __init__(self, schema: Schema, options: TrainingOptions) -> None:
        self.schema, self.options, self.step = schema, options, 0
        self.device, self.optimizer = resolve_device(options.device), OPTIMIZERS[options.optimizer]
        self.encoding: Any = None
        with torch.random.fork_rng([]):
            torch.manual_seed(options.seed)
            self.scorer, self.loss = build_scorer(schema, options), LOSSES[options.loss](options)
            if options.init_scale:
                nn.init.normal_(self.scorer.relation, std=options.init_scale)
            entities = self._new_entities()
        self.modules = nn.ModuleDict({"scorer": self.scorer, "loss": self.loss}).to(self.device)
        self.entities = self._table(entities.to(self.device), options.penalty, options.penalty_weight, options.constraint)
        self.relations = self._table(
            self.scorer.relation.data, options.relation_penalty, options.relation_penalty_weight, options.relation_constraint
        )
        self.dense = {
            name: (parameter, Table(parameter.data.view(1, -1), self.optimizer, options.learning_rate))
            for name, parameter in self.modules.named_parameters()
            if parameter is not self.scorer.relation
        }

    def _new_entities(self) -> Tensor:
        table = torch.empty(self.schema.num_entities, self.scorer.in_feats)
        if self.options.init_scale:
            return table.normal_(std=self.options.init_scale)
        self.scorer.reset_entities(table)
        return table

    def _table(self, values: Tensor, penalty: str, strength: float, constraint: str) -> Table:
        kind = (COMPLEX_PENALTIES if self.scorer.is_complex else PENALTIES)[penalty]
        rate, strength = self.options.learning_rate, strength * (penalty != "none")
        return Table(values, self.optimizer, rate, kind, strength, CONSTRAINTS[constraint], self.options.fused)

    def update_dense(self) -> None:
        for parameter, table in self.dense.values():
            if parameter.grad is not None:
                table.update_all(parameter.grad.reshape(1, -1), self.step)
                parameter.grad = None

    def parameters(self) -> dict[str, Tensor]:
        """Live views, so copying into them restores a state."""
        return {"entities": self.entities.values, **self.modules.state_dict()}

    def moments(self) -> Iterator[tuple[str, Tensor]]:
        tables = {"entities": self.entities, "scorer.relation": self.relations}
        for name, table in (tables | {name: table for name, (_, table) in self.dense.items()}).items():
            for i, moment in enumerate(table.moments):
                yield f"moment{i}.{name}", moment

    def model(self) -> Model:
        return Model(self.schema, self.scorer, self.entities.values)

    def agree(self, *wishes: bool) -> list[bool]:
        """Whether any process has each wish."""
        return list(wishes)

    def mean(self, value: float) -> float:
        """Over all processes."""
        return value
