"""Puts a run's trained parameters to new use: as the start of another, or on another graph."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from dglwa.arrays import Arrays
from dglwa.data.grow import grow
from dglwa.data.load import load_flat
from dglwa.data.options import OF_WEIGHTS, DataOptions
from dglwa.errors import InputError
from dglwa.graph.matching import match_entities, match_relations
from dglwa.graph.seen import SeenTriples
from dglwa.graph.triples import FlatGraph
from dglwa.nn.link_model import LinkModel
from dglwa.prediction.pipeline import Pipeline
from dglwa.progress import log
from dglwa.run.refit import with_newcomers
from dglwa.storage.folder import RunFolder
from dglwa.storage.start import Start
from dglwa.storage.state import RunState, with_vectors
from dglwa.training.encoding import lacks_features
from dglwa.training.trainer import Trainer

Moved = tuple[Start, Arrays, Pipeline]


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
    return seen.adding(earlier.flat.schema, earlier.graph_with().train)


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


def on_graph(run: RunState, source: Any, encoder: nn.Module | None) -> Moved:
    """Another graph under the run's relation ids. Its entities may all be new."""
    config, old = run.config, run.flat.schema
    flat = load_flat(source, config.data.model_copy(update={"nodes": DataOptions().nodes}))
    if flat.schema.node_types != old.node_types:
        raise InputError(f"The graph needs the node types {old.node_types}, as in training.")
    schema = replace(flat.schema, edge_types=old.edge_types)
    flat = flat.with_relations(schema, old.relation_ids(flat.schema.relations))
    flat = replace(flat, is_split=True)
    if "inputs.weight" not in run.parameters:
        pipeline = run.pipeline.without_embedding(run.start.held_out.triples("valid"))
        return _moved(run, pipeline, flat, None, {})
    width = None if flat.features is None else flat.features.shape[1]
    if width != run.parameters["inputs.weight"].shape[1]:
        raise InputError('The graph needs ndata["feat"] as wide as in training.')
    return _with_embedding(run, run.pipeline, flat, match_entities(old, schema), encoder)


def adding(run: RunState, facts: Any, options: DataOptions, encoder: nn.Module | None) -> Moved:
    """The graph that the run answers from, with more facts and any entities that they bring."""
    scale = run.config.data.model_dump(include=OF_WEIGHTS)
    options = DataOptions.parse(scale | options.model_dump(exclude_unset=True))
    grown = grow(run.served.context.flat, facts, options)
    for note in grown.notes:
        log.info(note)
    if run.served_model is None:
        return _moved(run, run.served, grown.graph, None, {})
    return _with_embedding(run, run.served, grown.graph, grown.new_ids, encoder)


def _with_embedding(
    run: RunState, pipeline: Pipeline, flat: FlatGraph, ids: np.ndarray, encoder: nn.Module | None
) -> Moved:
    """`ids` has each of the run's entities' id in the new graph, or -1."""
    model, count = cast(LinkModel, pipeline.context.model), flat.schema.num_entities
    learned = run.parameters["entities"] if run.config.encoder else model.vectors.cpu().numpy()
    needs_rows = "inputs.weight" not in run.parameters or lacks_features(flat).any()
    table, is_new = (
        np.zeros((count * needs_rows, learned.shape[1]), np.float32),
        np.ones(count, bool),
    )
    is_new[ids[ids >= 0]] = False
    if len(table) and len(learned):
        table[ids[ids >= 0]] = learned[ids >= 0]
    parameters = {name: x for name, x in run.parameters.items() if name != "served"}
    parameters["entities"] = table
    vectors = with_newcomers(run.start, flat, parameters, is_new, encoder)
    if not run.config.encoder:
        parameters["entities"] = vectors.numpy()
    model = with_vectors(model, flat.schema, vectors.to(model.entities.device))
    return _moved(run, pipeline, flat, model, parameters)


def _moved(
    run: RunState, pipeline: Pipeline, flat: FlatGraph, model: LinkModel | None, parameters: Arrays
) -> Moved:
    context = pipeline.context.moved(flat, model)
    start = Start(run.config, flat, run.start.scaling, context.rule_base, run.start.seen)
    return start, parameters, pipeline.moved(context)
