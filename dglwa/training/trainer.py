"""Everything that training changes: tables, modules and optimiser state."""

from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from dglwa.errors import InputError
from dglwa.graph.schema import Schema
from dglwa.graph.triples import FlatGraph
from dglwa.nn.encoders.base import ENCODERS
from dglwa.nn.link_model import Model, row_layouts
from dglwa.nn.losses.base import LOSSES, Loss
from dglwa.nn.scorers.base import SCORERS, Scorer
from dglwa.training.encoding import Encoding, lacks_features
from dglwa.training.group import SINGLE_PROCESS, Group
from dglwa.training.optimizers import OPTIMIZERS
from dglwa.training.options import TrainingOptions
from dglwa.training.penalties import COMPLEX_PENALTIES, CONSTRAINTS, PENALTIES
from dglwa.training.table import Gradients, Table, zeros


def resolve_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (index or "0").isdigit()):
        raise InputError(f"Unknown device {name!r}. Choose auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"Torch finds no GPU for device {name!r}. Use --device cpu.")
    return (
        torch.device("cuda", torch.cuda.current_device()) if name == "cuda" else torch.device(name)
    )


def build_scorer(schema: Schema, options: TrainingOptions) -> Scorer:
    rows = schema.num_relations * (2 if options.reciprocal else 1)
    return SCORERS.build(options.model, rows, options.dim, **options.model_options)


def build_modules(
    graph: FlatGraph, options: TrainingOptions, encoder: nn.Module | None = None
) -> nn.ModuleDict:
    scorer = build_scorer(graph.schema, options)
    if options.init_scale:
        scorer.start_small(options.init_scale)
    modules = nn.ModuleDict({"scorer": scorer, "loss": LOSSES[options.loss](options)})
    if options.encoder:
        sizes = (scorer.in_feats, 2 * graph.schema.num_relations, options.layers)
        modules["encoder"] = (
            ENCODERS.build(options.encoder, *sizes, **options.encoder_options)
            if encoder is None
            else encoder
        )
        if graph.features is not None:
            modules["inputs"] = nn.Linear(graph.features.shape[1], scorer.in_feats)
    return modules


class Trainer:
    """`graph.train` has the weights that training uses. `encoder` overrides the named one."""

    def __init__(
        self,
        graph: FlatGraph,
        options: TrainingOptions,
        group: Group = SINGLE_PROCESS,
        encoder: nn.Module | None = None,
    ) -> None:
        self.schema, self.options, self.group, self.step = graph.schema, options, group, 0
        self.device, self.optimizer = resolve_device(options.device), OPTIMIZERS[options.optimizer]
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(options.seed)
            self.modules = build_modules(graph, options, encoder).to(self.device)
            self.scorer, self.loss = (
                cast(Scorer, self.modules["scorer"]),
                cast(Loss, self.modules["loss"]),
            )
            torch.default_generator.manual_seed(options.seed + 0x9E3779B9 * (1 + group.rank))
            count = (
                0
                if "inputs" in self.modules and not lacks_features(graph).any()
                else len(range(group.rank, self.schema.num_entities, group.size))
            )
            entities = self._new_entities(count).to(self.device)
        self.encoding, penalty = None, options.penalty
        if options.encoder:
            self.encoding = Encoding(graph, self.modules, options, self._penalty("entity", penalty))
            penalty = "none"
        self.entities = self._table(
            "entity", entities, penalty, options.penalty_weight, options.constraint
        )
        self.relations = self._table(
            "relation",
            self.scorer.relation.data,
            options.relation_penalty,
            options.relation_penalty_weight,
            options.relation_constraint,
        )
        self.dense = {
            name: (
                parameter,
                Table(parameter.data.view(1, -1), self.optimizer, options.learning_rate),
            )
            for name, parameter in self.modules.named_parameters()
            if parameter is not self.scorer.relation
        }

    def _new_entities(self, count: int) -> Tensor:
        table = zeros(count, self.scorer.in_feats, torch.device("cpu"))
        if self.options.init_scale:
            return table.normal_(std=self.options.init_scale)
        self.scorer.reset_entities(table)
        return table

    def _penalty(self, role: str, name: str) -> type:
        is_complex = self.scorer.is_complex and row_layouts(self.scorer)[role].parts == 2
        return (COMPLEX_PENALTIES if is_complex else PENALTIES)[name]

    def _table(
        self, role: str, values: Tensor, penalty: str, strength: float, constraint: str
    ) -> Table:
        layout, kind = row_layouts(self.scorer)[role], self._penalty(role, penalty)
        rate, strength = self.options.learning_rate, strength * (penalty != "none")
        return Table(
            values,
            self.optimizer,
            rate,
            kind,
            strength,
            CONSTRAINTS[constraint],
            layout if self.options.fused else None,
        )

    def enter(self, epoch: int) -> None:
        """Set the learning rate for this epoch."""
        span = self.options.decay_epochs
        rate = self.options.learning_rate * 0.2 ** (min(1, (epoch - 1) / span) if span else 0)
        self.entities.rate = self.relations.rate = rate
        for name, (_, table) in self.dense.items():
            table.rate = rate * (self.options.encoder_rate if name.startswith("encoder.") else 1)

    @property
    def holds_every_vector(self) -> bool:
        """Whether a kernel can read the entities straight from the table."""
        return self.group.size == 1 and self.encoding is None

    def fetch(self, ids: np.ndarray) -> Tensor:
        """Entity rows, from whichever ranks hold them."""
        return self.group.fetch(self.entities, ids)

    def update(self, entities: Gradients, relations: Gradients) -> None:
        """Take one step, with the gradients that autograd has left on the modules too."""
        self.step += 1
        self.entities.update(*self.group.send_home(entities), self.step)
        self.relations.update(*self.group.pool(relations), self.step)
        for parameter, table in self.dense.values():
            if parameter.grad is not None:
                table.update_all(self.group.mean(parameter.grad).reshape(1, -1), self.step)
                parameter.grad = None

    def parameters(self) -> dict[str, Tensor]:
        """Live views, so copying into them restores a state."""
        return {"entities": self.entities.values, **self.modules.state_dict()}

    def moments(self) -> dict[str, Tensor]:
        tables = {"entities": self.entities, "scorer.relation": self.relations}
        tables |= {name: table for name, (_, table) in self.dense.items()}
        return {
            f"moment{i}.{name}": moment
            for name, table in tables.items()
            for i, moment in enumerate(table.optimizer_state())
        }

    def model(self) -> Model:
        """With several ranks, its entities are only this one's share."""
        table = self.entities.values
        return Model(
            self.schema, self.scorer, self.encoding.everything(table) if self.encoding else table
        )
