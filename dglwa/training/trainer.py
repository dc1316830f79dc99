"""Everything that training holds: its parts, the tables and their optimiser state."""

from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from dglwa._kernels.switch import kernels_enabled
from dglwa.graph.triples import FlatGraph
from dglwa.nn.link_model import LinkModel
from dglwa.nn.losses.base import Loss
from dglwa.nn.losses.tolerant import NoiseTolerantLoss
from dglwa.nn.scorers.base import Scorer
from dglwa.nn.scorers.fusion import row_layouts
from dglwa.rules.inferred import Inferred
from dglwa.sampling.batch import Batch
from dglwa.training.encoding import Encoding, lacks_features
from dglwa.training.group import SINGLE_PROCESS, Group
from dglwa.training.optimizers import OPTIMIZERS
from dglwa.training.options import TrainingOptions
from dglwa.training.parts import build_dealer, build_modules, build_weighting, resolve_device
from dglwa.training.penalties import COMPLEX_PENALTIES, CONSTRAINTS, PENALTIES
from dglwa.training.table import Gradients, Table, zeros

# A triple's slack moves only once or twice an epoch, so the model's rate would be far too slow.
_SLACK_OPTIMIZER, _SLACK_RATE = OPTIMIZERS["adagrad"], 0.2


class Trainer:
    """`graph.train` has the weights that training uses. `encoder` overrides the named one.

    `inferred` has the groundings for `options.rule_loss`.
    """

    def __init__(
        self,
        graph: FlatGraph,
        options: TrainingOptions,
        group: Group = SINGLE_PROCESS,
        encoder: nn.Module | None = None,
        inferred: Inferred | None = None,
    ) -> None:
        self.schema, self.options, self.group, self.step = graph.schema, options, group, 0
        self.moves_only_entities = False
        self.device = resolve_device(options.device)
        self.optimizer = OPTIMIZERS[options.optimizer]
        self.uses_kernels = options.fused and kernels_enabled()
        self.dealer = build_dealer(graph, options, (group.rank, group.size))
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(options.seed)
            self.modules = build_modules(graph, options, encoder).to(self.device).train()
            self.scorer = cast(Scorer, self.modules["scorer"])
            torch.default_generator.manual_seed(options.seed + 0x9E3779B9 * (1 + group.rank))
            entities = self._new_entities(graph).to(self.device)
        self.weighting = build_weighting(
            cast(Loss, self.modules["loss"]), options, graph.train.weight
        )

        self.encoding, penalty = None, options.penalty
        if options.encoder:  # the penalty then falls on its outputs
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
        self.inferred, self.slack = inferred, self._new_slack(len(graph.train))
        # Gradients of entities and relations, from a term of the loss, for the next update.
        self.waiting: tuple[Gradients, Gradients] | None = None

    def batches(self, epoch: int, block: int) -> list[Batch]:
        """One block of an epoch. Here each triple's weight becomes the factors of its loss."""
        return [
            replace(batch, coefficients=self.weighting.coefficient_arrays(batch.weight, epoch))
            for batch in self.dealer.block(epoch, block)
        ]

    def _new_entities(self, graph: FlatGraph) -> Tensor:
        """This rank's rows of the table. It has none if features stand for every entity."""
        count = len(range(self.group.rank, self.schema.num_entities, self.group.size))
        if "inputs" in self.modules and not lacks_features(graph).any():
            count = 0
        table = zeros(count, self.scorer.in_feats, torch.device("cpu"))
        if self.options.init_scale:
            return table.normal_(std=self.options.init_scale)
        self.scorer.reset_entities(table)
        return table

    def _new_slack(self, triples: int) -> Table | None:
        if not isinstance(loss := self.weighting.loss, NoiseTolerantLoss):
            return None
        return Table(loss.new_slack(triples).to(self.device), _SLACK_OPTIMIZER, _SLACK_RATE)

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
            layout if self.uses_kernels else None,
        )

    def set_epoch(self, epoch: int) -> None:
        """Set the learning rate for this epoch."""
        span = self.options.decay_epochs
        rate = self.options.learning_rate * 0.2 ** (min(1, (epoch - 1) / span) if span else 0)
        self.entities.rate, rate = rate, rate * (not self.moves_only_entities)
        self.relations.rate = rate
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
        if self.waiting:
            entities, relations = map(_joined, (entities, relations), self.waiting)
            self.waiting = None
        self.entities.update(*self.group.send_home(entities), self.step)
        self.relations.update(*self.group.pool(relations), self.step)
        for parameter, table in self.dense.values():
            if parameter.grad is not None:
                grads = self.group.mean(parameter.grad).reshape(1, -1)
                table.update_all(grads, table.rate_at(self.step))
                parameter.grad = None

    def parameters(self) -> dict[str, Tensor]:
        """Live views, so copying into them restores a state."""
        return {"entities": self.entities.values, **self.modules.state_dict()}

    def moments(self) -> dict[str, Tensor]:
        """What only further steps need: the optimisers' state, and any slack."""
        tables = {"entities": self.entities, "scorer.relation": self.relations}
        tables |= {name: table for name, (_, table) in self.dense.items()}
        slack = {}
        if self.slack is not None:
            tables["slack"], slack["slack"] = self.slack, self.slack.values
        return slack | {
            f"moment{i}.{name}": moment
            for name, table in tables.items()
            for i, moment in enumerate(table.optimizer_state())
        }

    def release(self) -> None:
        """Free what only further steps would need."""
        del self.dealer
        self.entities.moments.clear()
        self.relations.moments.clear()

    def model(self) -> LinkModel:
        """The model as it stands, which shares its parameters with training. For one rank only."""
        table = self.entities.values
        model = LinkModel(
            self.schema, self.scorer, self.encoding.everything(table) if self.encoding else table
        )
        model.fused = self.uses_kernels
        return model


def _joined(one: Gradients, other: Gradients) -> Gradients:
    return np.append(one[0], other[0]), torch.cat([one[1], other[1]]), np.append(one[2], other[2])
