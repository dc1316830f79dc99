"""Reads a DGL graph's split from its masks."""

import dgl
import numpy as np

from dglwa._kernels.search import locate
from dglwa.errors import InputError
from dglwa.graph.edges import MASKS, edge_feature
from dglwa.graph.restatements import Restatements
from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples

UNUSED, TRAIN, VALID, TEST = -1, 0, 1, 2


def read_masks(graph: dgl.DGLGraph, schema: Schema, triples: Triples) -> np.ndarray | None:
    """Each edge's split, or None if there are no masks. It takes `with_reverse_features`' view.

    Where an edge type has no `train_mask`, its edges are for training unless a mask holds them
    out, or holds out a triple that they restate.
    """
    masks = [edge_feature(graph, *names, missing=-1) for names in MASKS.values()]
    if all(mask is None for mask in masks):
        return None
    train, valid, test = (np.full(len(triples), -1) if mask is None else mask for mask in masks)
    split = np.select([test > 0, valid > 0, train != 0], [TEST, VALID, TRAIN], UNUSED)
    in_several = np.sum([mask > 0 for mask in (train, valid, test)], 0) > 1
    is_loop = triples.head == triples.tail
    if (in_several & ~is_loop).any():
        raise InputError("Some edges are in more than one of train_mask, val_mask and test_mask.")
    split[in_several] = TRAIN  # dgl.add_self_loop fills every mask with ones

    # In a type that was split and then doubled, a pair listed both ways could be in two splits.
    types = graph.canonical_etypes
    is_doubled = np.repeat([t in graph.doubled for t in types], [graph.num_edges(t) for t in types])
    follows = (train < 0) & (valid < 0) & (test < 0) | is_doubled
    is_held_out = split > TRAIN
    if follows.any() and is_held_out.any():
        facts = Restatements.find(schema, triples).keys(triples)
        held_out, first = np.unique(facts[is_held_out], return_index=True)
        original = locate(held_out, facts)
        follows &= (original >= 0) & (split != UNUSED)
        split[follows] = split[is_held_out][first[original[follows]]]
    return split
