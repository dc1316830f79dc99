"""Which held-out triples the training graph gives away."""

import numpy as np

from dglwa._kernels.search import locate
from dglwa.graph.triples import FlatGraph, Triples


def leaks(graph: FlatGraph, held_out: Triples) -> tuple[np.ndarray, np.ndarray]:
    """Whether each triple is in train; and whether its reversed pair is, under any relation."""
    schema, involved = graph.schema, np.zeros(graph.schema.num_entities, bool)
    involved[held_out.head] = involved[held_out.tail] = True
    train = graph.train[involved[graph.train.head] & involved[graph.train.tail]]
    direct = locate(np.sort(train.keys(schema)), held_out.keys(schema)) >= 0
    reverse = locate(np.sort(train.pair_keys(schema)), held_out.reversed().pair_keys(schema)) >= 0
    return direct, reverse


def newcomers(graph: FlatGraph) -> np.ndarray:
    """Whether each entity has no training triple."""
    is_new = np.ones(graph.schema.num_entities, bool)
    is_new[graph.train.head] = is_new[graph.train.tail] = False
    return is_new


def unseen(graph: FlatGraph, held_out: Triples) -> np.ndarray:
    """Whether each triple has an entity or a relation that training never meets."""
    entities = ~newcomers(graph)
    relations = np.zeros(graph.schema.num_relations, bool)
    relations[graph.train.relation] = True
    return ~(entities[held_out.head] & entities[held_out.tail] & relations[held_out.relation])
