"""Node tables: an id, and any of a type, a name, a text and numeric features."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.data.columns.conventions import id_space, plain, stem
from dglwa.data.numbers import NUMERIC, parse
from dglwa.data.options import DataOptions
from dglwa.data.rows import Rows
from dglwa.data.table import Table
from dglwa.errors import InputError
from dglwa.graph.spelling import normalised

_NAMES = {
    "id": "neo4jid id nodeindex nodeid entityid identifier node entity key curie uri",
    "type": "type nodetype entitytype ntype kind category neo4jlabel labels bipartite",
    "name": "name nodename entityname preferredname displayname title symbol label",
    "text": "text description definition abstract annotation summary comment",
}
_MISSING = r"(?i)^(|-|na|n/a|nan|null|none)$"


@dataclass
class Nodes:
    source: str
    note: str
    ids: pa.Array
    types: pa.Array | None = None  # these three have nulls for empty cells
    names: pa.Array | None = None
    texts: pa.Array | None = None
    features: dict[str, np.ndarray] = field(default_factory=dict)
    about: str | None = None  # the node type that the id column's name suggests, as `movieId` does


def names_node_columns(cells: Sequence[str]) -> bool:
    names = {plain(cell) for cell in cells}
    known = {name for names in _NAMES.values() for name in names.split()}
    return bool(names & set(_NAMES["id"].split())) or len(names & known) >= 2


def nodes_of(table: Table, options: DataOptions, ignored: Collection[int] = ()) -> Nodes:
    roles = _roles(table, ignored)
    header = table.header or []
    spare = [i for i in range(len(header)) if i not in (*roles.values(), *ignored) and header[i]]
    # Another identifier is no measurement, even if it is a number.
    maybe = [i for i in spare if not re.search(r"(\b|_)(id|ID|index)$|[a-z]Id$", header[i])]
    maybe = [i for i in maybe if all(map(_may_be_number, table.first_values(i)))]
    columns = table.read([*roles.values(), *maybe])
    cells = {role: _text(column) for role, column in zip(roles, columns, strict=False)}
    is_listed = cells["id"].is_valid()
    features = {}
    for number, column in zip(maybe, columns[len(roles) :], strict=True):
        if (values := _feature(table, header[number], column, options)) is not None:
            features[header[number]] = values[np.asarray(is_listed)]
    cells = {role: column.filter(is_listed) for role, column in cells.items()}
    if "type" in cells:  # Neo4j and KGX may list several, and the first serves
        cells["type"] = pc.replace_substring_regex(cells["type"], r"^:([^:]*).*|[;|].*", r"\1")
    if header and (space := id_space(header[roles["id"]])):
        cells["type"] = pa.repeat(space, len(cells["id"]))

    note = ", ".join(f"{role} = {table.title(number)}" for role, number in roles.items())
    note += f", features = {_listed(list(features))}" * bool(features)
    unused = [header[i] for i in spare if header[i] not in features]
    note += f"; not used: {_listed(unused)}" * bool(unused)
    ids, types, names, texts = (cells.get(role) for role in _NAMES)
    about = stem(header[roles["id"]]) if header else None
    return Nodes(table.name, note, ids, types, names, texts, features, about)


def _roles(table: Table, ignored: Collection[int]) -> dict[str, int]:
    if not table.header:
        if table.width != 2:
            raise InputError(
                f"{table.name}: a node table needs a header, such as id, type, name, text. Only "
                "one of two columns, id and name, can do without."
            )
        return {"id": 0, "name": 1}
    names = ["" if i in ignored else plain(cell) for i, cell in enumerate(table.header)]
    first = next(i for i, name in enumerate(names) if name or i == len(names) - 1)
    own = stem(names[first])
    roles: dict[str, int] = {}
    for role, synonyms in _NAMES.items():
        wanted = [*synonyms.split(), *(own + word for word in synonyms.split())]
        found = [names.index(name) for name in wanted if name in names]
        if found := [i for i in found if i not in roles.values()]:
            roles[role] = found[0]
        elif role == "id":
            roles[role] = first
    return roles


def _text(column: pa.ChunkedArray) -> pa.Array:
    text = column.cast(pa.string()).combine_chunks()
    return normalised(pc.if_else(pc.equal(text, ""), None, text))


def _may_be_number(cell: str) -> bool:
    return bool(re.fullmatch(NUMERIC, cell.strip('"')) or re.match(_MISSING, cell))


def _feature(
    table: Table, name: str, column: pa.ChunkedArray, options: DataOptions
) -> np.ndarray | None:
    """None for a column of text. An empty cell gives 0."""
    text = column.cast(pa.string())
    text = pc.if_else(pc.match_substring_regex(text, _MISSING), None, text)
    if not pc.all(pc.match_substring_regex(text, f"^{NUMERIC}$")).as_py():
        return None
    rows = Rows({name: text}, table.place, "", table.header, {}, table.separator == ";")
    values = parse(rows, name, options.decimal).fill_null(0)
    rows.refuse(pc.greater(pc.abs(values), 3e38), name, "is too large.")
    return np.asarray(values, np.float32)


def _listed(names: list[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
