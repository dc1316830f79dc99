"""Brings more facts into a trained embedding. Only entity vectors move, so its scorer stays."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from dglwa.arrays import Arrays
from dglwa.config.settings import Config
from dglwa.graph.triples import FlatGraph, Triples
from dglwa.progress import counted, log
from dglwa.rules.inferred import Inferred
from dglwa.rules.rule_base import RuleBase
from dglwa.run.methods import groundings
from dglwa.run.weights import training_graph, with_rule_weights
from dglwa.storage.start import Start
from dglwa.training.loop import State, train
from dglwa.training.trainer import Trainer

_LEAST_HELD_OUT = 0.03  # of the facts; fewer do not repay training on them all again
_REFIT_EPOCHS = {
    "quick": 0.2,
    "default": 0.5,
    "best": 1.0,
}  # times those of the model that was kept
_NEWCOMER_EPOCHS, _NEWCOMER_RATE = 15, 0.08
_OLD_FOR_A_LINK, _FEWEST_OLD = 8, 5000
_IMMOVABLE = 1e30  # as Adagrad's sum of squares


def with_held_out_facts(
    start: Start, parameters: Arrays, best_epoch: int, encoder: nn.Module | None
) -> Tensor | None:
    """The entity vectors after more training, on the facts that the run held out as well."""
    config, flat = start.config, start.graph_with(*start.own_splits)
    if len(start.flat.train) > (1 - _LEAST_HELD_OUT) * len(flat.train):
        return None
    epochs = max(1, round(_REFIT_EPOCHS[config.effort] * best_epoch))
    log.info("Training on all the facts, held-out ones too, for %s.", counted(epochs, "epoch"))
    config = config.model_copy(update={"epochs": epochs, "decay_epochs": epochs})
    graph = _weighted(start, flat)
    inferred = groundings(start, graph, must_exist=False)  # the new facts may complete every rule
    trainer = _trainer(graph, config, parameters, encoder, inferred)
    if len(trainer.entities.values):
        train(trainer, State())
    return trainer.model().vectors


def with_newcomers(
    start: Start, flat: FlatGraph, parameters: Arrays, is_new: np.ndarray, encoder: nn.Module | None
) -> Tensor:
    """Vectors for the entities of `flat`. New ones are fitted to their links, and old ones stay.

    `parameters` has a row for every entity, whatever the new ones' hold.
    """
    config, graph = start.config, _weighted(start, flat)
    table = torch.from_numpy(parameters["entities"]).clone()
    if len(table):
        table[is_new] = 0
    if config.encoder:  # it makes a vector from the links itself
        return (
            _trainer(graph, config, parameters | {"entities": table.numpy()}, encoder)
            .model()
            .vectors
        )
    is_link = is_new[graph.train.head] | is_new[graph.train.tail]
    if not is_link.any():
        return table
    # Without old facts to be a wrong answer to, a new entity would seem to answer everything.
    others = graph.train[~is_link].sample(_OLD_FOR_A_LINK * int(is_link.sum()) + _FEWEST_OLD, 0)
    links = Triples.join([graph.train[is_link], others])
    update = {"optimizer": "adagrad", "learning_rate": _NEWCOMER_RATE, "decay_epochs": 0}
    config = config.model_copy(update=update | {"epochs": _NEWCOMER_EPOCHS})
    # A start that is not quite 0 keeps two new ends of one link from stalling each other.
    noise = torch.randn(
        int(is_new.sum()), table.shape[1], generator=torch.Generator().manual_seed(0)
    )
    table[is_new] = 1e-3 * noise
    trainer = _trainer(
        replace(graph, train=links), config, parameters | {"entities": table.numpy()}
    )
    trainer.entities.optimizer_state()[0][~is_new] = _IMMOVABLE
    train(trainer, State())
    # Fitted to so few links, they grow long, and would then lead every other entity's answers.
    learned, most = trainer.entities.values[is_new].cpu(), _usual_lengths(graph, table, is_new)
    table[is_new] = learned * (most / learned.norm(dim=1)).clamp(max=1)[:, None]
    return table


def _usual_lengths(graph: FlatGraph, table: Tensor, is_new: np.ndarray) -> Tensor:
    """For each new entity, the mean length of the vectors of old ones with about as many links."""
    band = np.log2(1 + graph.train.degrees(graph.schema)).astype(int)
    bands, of_old, counts = np.unique(band[~is_new], return_inverse=True, return_counts=True)
    means = np.bincount(of_old, table[~is_new].norm(dim=1).numpy()) / counts
    return torch.from_numpy(np.interp(band[is_new], bands, means)).float()


def _weighted(start: Start, flat: FlatGraph) -> FlatGraph:
    """With the weights that the run's loss would have given it."""
    rules = start.rule_base.rules
    rules = None if rules is None else replace(rules, schema=flat.schema)
    rule_base = RuleBase(flat.schema, flat.train, start.config.rules, rules)
    return training_graph(with_rule_weights(replace(start, flat=flat, rule_base=rule_base)))


def _trainer(
    graph: FlatGraph,
    config: Config,
    parameters: Arrays,
    encoder: nn.Module | None = None,
    inferred: Inferred | None = None,
) -> Trainer:
    trainer = Trainer(graph, config, encoder=deepcopy(encoder), inferred=inferred)
    for name, values in trainer.parameters().items():
        values.copy_(torch.from_numpy(parameters[name]))
    trainer.moves_only_entities = True
    trainer.modules.eval()
    return trainer
