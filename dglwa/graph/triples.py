"""The flat view of a graph: one row for each edge."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dglwa._kernels.search import locate
from dglwa.errors import InputError
from dglwa.graph.schema import Schema

SPLITS = ("train", "valid", "test")


def as_weights(values: Any) -> np.ndarray:
    """32-bit floats, unless some value is too small or too large for those, as p-values can be."""
    values, limits = np.asarray(values), np.finfo(np.float32)
    fits = (
        values.dtype != np.float64
        or not (((values > 0) & (values < limits.tiny)) | (values > limits.max)).any()
    )
    return np.require(values, np.float32 if fits else np.float64, ["C", "W"])


def plain(weight: Any) -> float:
    """A weight as the short decimal that the user wrote."""
    return float(str(as_weights(weight)))


@dataclass(frozen=True)
class Triples:
    head: np.ndarray  # int32
    relation: np.ndarray  # int32
    tail: np.ndarray  # int32
    weight: np.ndarray  # see `as_weights`

    @classmethod
    def of(cls, head: Any, relation: Any, tail: Any, weight: Any = None) -> "Triples":
        ids = [np.require(x, np.int32, ["C", "W"]) for x in (head, relation, tail)]
        weight = np.ones(len(ids[0]), np.float32) if weight is None else weight
        return cls(ids[0], ids[1], ids[2], as_weights(weight))

    @classmethod
    def answering(
        cls, schema: Schema, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray
    ) -> "Triples":
        """The triples that these answers make with their queries. It undoes `queries`."""
        asks_head = directed >= schema.num_relations
        head = np.where(asks_head, answer, anchor)
        tail = np.where(asks_head, anchor, answer)
        return cls.of(head, directed % schema.num_relations, tail)

    @classmethod
    def join(cls, parts: Iterable["Triples"]) -> "Triples":
        return cls(*map(np.concatenate, zip(*(part.columns for part in parts), strict=True)))

    @property
    def columns(self) -> tuple[np.ndarray, ...]:
        return self.head, self.relation, self.tail, self.weight

    def __len__(self) -> int:
        return len(self.head)

    def __getitem__(self, rows: Any) -> "Triples":
        return Triples(*(column[rows] for column in self.columns))

    def labelled(self, schema: Schema) -> dict[str, Any]:
        head, tail = schema.entity_labels(self.head), schema.entity_labels(self.tail)
        return {"head": head, "relation": schema.relation_labels(self.relation), "tail": tail}

    def holds(self, one: "Triples") -> bool:
        is_same = (
            (self.head == one.head) & (self.relation == one.relation) & (self.tail == one.tail)
        )
        return bool(is_same.any())

    def degrees(self, schema: Schema) -> np.ndarray:
        """How many ends of triples each entity has."""
        return np.bincount(np.append(self.head, self.tail), minlength=schema.num_entities)

    def has_loops(self, schema: Schema) -> np.ndarray:
        """For each directed relation: whether an entity may be its own answer."""
        looped = self.relation[self.head == self.tail]
        return np.tile(np.bincount(looped, minlength=schema.num_relations), 2) > 0

    def reversed(self) -> "Triples":
        return replace(self, head=self.tail, tail=self.head)

    def renumbered(self, entity: np.ndarray) -> "Triples":
        """Where the entity e has become `entity[e]`."""
        return replace(self, head=entity[self.head], tail=entity[self.tail])

    def sample(self, most: int, seed: int) -> "Triples":
        if len(self) <= most:
            return self
        return self[np.sort(np.random.default_rng(seed).choice(len(self), most, replace=False))]

    def keys(self, schema: Schema) -> np.ndarray:
        """One integer for each distinct triple."""
        return schema.key(self.head, self.relation, self.tail)

    def pair_keys(self, schema: Schema) -> np.ndarray:
        return self.head.astype(np.int64) * schema.num_entities + self.tail

    def queries(self, schema: Schema) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Anchor, directed relation and answer: every tail query, then every head query."""
        directed = np.concatenate([self.relation, self.relation + schema.num_relations])
        return (
            np.concatenate([self.head, self.tail]),
            directed,
            np.concatenate([self.tail, self.head]),
        )

    def merged(self, schema: Schema, how: str = "mean") -> tuple["Triples", np.ndarray | None]:
        """Each triple once, where it first stood; and, if any repeated, each row's new place."""
        keys = self.keys(schema)
        ordered = np.sort(keys)
        repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
        if not len(repeated):
            return self, None
        group = locate(repeated, keys)
        rows = np.flatnonzero(group >= 0)
        group = group[rows]
        first = rows[np.unique(group, return_index=True)[1]]
        combined = np.zeros(len(first))
        (np.maximum if how == "max" else np.add).at(
            combined, group, self.weight[rows].astype(float)
        )
        weight = self.weight.copy()
        weight[first] = combined / np.bincount(group) if how == "mean" else combined
        keep = np.ones(len(self), bool)
        keep[rows], keep[first] = False, True
        place = np.cumsum(keep, dtype=np.int32) - 1
        place[rows] = place[first][group]
        return replace(self, weight=weight)[keep], place

    def differing_repeats(self, place: np.ndarray) -> "Triples | None":
        """Given `merged`'s places: each distinct row of the triples that have several weights."""
        rows = np.flatnonzero(np.bincount(place)[place] > 1)
        order = rows[np.lexsort((self.weight[rows], place[rows]))]
        is_new = np.append(True, (np.diff(place[order]) != 0) | (np.diff(self.weight[order]) != 0))
        rows = np.sort(order[is_new])
        return self[rows[np.bincount(place[rows])[place[rows]] > 1]] or None


@dataclass(frozen=True)
class Times:
    """When each row was stated, as it was read: before any merging, mirroring or splitting."""

    rows: Triples
    time: np.ndarray  # NaN where a row has none

    def earliest(self, own_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """For each of `keys`, the first time among the rows with that key; NaN if there is none."""
        distinct, group = np.unique(own_keys, return_inverse=True)
        first = np.full(len(distinct) + 1, np.nan)  # the last is for the keys that no row has
        np.fmin.at(first, group, self.time)
        return first[locate(distinct, keys)]


@dataclass(frozen=True)
class FlatGraph:
    """A schema with its triples. Until it is split, they all stand in `train`."""

    schema: Schema
    train: Triples
    valid: Triples
    test: Triples
    is_split: bool = True
    notes: tuple[str, ...] = ()  # how it was read and split
    features: np.ndarray | None = None  # (entities, any width), for encoders
    repeats: Triples | None = None  # the rows behind each triple whose weight is their mean
    undirected: tuple[int, ...] = ()  # the relations whose file says so
    non_links: dict[str, Triples] = field(default_factory=dict)  # by split: the rows of weight 0
    feature_names: tuple[str, ...] = ()  # of the columns of `features`, if a node table gave them
    times: Times | None = None  # only until it is split: a run does not keep them
    # After a split by entity, for valid and test: the links that their entities arrive with.
    arriving: dict[str, Triples] = field(default_factory=dict)
    unjudged: Triples | None = None  # facts in no split, which only filter ranks; no run keeps them

    @classmethod
    def whole(cls, schema: Schema, triples: Triples) -> "FlatGraph":
        return cls(schema, triples, triples[:0], triples[:0], is_split=False)

    @property
    def splits(self) -> dict[str, Triples]:
        return {name: getattr(self, name) for name in SPLITS}

    def everything(self) -> Triples:
        """Every fact: those of the splits in order, and then any that entities arrive with."""
        parts = [*self.splits.values(), *self.arriving.values(), *filter(None, [self.unjudged])]
        return Triples.join(parts) if self.is_split else self.train

    def rows(self) -> Triples:
        """Every fact, and every known non-link."""
        facts = self.everything()
        return Triples.join([facts, *self.non_links.values()]) if self.non_links else facts

    def with_non_links_apart(self) -> "FlatGraph":
        """A weight of 0 says that there is no link, so such rows leave the splits."""
        non_links = {
            name: part[part.weight == 0]
            for name, part in self.splits.items()
            if not part.weight.all()
        }
        if not non_links:
            return self
        facts = {name: part[part.weight > 0] for name, part in self.splits.items()}
        if not len(facts["train"]):
            raise InputError("Every training weight is 0, which says that there is no link.")
        return self.with_splits(**facts, non_links=non_links).noting(
            f"{sum(map(len, non_links.values())):,} rows of weight 0 are known non-links: they "
            "are never taken as true, and serve as negatives."
        )

    def mirrored(self, relations: Sequence[int] | None = None) -> "FlatGraph":
        """With each missing reverse of these relations, or of all, in the split of its triple."""
        schema, splits, whole = self.schema, {}, self.everything()
        is_mirrored = np.equal(*schema.answer_types.reshape(2, -1))
        if relations is not None:
            is_mirrored &= np.isin(np.arange(schema.num_relations), relations)
        if not whole.weight.all():  # a pair that is a link one way round is no non-link the other
            links = whole[(whole.weight > 0) & is_mirrored[whole.relation]].reversed().keys(schema)
            is_kept = {
                n: (p.weight > 0) | ~np.isin(p.keys(schema), links) for n, p in self.splits.items()
            }
            if not all(rows.all() for rows in is_kept.values()):
                return self.with_splits(
                    **{n: self.splits[n][rows] for n, rows in is_kept.items()}
                ).mirrored(relations)
        known = np.sort(whole.keys(schema))
        for name, part in self.splits.items():
            reverse = part[is_mirrored[part.relation]].reversed()
            splits[name] = Triples.join([part, reverse[locate(known, reverse.keys(schema)) < 0]])
        if not (added := sum(map(len, splits.values())) - len(known)):
            return self
        return self.with_splits(**splits).noting(
            f"Taken as undirected, so {added:,} reversed triples were added. To keep the "
            "directions, set data.undirected = false."
        )

    def training_rows(self) -> Triples:
        """The training triples as they were read, with repeats apart."""
        if self.repeats is None:
            return self.train
        merged, repeated = self.train.keys(self.schema), self.repeats.keys(self.schema)
        place = locate(distinct := np.unique(repeated), merged)
        is_in_train = np.isin(repeated, distinct[place[place >= 0]])
        return Triples.join([self.train[place < 0], self.repeats[is_in_train]])

    def with_relations(self, schema: Schema, relation: np.ndarray) -> "FlatGraph":
        """Under another schema, where this one's relation r is `relation[r]`."""
        moved = self.with_triples(lambda part: replace(part, relation=relation[part.relation]))
        return replace(moved, schema=schema, repeats=None, undirected=())

    def with_triples(self, change: Callable[[Triples], Triples]) -> "FlatGraph":
        """With the same change of ids made to all the triples that it holds."""
        splits, non_links, arriving = (
            {name: change(part) for name, part in parts.items()}
            for parts in (self.splits, self.non_links, self.arriving)
        )
        return self.with_splits(
            **splits,
            non_links=non_links,
            arriving=arriving,
            repeats=self.repeats and change(self.repeats),
            times=self.times and replace(self.times, rows=change(self.times.rows)),
        )

    def with_splits(self, **splits: Any) -> "FlatGraph":
        return replace(self, **splits)

    def noting(self, *notes: str) -> "FlatGraph":
        return replace(self, notes=self.notes + notes)
