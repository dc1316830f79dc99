"""Reads a DGL graph's split from its masks."""

import dgl
import numpy as np

from dglwa._kernels.search import locate
from dglwa.errors import InputError
from dglwa.graph.edges import edge_feature, mirrored_half
from dglwa.graph.restatements import Restatements
from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples

MASKS = {"train": ("train_mask",), "valid": ("val_mask", "valid_mask"), "test": ("test_mask",)}
UNUSED, TRAIN, VALID, TEST = -1, 0, 1, 2


def read_masks(graph: dgl.DGLGraph, schema: Schema, triples: Triples) -> np.ndarray | None:
    """The split of each edge, or None if the graph has no masks.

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

    follows = (train < 0) & (valid < 0) & (test < 0) | _made_undirected(graph, triples, split)
    is_held_out = split > TRAIN
    if follows.any() and is_held_out.any():
        facts = Restatements.find(schema, triples).keys(triples)
        held_out, first = np.unique(facts[is_held_out], return_index=True)
        original = locate(held_out, facts)
        follows &= (original >= 0) & (split != UNUSED)
        split[follows] = split[is_held_out][first[original[follows]]]
    return split


def _made_undirected(graph: dgl.DGLGraph, triples: Triples, split: np.ndarray) -> np.ndarray:
    """The edges of types that were doubled with their reverses after they had been split.

    A pair that was listed both ways, in two splits, would now stand whole in each.
    """
    sizes = [graph.num_edges(edge_type) for edge_type in graph.canonical_etypes]
    is_doubled, start = [], 0
    for edge_type, size in zip(graph.canonical_etypes, sizes, strict=True):
        half = mirrored_half(graph, edge_type)
        halves = (x[start : start + 2 * half].reshape(2, half) for x in (split, triples.relation))
        is_doubled.append(half > 0 and all(np.array_equal(*pair) for pair in halves))
        start += size
    return np.repeat(is_doubled, sizes)
