"""Gives each end of each row a node type, and numbers the entities a type at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.data.columns.conventions import SYNONYMOUS_KINDS, plain
from dglwa.data.encoding import encode
from dglwa.data.nodes import Nodes
from dglwa.data.options import DataOptions
from dglwa.data.rows import ENDS, Rows
from dglwa.errors import InputError
from dglwa.graph.schema import ENTITY, Schema, distinct_labels
from dglwa.graph.spelling import case_notice
from dglwa.graph.triples import Triples

_UNKNOWN, _SEVERAL = -1, -2


def state_types(parts: Sequence[Rows], options: DataOptions, hinted: Mapping[str, str]) -> None:
    """Put what flags, or else the files' hints, say of the ends' types among their columns."""
    for rows in parts:
        for end, hint in zip(ENDS, rows.kinds or ("", ""), strict=True):
            role = f"{end}_type"
            stated = getattr(options, role) or (None if role in rows.columns else hinted.get(hint))
            if not options.typed:
                rows.columns.pop(role, None)
            elif stated:
                rows.columns[role] = rows.constant(stated)


def hinted_types(parts: Sequence[Rows], tables: Sequence[Nodes]) -> dict[str, str]:
    """The node type that each of the files' hints stands for. Node tables have the last word."""
    pairs = [rows.kinds for rows in parts if rows.kinds]
    hints = [hint for pair in pairs for hint in pair]
    if typed := [table.types.drop_null() for table in tables if table.types is not None]:
        listed = {plain(name): name for name in pa.concat_arrays(typed).unique().to_pylist()}
        return {hint: listed[plain(hint)] for hint in hints if plain(hint) in listed}
    if all(head == tail for head, tail in pairs):
        return {}
    # One file's proteins may be another's genes.
    groups = [[hint for hint in hints if hint in group] for group in SYNONYMOUS_KINDS]
    return {hint: hint for hint in hints} | {hint: same[0] for same in groups for hint in same}


@dataclass
class Typed:
    schema: Schema
    triples: list[Triples]  # of each part, with no weights yet
    notes: list[str]


def with_types(
    labels: pa.Array,
    relations: list[str],
    parts: Sequence[Rows],
    triples: Sequence[Triples],
    tables: Sequence[Nodes],
) -> Typed:
    """`triples` hold each part's rows as places among `labels` and `relations`.

    An end's type comes from its row, or else from its label's type elsewhere, or else from the
    other ends of its relation.
    """
    names, stated, listed = _stated(labels, parts, tables)
    ends = [ids for part in triples for ids in (part.head, part.tail)]
    pairs = [*listed, *((e, t) for e, t in zip(ends, stated, strict=True) if t is not None)]
    own = _sole(pairs, len(labels))
    missing = own == _UNKNOWN
    open_ends = [i for i, types in enumerate(stated) if types is None]
    usual = {}
    for i in open_ends:
        relation, is_sure = triples[i // 2].relation, own[ends[i]] >= 0
        usual[i] = _sole([(relation[is_sure], own[ends[i]][is_sure])], len(relations))[relation]
    if missing.any():
        guesses = [(ends[i][usual[i] >= 0], usual[i][usual[i] >= 0]) for i in open_ends]
        guess = _sole(guesses, len(labels))
        own[missing] = np.where(guess < 0, names.index(ENTITY), guess)[missing]
    for i in open_ends:
        types = stated[i] = np.where(own[ends[i]] == _SEVERAL, usual[i], own[ends[i]])
        end = ENDS[i % 2]
        parts[i // 2].refuse(
            pa.array(types < 0),
            end,
            f"is the id of several node types. Add a column {end}_type, or pass --{end}-type.",
        )
    typed = _numbered(labels, relations, names, parts, triples, stated)
    typed.notes += case_notice("node type", pa.array(typed.schema.node_types))
    if missing.any():
        first = int(np.argmax(missing))
        typed.notes.append(
            f"{missing.sum():,} entities have no stated type, so each takes that of the others "
            f"under its relation, or else {ENTITY!r}: {labels[first].as_py()!r} is of the type "
            f"{names[own[first]]!r}."
        )
    return typed


def _stated(
    labels: pa.Array, parts: Sequence[Rows], tables: Sequence[Nodes]
) -> tuple[list[str], list[np.ndarray | None], list[tuple[np.ndarray, np.ndarray]]]:
    """The types in DGL's order; each end's, if its row says; and the tables' labels and types."""
    roles = [(rows, f"{end}_type") for rows in parts for end in ENDS]
    columns = [encode([rows], role) if role in rows.columns else None for rows, role in roles]
    found = [column[0] for column in columns if column]
    found += [table.types.drop_null().unique() for table in tables if table.types is not None]
    names = sorted({ENTITY, *(name for types in found for name in types.to_pylist())})
    known = pa.array(names)
    stated = [c and np.asarray(pc.index_in(c[0], known))[c[1][0]] for c in columns]
    listed = []
    for table in tables:
        if table.types is not None:
            label, kind = pc.index_in(table.ids, labels), pc.index_in(table.types, known)
            is_met = pc.and_(label.is_valid(), kind.is_valid())
            listed.append((np.asarray(label.filter(is_met)), np.asarray(kind.filter(is_met))))
    return names, list(stated), listed


def _sole(pairs: Sequence[tuple[np.ndarray, np.ndarray]], count: int) -> np.ndarray:
    """The one type that goes with each key, from arrays of keys and of their types."""
    sole = np.full(count, _UNKNOWN, np.int32)
    for keys, types in pairs:
        sole[keys] = types
    for keys, types in pairs:
        sole[keys[sole[keys] != types]] = _SEVERAL
    return sole


def _numbered(
    labels: pa.Array,
    relations: list[str],
    names: list[str],
    parts: Sequence[Rows],
    triples: Sequence[Triples],
    types: Sequence[Any],
) -> Typed:
    """An entity is a type and a label, and an edge type is a relation between two types."""
    entity_keys, edge_keys = [], []
    for rows, part, head_type, tail_type in zip(
        parts, triples, types[::2], types[1::2], strict=True
    ):
        head = head_type.astype(np.int64) * len(labels) + part.head
        tail = tail_type.astype(np.int64) * len(labels) + part.tail
        if rows.undirected:  # whichever way round it is listed, it is one edge type
            is_turned = head_type > tail_type
            head, tail = np.where(is_turned, tail, head), np.where(is_turned, head, tail)
        entity_keys += [head, tail]
        joined = head // len(labels) * len(names) + tail // len(labels)
        edge_keys.append(joined * len(relations) + part.relation)
    keys, ends = _distinct(entity_keys)
    order = np.argsort(keys)
    place = np.argsort(order).astype(np.int32)
    entity_type, label = np.divmod(keys[order], len(labels))
    used, starts = np.unique(entity_type, return_index=True)
    node_types, offsets = [names[t] for t in used], [*starts.tolist(), len(keys)]
    bare = [labels.take(own) for own in np.split(label, starts[1:])]

    keys, kinds = _distinct(edge_keys)
    joined, relation = np.divmod(keys, len(relations))
    if len(keys) > max(1000, 100 * len(relations)):
        raise InputError(
            f"The {len(used):,} node types part the relations into {len(keys):,} edge types. To "
            "ignore the node types, pass --set data.typed=false."
        )
    edge_types = [
        (names[pair // len(names)], relations[r], names[pair % len(names)])
        for pair, r in zip(joined, relation, strict=True)
    ]
    schema = Schema(distinct_labels(node_types, bare), node_types, offsets, edge_types)
    numbered = [
        Triples.of(place[head], kind, place[tail])
        for head, kind, tail in zip(ends[::2], kinds, ends[1::2], strict=True)
    ]
    sizes = [f"{len(part):,} {name}" for name, part in zip(node_types, bare, strict=True)]
    sizes[12:] = [f"and {len(sizes) - 12:,} more"] * (len(sizes) > 12)
    notes = [f"Node types: {', '.join(sizes)}."]
    if len(np.unique(label)) < len(label):
        notes.append(
            "Node types share ids, so each entity goes by its type and its id, as in "
            f"{schema.entities[0].as_py()!r}. Beside a relation, the id is enough."
        )
    return Typed(schema, numbered, notes)


def _distinct(columns: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The keys in the order met, and each column as places among them. Hashing beats sorting."""
    encoded = pa.chunked_array(columns).dictionary_encode().chunks
    return encoded[-1].dictionary.to_numpy(), [chunk.indices.to_numpy() for chunk in encoded]
