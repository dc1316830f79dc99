"""Puts a run's trained parameters to new use: in modules, on another graph, or as a start."""

from dataclasses import replace
from typing import TypeVar

import dgl
import numpy as np
import torch
from torch import nn

from dglwa.arrays import Arrays, inside
from dglwa.data.load import load_flat
from dglwa.errors import InputError
from dglwa.graph.matching import match_entities, match_relations
from dglwa.graph.seen import SeenTriples
from dglwa.graph.triples import FlatGraph
from dglwa.nn.link_model import Model
from dglwa.progress import log
from dglwa.storage.folder import RunFolder
from dglwa.storage.state import Trained, training_weights
from dglwa.training.encoding import Encoding
from dglwa.training.trainer import Trainer, build_modules

M = TypeVar("M", bound=nn.Module)


def restore(module: M, arrays: Arrays) -> M:
    try:
        module.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    except RuntimeError as error:
        raise InputError(
            f"The run's parameters do not fit its settings: {' '.join(str(error).split())}"
        ) from None
    return module


def encode_graph(
    run: Trained, graph: dgl.DGLGraph, encoder: nn.Module | None
) -> tuple[FlatGraph, Model]:
    """The graph with the run's relation ids, and its entities as the run's encoder sees them."""
    flat, old = load_flat(graph, run.config.data), run.flat.schema
    if "inputs.weight" not in run.arrays:
        raise InputError(
            "Only a run with an encoder and node features can score unseen entities. To learn "
            "them, use warm_start."
        )
    if (
        flat.features is None
        or flat.features.shape[1] != run.arrays["inputs.weight"].shape[1]
        or flat.schema.node_types != old.node_types
    ):
        raise InputError(
            f"The graph needs the node types {old.node_types}, with "
            'ndata["feat"] as wide as in training.'
        )
    relation = old.relation_ids(flat.schema.relations)
    splits, non_links = (
        {name: replace(part, relation=relation[part.relation]) for name, part in parts.items()}
        for parts in (flat.splits, flat.non_links)
    )
    schema = replace(flat.schema, edge_types=old.edge_types)
    flat = flat.with_splits(
        **splits, schema=schema, is_split=True, repeats=None, non_links=non_links
    )
    modules = build_modules(flat, run.config, encoder)
    for name, module in modules.items():
        restore(module, inside(name, run.arrays))
    weight = training_weights(flat, run.scaling, run.config)[0]
    scaled = replace(flat, train=replace(flat.train, weight=weight))
    device = run.model.entities.device
    encoding = Encoding(scaled, modules.to(device), run.config)
    # A new entity of a type without features has no learned vector, only its neighbours.
    table = torch.zeros(encoding.table_rows, run.model.scorer.in_feats)
    if len(table) and len(learned := run.arrays["entities"]):
        ids = match_entities(old, schema)
        table[ids[ids >= 0]] = torch.from_numpy(learned[ids >= 0])
    return flat, Model(flat.schema, run.model.scorer, encoding.everything(table.to(device)))


def seen_by(earlier: Trained) -> SeenTriples:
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
        seen, path = (
            seen.adding(ancestor.flat.schema, ancestor.flat.train),
            ancestor.config.warm_start,
        )
    return seen.adding(earlier.flat.schema, earlier.flat.train)


def warm_start(trainer: Trainer, earlier: Trained) -> None:
    entities = match_entities(earlier.flat.schema, trainer.schema)
    relations = match_relations(earlier.flat.schema, trainer.schema)
    if trainer.options.reciprocal:
        relations = np.append(
            relations, np.where(relations < 0, -1, relations + trainer.schema.num_relations)
        )
    here = (entities >= 0) & (entities % trainer.group.size == trainer.group.rank)
    copies = [
        (
            trainer.entities.values,
            entities[here] // trainer.group.size,
            earlier.arrays["entities"][here],
        ),
        (
            trainer.relations.values,
            relations[relations >= 0],
            earlier.arrays["scorer.relation"][relations >= 0],
        ),
    ]
    for table, rows, values in copies:
        table[rows] = torch.from_numpy(values).to(table.device)
    log.info(
        "%s of %s entities start from the earlier run's vectors.",
        f"{(entities >= 0).sum():,}",
        f"{trainer.schema.num_entities:,}",
    )
