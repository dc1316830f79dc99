"""The names and types behind entity and relation ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.errors import InputError, unknown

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
        labels, prefix = self.entities[self.id_range(node_type)], f"{node_type}:"
        if len(self.node_types) > 1 and pc.all(pc.starts_with(labels, prefix)).as_py():
            return pc.utf8_slice_codeunits(labels, len(prefix))
        return labels

    def answer_range(self, directed: Any) -> tuple[Any, Any]:
        offsets = np.array(self.offsets, np.int32)
        return offsets[self.answer_types][directed], offsets[self.answer_types + 1][directed]

    def inverse(self, directed: Any) -> Any:
        return (directed + self.num_relations) % (2 * self.num_relations)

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
        """A canonical edge type serves as well as its label."""
        names = dict(zip(self.edge_types, self.relations, strict=True))
        if isinstance(labels, list):
            labels = [names.get(x, x) if isinstance(x, tuple) else x for x in labels]
        return _find("relation", _text(labels), pa.array(self.relations, pa.string()))

    def entity_ids(self, labels: Any, directed: np.ndarray | None = None) -> np.ndarray:
        """The ids of labels. Given the relations that they answer, `type:` may be left off."""
        labels = _text(labels)
        if directed is None or len(self.node_types) == 1:
            return _find("entity", labels, self.entities)
        types = pa.array(self.node_types).take(self.answer_types[directed])
        typed = pc.binary_join_element_wise(types, labels, ":")
        labels = pc.if_else(pc.is_in(typed, self.entities), typed, labels)
        ids = _find("entity", labels, self.entities)
        low, high = self.answer_range(directed)
        for i in np.flatnonzero((ids < low) | (ids >= high))[:1]:
            relation = self.relations[directed[i] % self.num_relations]
            raise InputError(
                f"{relation!r} needs a {types[i]} there, and '{labels[i]}' is not one."
            )
        return ids


def _text(labels: Any) -> pa.Array:
    if isinstance(labels, pa.Array | pa.ChunkedArray):
        return labels
    labels = labels.tolist() if hasattr(labels, "tolist") else labels
    return pa.array([str(x.tolist() if hasattr(x, "tolist") else x) for x in labels], pa.string())


def _find(kind: str, labels: pa.Array, known: pa.Array) -> np.ndarray:
    ids = pc.index_in(labels, known)
    if ids.null_count:
        first = pc.index(ids.is_null(), True).as_py()
        label = labels[first].as_py()
        error = unknown(kind, label, _likely(label, known))
        if len(labels) > 1:
            error = InputError(
                f"Row {first + 1}: {error} Rows with an unknown {kind}: {ids.null_count}."
            )
        raise error
    return np.array(ids, np.int32)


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
