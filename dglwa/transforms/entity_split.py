"""Holds out whole entities, which then arrive with about half of their links."""

import numpy as np

from dglwa.errors import InputError
from dglwa.graph.triples import SPLITS, FlatGraph, Triples


def split_by_entity(
    graph: FlatGraph,
    tickets: tuple[np.ndarray, np.ndarray],
    is_seen: np.ndarray,
    is_asked: np.ndarray,
    shares: np.ndarray,
    max_held_out: int,
) -> FlatGraph:
    """`tickets` are random numbers for the triples, equal among restatements, and for the entities.

    Each triple of valid or test joins one held-out entity to one that training knows. A link
    between two that it does not know arrives with the later of them.
    """
    triples, count = graph.train, graph.schema.num_entities
    # Facts stand for their triples from here on, in random order.
    _, first, fact = np.unique(tickets[0], return_index=True, return_inverse=True)
    facts, asked = triples[first], np.bincount(fact, is_asked)
    is_kept = np.zeros(count, bool)
    is_kept[triples.head[is_seen]] = is_kept[triples.tail[is_seen]] = True
    entity_split = _draw(facts, asked, tickets[1], is_kept, shares, max_held_out)
    _keep_every_relation(triples, entity_split)
    # An entity that has nothing to be asked about is of more use in training.
    entity_split[_ends(facts[_asked_for(facts, asked, entity_split)], count) == 0] = 0

    is_evaluated = _asked_for(facts, asked, entity_split)[fact]
    split = _split_of(triples, entity_split)
    parts = {"train": triples[split == 0]}
    parts |= {name: triples[(split == i) & is_evaluated] for i, name in enumerate(SPLITS) if i}
    if any(share and not parts[name] for name, share in zip(SPLITS[1:], shares, strict=True)):
        raise InputError(
            "Too few entities can be held out: each needs two links to entities that stay in "
            "training. Use --split random, or raise data.valid and data.test."
        )
    arriving = {name: triples[(split == i) & ~is_evaluated] for i, name in enumerate(SPLITS) if i}
    non_links = {}
    if false := graph.non_links.get("train"):
        own = _split_of(false, entity_split)
        non_links = {name: false[own == i] for i, name in enumerate(SPLITS) if (own == i).any()}
    held_out = "; ".join(
        f"{len(parts[name]):,} {name}, of {(entity_split == i).sum():,} entities that arrive "
        f"with {len(arriving[name]):,} more"
        for i, name in enumerate(SPLITS)
        if i
    )
    graph = graph.with_splits(**parts, is_split=True, arriving=arriving, non_links=non_links)
    return graph.noting(f"Split by entity: {len(graph.train):,} train; {held_out}.")


def _ends(facts: Triples, count: int, weight: np.ndarray | None = None) -> np.ndarray:
    """Each entity's number of facts, or the sum of their weights."""
    return np.bincount(facts.head, weight, count) + np.bincount(facts.tail, weight, count)


def _split_of(triples: Triples, entity_split: np.ndarray) -> np.ndarray:
    return np.maximum(entity_split[triples.head], entity_split[triples.tail])


def _draw(
    facts: Triples,
    asked: np.ndarray,
    tickets: np.ndarray,
    is_kept: np.ndarray,
    shares: np.ndarray,
    most: int,
) -> np.ndarray:
    """Each entity's split. The shares are of the entities that could be held out."""
    count, is_link = len(tickets), facts.head != facts.tail
    size = _ends(facts[is_link], count, asked[is_link]) / 2  # about what it would put in its split
    is_eligible = (_ends(facts[is_link], count) >= 2) & (size > 0) & (size <= most) & ~is_kept
    drawn = np.flatnonzero(is_eligible)
    drawn = drawn[np.argsort(tickets[drawn])]
    wanted, entity_split = np.ceil(shares * len(drawn)).astype(int), np.zeros(count, np.int8)
    for split in (2, 1):
        taken = drawn[: wanted[split - 1]]
        taken = taken[size[taken].cumsum() <= most]
        entity_split[taken], drawn = split, drawn[len(taken) :]
    return entity_split


def _keep_every_relation(triples: Triples, entity_split: np.ndarray) -> None:
    """A relation that training would lose gets the ends of one of its triples back."""
    trained = triples.relation[_split_of(triples, entity_split) == 0]
    lost = triples[~np.isin(triples.relation, trained)]
    order = np.lexsort((_split_of(lost, entity_split), lost.relation))
    kept = lost[order[np.unique(lost.relation[order], return_index=True)[1]]]
    entity_split[kept.head] = entity_split[kept.tail] = 0


def _asked_for(facts: Triples, asked: np.ndarray, entity_split: np.ndarray) -> np.ndarray:
    """Which facts are evaluated: half of an entity's, leaving it a link to a known entity."""
    count, is_link = len(entity_split), facts.head != facts.tail
    is_known = _ends(facts[is_link & (_split_of(facts, entity_split) == 0)], count) > 0
    owner = np.where(is_known[facts.head], facts.tail, facts.head)
    is_anchored = (entity_split[owner] > 0) & (is_known[facts.head] | is_known[facts.tail])
    half = (_ends(facts[is_link & (asked > 0)], count) + 1) // 2
    half = np.minimum(half, _ends(facts[is_link], count) // 2)
    quota = np.minimum(half, np.bincount(owner[is_anchored], minlength=count) - 1)
    rows = np.flatnonzero(is_anchored & (asked > 0))
    rows = rows[np.argsort(owner[rows], kind="stable")]
    turn = np.arange(len(rows)) - np.searchsorted(owner[rows], owner[rows])
    is_evaluated = np.zeros(len(facts), bool)
    is_evaluated[rows[turn < quota[owner[rows]]]] = True
    return is_evaluated
