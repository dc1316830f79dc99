"""The names and types behind entity and relation ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.errors import InputError, unknown
from dglwa.graph import label_index
from dglwa.graph.label_index import LabelIndex
from dglwa.graph.spelling import normalised
from dglwa.lazy import cached_property

ENTITY = "entity"  # the node type of a graph that has only one


@dataclass(frozen=True)
class Schema:
    """Entities are numbered a node type at a time, so that each type is a range of ids.

    Relation r asks for tails. The directed relation r + num_relations asks for its heads.
    """

    entities: pa.Array  # a distinct label for each id
    node_types: list[str]
    offsets: list[int]  # type i holds the ids from offsets[i] up to offsets[i + 1]
    edge_types: list[tuple[str, str, str]]
    # How the user's DGL graph, if there was one, held these:
    is_homogeneous: bool = False  # all node types as one, told apart by a feature
    is_numbered: bool = False  # all relations as one edge type, numbered by a feature
    has_node_ids: bool = False  # with `dgl.NID`, which refers to some other graph
    # By entity id, with nulls; or None if no entity has one. Unlike labels, names may repeat.
    names: pa.Array | None = None
    texts: pa.Array | None = None

    @classmethod
    def untyped(cls, entities: pa.Array, relations: Sequence[str]) -> "Schema":
        return cls(entities, [ENTITY], [0, len(entities)], [(ENTITY, r, ENTITY) for r in relations])

    def __post_init__(self) -> None:
        if 2 * self.num_relations * self.num_entities**2 >= 2**63:
            raise InputError(
                f"{self.num_entities:,} entities and {self.num_relations:,} relations are past the "
                "limit: entities squared, times relations, must stay under 4.6e18."
            )

    @property
    def num_entities(self) -> int:
        return len(self.entities)

    @property
    def num_relations(self) -> int:
        return len(self.edge_types)

    @cached_property
    def relations(self) -> list[str]:
        """Edge type names or, where two share one, `source:name:target`."""
        names = [name for _, name, _ in self.edge_types]
        return names if len(set(names)) == len(names) else [":".join(t) for t in self.edge_types]

    @cached_property
    def relation_names(self) -> dict[str, list[int]]:
        """The relations that each label or bare name stands for."""
        found: dict[str, list[int]] = {}
        for number, ((_, name, _), label) in enumerate(
            zip(self.edge_types, self.relations, strict=True)
        ):
            for key in {name, label}:
                found.setdefault(key, []).append(number)
        return found

    @cached_property
    def _sole_names(self) -> tuple[pa.Array, np.ndarray]:
        """Those that stand for one relation each, and its number."""
        sole = {name: ids[0] for name, ids in self.relation_names.items() if len(ids) == 1}
        return pa.array(list(sole), pa.string()), np.array(list(sole.values()), np.int32)

    @cached_property
    def shares_labels(self) -> bool:
        """Whether two node types have a label in common, so that all go by `type:label`."""
        parts = {f"{t}:": self.entities[self.id_range(t)] for t in self.node_types}
        if len(parts) == 1 or any(
            pc.all(pc.starts_with(labels, prefix)).as_py() is False
            for prefix, labels in parts.items()
        ):
            return False
        # Labels such as `Gene::100` start with their type and need no other.
        bare = [pc.utf8_slice_codeunits(labels, len(prefix)) for prefix, labels in parts.items()]
        return len(pa.concat_arrays(bare).unique()) < self.num_entities

    @cached_property
    def _index(self) -> LabelIndex:
        return LabelIndex(self.entities)

    @cached_property
    def _composed(self) -> LabelIndex:
        """The labels as queries are compared with them. A DGL graph's may be in another form."""
        return LabelIndex(normalised(self.entities))

    @cached_property
    def label_places(self) -> dict[tuple[str, int], np.ndarray | None]:
        """A cache: by node type and table of node labels, where each of those labels stands."""
        return {}

    @cached_property
    def relation_numbers(self) -> np.ndarray:
        """What each relation is called in a homogeneous graph. DGL numbers them in sorted order."""
        if self.is_numbered:
            return np.array([int(name) for _, name, _ in self.edge_types])
        return np.argsort(sorted(range(self.num_relations), key=self.edge_types.__getitem__))

    @cached_property
    def answer_types(self) -> np.ndarray:
        """The node type that answers each directed relation."""
        number = {name: i for i, name in enumerate(self.node_types)}
        return np.array([number[t[side]] for side in (2, 0) for t in self.edge_types], np.int32)

    def id_range(self, node_type: str) -> slice:
        place = self.node_types.index(node_type)
        return slice(self.offsets[place], self.offsets[place + 1])

    def bare_labels(self, node_type: str) -> pa.Array:
        """One type's labels, without the `type:` that they have where types share a label."""
        labels = self.entities[self.id_range(node_type)]
        return pc.utf8_slice_codeunits(labels, len(node_type) + 1) if self.shares_labels else labels

    def types_of(self, ids: np.ndarray) -> np.ndarray:
        """The number of each entity's node type, and -1 for the id -1."""
        return np.searchsorted(self.offsets, ids, "right") - 1

    def answer_range(self, directed: Any) -> tuple[Any, Any]:
        offsets = np.array(self.offsets, np.int32)
        return offsets[self.answer_types][directed], offsets[self.answer_types + 1][directed]

    def inverse(self, directed: Any) -> Any:
        return (directed + self.num_relations) % (2 * self.num_relations)

    @staticmethod
    def distinct_by_relation(anchor: np.ndarray, directed: np.ndarray) -> tuple[np.ndarray, ...]:
        """`distinct`, with each relation's queries together, as sources answer them soonest."""
        keys, place = np.unique(directed.astype(np.int64) << 32 | anchor, return_inverse=True)
        return keys.astype(np.int32), (keys >> 32).astype(np.int32), place

    def distinct(self, anchor: np.ndarray, directed: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each query once, and the place of each given one among those."""
        _, first, place = np.unique(self.key(anchor, directed), True, True)
        return anchor[first], directed[first], place

    def key(
        self, anchor: np.ndarray, directed: np.ndarray | int, answer: np.ndarray | int = 0
    ) -> np.ndarray:
        """One integer for each query and answer, in the order of anchor, relation and answer."""
        query = anchor.astype(np.int64) * (2 * self.num_relations) + directed
        return query * self.num_entities + answer

    def entity_labels(self, ids: Any) -> pa.Array:
        return self.entities.take(ids)

    def entity_names(self, ids: Any) -> pa.Array:
        """Each entity's name, or its label where it has none."""
        labels = self.entity_labels(ids)
        return labels if self.names is None else pc.coalesce(self.names.take(ids), labels)

    def relation_labels(self, ids: Any) -> pa.Array:
        return pa.array(self.relations, pa.string()).take(ids)

    def label_of(self, given: Any, directed: int) -> Any:
        """A tensor is the id of a node that answers `directed`, and anything else is its label."""
        if not hasattr(given, "is_cuda"):
            return given
        low, high = (0, self.num_entities) if self.is_homogeneous else self.answer_range(directed)
        if not 0 <= int(given) < high - low:
            raise InputError(f"There is no node {int(given)}: that type has {high - low:,}.")
        return self.entities[int(low) + int(given)].as_py()

    def relation_ids(self, labels: Any) -> np.ndarray:
        """A canonical edge type serves as well as its label, and so does its name if unique."""
        if isinstance(labels, list) and any(isinstance(x, tuple) for x in labels):
            names = dict(zip(self.edge_types, self.relations, strict=True))
            labels = [names.get(x, x) if isinstance(x, tuple) else x for x in labels]
        labels = _text(labels)
        known, numbers = self._sole_names
        places = label_index.places(labels, known)
        if (missing := places < 0).any():
            places[missing] = label_index.places(
                normalised(labels.filter(missing)), normalised(known)
            )
        for row in np.flatnonzero(places < 0)[:1]:
            if several := self.relation_names.get(label := labels[row].as_py()):
                listed = ", ".join(self.relations[number] for number in several)
                raise InputError(f"{label!r} joins several pairs of types. Choose from: {listed}.")
            raise _unknown("relation", labels, places < 0, known)
        return numbers[places]

    def entity_ids(self, labels: Any, directed: np.ndarray | None = None) -> np.ndarray:
        """The ids of labels or, where no label matches, of names.

        Given the relations that they answer, `type:` may be left off, and only the names of the
        right type count.
        """
        labels = _text(labels)
        is_typed = directed is not None and len(self.node_types) > 1
        types = self.answer_types[directed] if is_typed else None
        ids = self.find_entities(labels, types)
        if (ids < 0).any():
            named = [] if self.names is None else [self.names.drop_null()]
            raise _unknown("entity", labels, ids < 0, pa.concat_arrays([self.entities, *named]))
        if directed is not None and types is not None:
            for i in np.flatnonzero(self.types_of(ids) != types)[:1]:
                raise InputError(
                    f"{self.relations[directed[i] % self.num_relations]!r} needs a "
                    f"{self.node_types[types[i]]} there, and '{labels[i]}' is not one."
                )
        return ids

    def find_labels(self, labels: Any, types: np.ndarray | None = None) -> np.ndarray:
        """The id of each label, or -1. With `types`, a label may lack its `type:`."""
        labels = _text(labels)
        ids = self._find_spelt(labels, types, self._index)
        if (missing := ids < 0).any():
            own = None if types is None else types[missing]
            ids[missing] = self._find_spelt(normalised(labels.filter(missing)), own, self._composed)
        return ids

    def _find_spelt(
        self, labels: pa.Array, types: np.ndarray | None, known: LabelIndex
    ) -> np.ndarray:
        if types is None or len(self.node_types) == 1:
            return known.places(labels)
        typed = pc.binary_join_element_wise(pa.array(self.node_types).take(types), labels, ":")
        with_type, without = known.places(pa.concat_arrays([typed, labels])).reshape(2, -1)
        return np.asarray(np.where(with_type >= 0, with_type, without))

    def find_entities(self, labels: Any, types: np.ndarray | None = None) -> np.ndarray:
        """`find_labels`, and then the names. One that fits two entities is an error."""
        labels = _text(labels)
        ids = self.find_labels(labels, types)
        if not len(rows := np.flatnonzero(ids < 0)):
            return ids
        aliases = [] if self.names is None else [self.names]
        if types is None and self.shares_labels:
            aliases.insert(0, pa.concat_arrays(list(map(self.bare_labels, self.node_types))))
        wanted = normalised(labels.take(rows))
        for known in aliases:
            called: dict[str, list[int]] = {}
            for entity in np.flatnonzero(pc.is_in(known, wanted, skip_nulls=True)).tolist():
                called.setdefault(known[entity].as_py(), []).append(entity)
            for row, name in zip(rows, wanted.to_pylist(), strict=True):
                if name in called and ids[row] < 0:
                    ids[row] = self._only(name, called[name], None if types is None else types[row])
        return ids

    def _only(self, name: str, entities: list[int], needed: int | None, most: int = 20) -> int:
        """The one entity of that name and type. Failing any, the caller refuses one of another."""
        if needed is not None:
            low, high = self.offsets[needed : needed + 2]
            entities = [entity for entity in entities if low <= entity < high] or entities[:1]
        if len(entities) == 1:
            return entities[0]
        listed = []
        for entity in entities[:most]:
            text = None if self.texts is None else self.texts[entity].as_py()
            kind = self.node_types[self.types_of(np.array(entity))]
            about = [kind] * (len(self.node_types) > 1) + ([text[:60]] if text else [])
            listed.append(f"{self.entities[entity]}" + f" ({': '.join(about)})" * bool(about))
        listed += [f"and {len(entities) - most:,} more"] * (len(entities) > most)
        raise InputError(
            f"{name!r} fits {len(entities):,} entities. Give one of their ids: {'; '.join(listed)}."
        )


def distinct_labels(node_types: Sequence[str], parts: Sequence[pa.Array]) -> pa.Array:
    """Each type's labels, end to end. If two types share a label, all become `type:label`."""
    labels = pa.concat_arrays(parts)
    if len(parts) > 1 and len(labels.unique()) < len(labels):
        pairs = zip(node_types, parts, strict=True)
        labels = pa.concat_arrays([pc.binary_join_element_wise(t, part, ":") for t, part in pairs])
    return labels


def _text(labels: Any) -> pa.Array:
    if isinstance(labels, pa.Array | pa.ChunkedArray):
        return labels.combine_chunks() if isinstance(labels, pa.ChunkedArray) else labels
    labels = labels.tolist() if hasattr(labels, "tolist") else labels
    return pa.array([str(x.tolist() if hasattr(x, "tolist") else x) for x in labels], pa.string())


def _unknown(kind: str, labels: pa.Array, is_unknown: np.ndarray, known: pa.Array) -> InputError:
    first = int(is_unknown.argmax())
    label = labels[first].as_py()
    error = unknown(kind, label, _likely(label, known))
    if len(labels) == 1:
        return error
    return InputError(f"Row {first + 1}: {error} Rows with an unknown {kind}: {is_unknown.sum()}.")


def _likely(label: str, known: pa.Array, most: int = 20_000) -> list[str]:
    """Labels worth comparing with a misspelt one: a misspelling leaves one half intact."""
    if len(known) > most:
        middle = len(label) // 2
        parts = [
            pc.match_substring(known, part, ignore_case=True)
            for part in (label, label[middle:], label[:middle])
        ]
        known = pa.concat_arrays([known.filter(part)[: most // 3] for part in parts]).unique()
    return list(known.to_pylist())
