"""Finds one graph's entities and relations in another, whose ids and types may differ."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.graph.schema import Schema
from dglwa.graph.spelling import normalised


def match_entities(old: Schema, new: Schema) -> np.ndarray:
    """The new id of each old entity, or -1. Labels are compared within each node type."""
    if len(old.node_types) == len(new.node_types) == 1:
        return _places(old.entities, new.entities)
    ids = _places(old.entities, new.entities)  # for the node types that have no namesake
    for node_type in set(old.node_types) & set(new.node_types):
        places = _places(old.bare_labels(node_type), new.bare_labels(node_type))
        ids[old.id_range(node_type)] = np.where(
            places < 0, -1, places + new.id_range(node_type).start
        )
    return ids


def match_relations(old: Schema, new: Schema) -> np.ndarray:
    """The new id of each old relation, or -1: by canonical edge type, or else by name."""
    by_type = {edge_type: i for i, edge_type in enumerate(new.edge_types)}
    known = normalised(pa.array(new.relations, pa.string())).to_pylist()
    by_name = {name: i for i, name in enumerate(known)}
    names = normalised(pa.array(old.relations, pa.string())).to_pylist()
    pairs = zip(old.edge_types, names, strict=True)
    return np.array([by_type.get(edge_type, by_name.get(name, -1)) for edge_type, name in pairs])


def _places(labels: pa.Array, among: pa.Array) -> np.ndarray:
    """A run may hold a label in another Unicode form than a file now gives it."""
    places = np.array(pc.index_in(labels, among).fill_null(-1))
    if (missing := places < 0).any():
        composed = pc.index_in(normalised(labels.filter(missing)), normalised(among))
        places[missing] = composed.fill_null(-1)
    return places
