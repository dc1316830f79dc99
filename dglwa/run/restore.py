"""Puts a run's trained parameters to new use: in modules, on another graph, or as a start."""

from dataclasses import replace
from typing import TypeVar

import dgl
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import nn

from dglwa.data.load import load_flat
from dglwa.errors import InputError
from dglwa.graph.schema import Schema
from dglwa.graph.triples import FlatGraph, Triples
from dglwa.nn.model import Model
from dglwa.progress import log
from dglwa.run.folder import Arrays, inside
from dglwa.run.trained import Trained, training_weights
from dglwa.training.encoding import Encoding
from dglwa.training.learner import Learner, build_modules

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
    splits = {
        name: replace(part, relation=relation[part.relation]) for name, part in flat.splits.items()
    }
    flat = replace(
        flat, schema=replace(flat.schema, edge_types=old.edge_types), is_split=True, repeats=None
    ).with_splits(**splits)
    modules = build_modules(flat, run.config, encoder)
    for name, module in modules.items():
        restore(module, inside(name, run.arrays))
    weight = training_weights(flat, run.scaling, run.config)[0]
    scaled = replace(flat, train=replace(flat.train, weight=weight))
    device = run.model.entities.device
    vectors = Encoding(scaled, modules.to(device), run.config).everything(
        torch.empty(0, device=device)
    )
    return flat, Model(flat.schema, run.model.scorer, vectors)


def _new_ids(old: Schema, new: Schema) -> tuple[np.ndarray, np.ndarray]:
    """The new id of each old entity and relation, or -1."""
    pairs = ((old.entities, new.entities), (pa.array(old.relations), pa.array(new.relations)))
    entities, relations = (np.array(pc.index_in(*pair).fill_null(-1)) for pair in pairs)
    return entities, relations


def trained_on(earlier: Trained, schema: Schema) -> Triples:
    """An earlier run's training triples in a new graph's ids. Holding one out would leak."""
    entities, relations = _new_ids(earlier.flat.schema, schema)
    old = earlier.flat.train
    moved = Triples.of(entities[old.head], relations[old.relation], entities[old.tail])
    return moved[(moved.head >= 0) & (moved.relation >= 0) & (moved.tail >= 0)]


def warm_start(learner: Learner, earlier: Trained) -> None:
    entities, relations = _new_ids(earlier.flat.schema, learner.schema)
    if learner.options.reciprocal:
        relations = np.append(
            relations, np.where(relations < 0, -1, relations + learner.schema.num_relations)
        )
    here = (entities >= 0) & (entities % learner.team.size == learner.team.rank)
    copies = [
        (
            learner.entities.values,
            entities[here] // learner.team.size,
            earlier.arrays["entities"][here],
        ),
        (
            learner.relations.values,
            relations[relations >= 0],
            earlier.arrays["scorer.relation"][relations >= 0],
        ),
    ]
    for table, rows, values in copies:
        table[rows] = torch.from_numpy(values).to(table.device)
    log.info(
        "%s of %s entities start from the earlier run's vectors.",
        f"{(entities >= 0).sum():,}",
        f"{learner.schema.num_entities:,}",
    )
