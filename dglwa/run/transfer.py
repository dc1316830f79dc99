"""Puts a run's trained parameters to new use: as the start of another, or on another graph."""

from dataclasses import replace

import dgl
import numpy as np
import torch
from torch import nn

from dglwa.arrays import inside
from dglwa.data.load import load_flat
from dglwa.errors import InputError
from dglwa.graph.matching import match_entities, match_relations
from dglwa.graph.seen import SeenTriples
from dglwa.nn.link_model import LinkModel
from dglwa.prediction.pipeline import Pipeline
from dglwa.progress import log
from dglwa.rules.rule_base import RuleBase
from dglwa.run.weights import training_graph, with_rule_weights
from dglwa.storage.folder import RunFolder
from dglwa.storage.start import Start
from dglwa.storage.state import RunState, context_of, restore
from dglwa.training.encoding import Encoding
from dglwa.training.parts import build_modules
from dglwa.training.trainer import Trainer


def seen_by(earlier: Start) -> SeenTriples:
    """The training triples of a run, and of every run that it started from."""
    seen, path, visited = earlier.seen, earlier.config.warm_start, set()
    while not earlier.seen and path and path not in visited:  # up to format 3, only a path was kept
        visited.add(path)
        if not RunFolder(path).has("graph"):
            log.warning(
                "The earlier run started from %s, which is gone. Figures may be high.", path
            )
            break
        ancestor = RunFolder(path).read_start()
        seen = seen.adding(ancestor.flat.schema, ancestor.flat.train)
        path = ancestor.config.warm_start
    return seen.adding(earlier.flat.schema, earlier.flat.train)


def warm_start(trainer: Trainer, earlier: RunState) -> None:
    """Entities and relations that the earlier run knows take its vectors."""
    schema, group = trainer.schema, trainer.group
    entities = match_entities(earlier.flat.schema, schema)
    relations = match_relations(earlier.flat.schema, schema)
    if trainer.options.reciprocal:
        relations = np.append(
            relations, np.where(relations < 0, -1, relations + schema.num_relations)
        )
    is_here, is_kept = (entities >= 0) & (entities % group.size == group.rank), relations >= 0
    vectors = (
        torch.from_numpy(earlier.parameters[name][rows]).to(trainer.device)
        for name, rows in (("entities", is_here), ("scorer.relation", is_kept))
    )
    trainer.entities.values[entities[is_here] // group.size] = next(vectors)
    trainer.relations.values[relations[is_kept]] = next(vectors)
    known = f"{(entities >= 0).sum():,} of {schema.num_entities:,}"
    log.info("%s entities start from the earlier run's vectors.", known)


def on_graph(
    run: RunState, graph: dgl.DGLGraph, encoder: nn.Module | None
) -> tuple[Start, Pipeline]:
    """The graph under the run's relation ids, with its entities as the run's encoder sees them."""
    config, old, flat = run.config, run.flat.schema, load_flat(graph, run.config.data)
    if "inputs.weight" not in run.parameters:
        raise InputError(
            "Only a run with an encoder and node features can score unseen entities. To learn "
            "them, use warm_start."
        )
    width = None if flat.features is None else flat.features.shape[1]
    if (
        width != run.parameters["inputs.weight"].shape[1]
        or flat.schema.node_types != old.node_types
    ):
        raise InputError(
            f"The graph needs the node types {old.node_types}, with "
            'ndata["feat"] as wide as in training.'
        )
    schema = replace(flat.schema, edge_types=old.edge_types)
    flat = flat.with_relations(schema, old.relation_ids(flat.schema.relations))
    start = Start(
        config,
        replace(flat, is_split=True),
        run.start.scaling,
        RuleBase(schema, flat.train, config.rules),
        SeenTriples(),
    )
    start = with_rule_weights(start)
    if run.rules is not None:  # the blend was fitted to these, and now applies them to this graph
        start.rule_base.rules = replace(run.rules, schema=schema)

    modules = build_modules(flat, config, encoder)
    for name, module in modules.items():
        restore(module, inside(name, run.parameters))
    device = run.model.entities.device
    encoding = Encoding(training_graph(start), modules.to(device), config)
    # A new entity of a type without features has no learned vector, only its neighbours.
    table = torch.zeros(encoding.table_rows, run.model.scorer.in_feats)
    if len(table) and len(learned := run.parameters["entities"]):
        ids = match_entities(old, schema)
        table[ids[ids >= 0]] = torch.from_numpy(learned[ids >= 0])
    model = LinkModel(schema, modules["scorer"], encoding.everything(table.to(device)))  # type: ignore[arg-type]
    return start, Pipeline.from_state(run.pipeline.state(), context_of(start, model.eval()))
