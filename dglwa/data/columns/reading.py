"""From a table to rows: finds the role of each column, and reads those that have one."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.data.columns import conventions, named, unnamed
from dglwa.data.columns.conventions import Convention, plain
from dglwa.data.columns.first_row import question_first_row
from dglwa.data.columns.flags import ROLES, requested
from dglwa.data.nodes import nodes_of
from dglwa.data.options import DataOptions
from dglwa.data.rows import ENDS, Rows
from dglwa.data.table import Expected, Table


def rows_of(table: Table, options: DataOptions, expected: Expected) -> Rows:
    if table.header:
        convention = named.convention_of(table)
        table, roles = _named_roles(table, convention, options, expected)
    else:
        convention = None if expected.queries else unnamed.convention_of(table)
        table, roles = _unnamed_roles(table, convention, options, expected)
    wanted = {role: i for role, i in roles.items() if role != "time" or options.wants_times}
    columns = {
        role: column if role in ("weight", "time") else column.cast(pa.string())
        for role, column in zip(wanted, table.read(list(wanted.values())), strict=True)
    }
    parts = [convention.source if convention else "", table.note, _describe(table, wanted)]
    note = ", ".join(filter(None, parts))
    if table.preamble:
        note += f"; title or comment lines skipped: {len(table.preamble)}"
    rows = Rows(columns, table.place, note, table.header, roles, table.separator == ";")
    if expected.queries:
        return rows
    if table.header:
        rows = _following_the_header(rows, table.header, options)
    elif table.separator and not (convention or expected.roles or expected.relations):
        question_first_row(rows, options)
    return _following(convention, rows, table, options) if convention else rows


def _named_roles(
    table: Table, convention: Convention | None, options: DataOptions, expected: Expected
) -> tuple[Table, dict[str, int]]:
    if expected.roles and table.header == expected.header:
        return table, expected.roles
    roles = named.by_name(table, convention, options, expected)
    if not expected.queries and not set(ENDS) <= roles.keys():
        table, roles = _with_ends(table, roles, options, expected)
    roles |= named.beside_the_ends(table, roles, options)
    if not (expected.queries or convention):
        named.refuse_doubts(table, roles, options)
    return table, roles


def _with_ends(
    table: Table, roles: dict[str, int], options: DataOptions, expected: Expected
) -> tuple[Table, dict[str, int]]:
    """Under unfamiliar names, the ends are what is left once the other roles are taken."""
    missing = [end for end in ENDS if end not in roles]
    if "weight" not in roles and not options.weight_column:
        roles = roles | named.likely_weight(table, named.unused(table, roles))
    spare = named.unused(table, roles)
    if len(spare) > 2 and len(missing) == 2 and {"weight", "relation"} & roles.keys():
        spare = named.likely_ends(table, spare) or spare
    if len(spare) == len(missing):
        is_user = [conventions.stem((table.header or [])[i]) in conventions.KINDS[0] for i in spare]
        spare = spare[::-1] if is_user == [False, True] else spare  # it is the user who rates
        return table, roles | dict(zip(missing, spare, strict=True))
    if len(spare) != 3 or len(missing) != 2 or "relation" in roles:
        raise named.unknown_ends(table)
    table = table.loaded()
    found = unnamed.by_content(table, spare, "weight" in roles, expected)
    found = {role: i for role, i in found.items() if requested(options).get(role) != "none"}
    if "weight" in found and not options.weight_transform:
        named.refuse_inverted(table, found["weight"])
    return table, roles | found


def _unnamed_roles(
    table: Table, convention: Convention | None, options: DataOptions, expected: Expected
) -> tuple[Table, dict[str, int]]:
    if convention:
        return table, unnamed.by_convention(table, convention, options, expected)
    earlier = expected.roles if expected.header is None else None
    if earlier and table.width == max(earlier.values()) + 1:
        return table, earlier
    roles = unnamed.by_position(table, options, expected)
    if "relation" in roles and not (expected.queries or requested(options).keys() & set(ROLES)):
        table, three = table.loaded(), [roles.pop(role) for role in ROLES[:3]]
        roles |= unnamed.by_content(table, three, "weight" in roles, expected)
    return table, roles


def _describe(table: Table, roles: dict[str, int]) -> str:
    order = [role for role in ROLES if role in roles] + sorted(roles.keys() - set(ROLES))
    text = ", ".join(f"{role.replace('_', ' ')} = {table.title(roles[role])}" for role in order)
    spare = [cell for i, cell in enumerate(table.header or []) if i not in roles.values() and cell]
    spare[12:] = [f"and {len(spare) - 12} more"] * (len(spare) > 12)
    return text + (f"; not used: {', '.join(spare)}" if spare else "")


def _following_the_header(rows: Rows, header: list[str], options: DataOptions) -> Rows:
    """What the names of the columns say about direction, node types and weights."""
    head, tail = (header[rows.roles[end]] for end in ENDS)
    is_pairs = "relation" not in rows.columns
    is_alike = bool(re.fullmatch(conventions.UNORDERED, f"{plain(head)} {plain(tail)}"))
    rows.undirected = is_pairs and is_alike
    if is_pairs or conventions.id_space(head):
        rows.kinds = conventions.kinds_of(head, tail)
    are_numbered = all((rows.columns[end][0].as_py() or "").isdecimal() for end in ENDS)
    is_familiar = rows.kinds or (plain(head), plain(tail)) in conventions.ENDS
    is_typed = options.head_type or "head_type" in rows.columns
    if is_pairs and are_numbered and not (is_familiar or is_typed):
        rows.notices.append(
            f"The same id under {head!r} and {tail!r} is taken as one entity. If they are numbered "
            "apart, name their types with --head-type and --tail-type."
        )
    if "direction" in rows.columns:
        rows = _with_directions(rows)
    if "negated" in rows.columns and plain(header[rows.roles["negated"]]) == "qualifier":
        is_not = pc.match_substring_regex(rows.columns["negated"], r"^NOT\b")  # as in GO and HPO
        rows.columns["negated"] = is_not.cast(pa.string())
    if "weight" in rows.columns:
        weight = header[rows.roles["weight"]]
        if is_alike and re.fullmatch(conventions.CHANNELS, plain(weight)):
            is_zero = pc.match_substring_regex(
                rows.columns["weight"].cast(pa.string()), r"^0([.,]0*)?$"
            )
            rows = rows.without(is_zero, f"with no {weight} evidence")
        if (how := named.inversion(weight)) and not options.weight_transform:
            rows.notices.append(
                f"A larger weight counts as stronger, which may not suit {weight!r}. To turn it "
                f"round, pass --weight-transform {how}."
            )
    return rows


def _with_directions(rows: Rows) -> Rows:
    """Where only some rows are undirected, those are listed again in reverse."""
    words = pc.utf8_lower(rows.columns["direction"].fill_null(""))
    is_known = pc.is_in(words, pa.array([*conventions.DIRECTIONS, "mutual", ""]))
    rows.refuse(pc.invert(is_known), "direction", "is neither Directed nor Undirected.")
    del rows.columns["direction"]
    both_ways = np.flatnonzero(pc.is_in(words, pa.array(["undirected", "mutual"])))
    rows.undirected = len(both_ways) == len(rows)
    if len(both_ways) and not rows.undirected:
        other, place, count = {"head": "tail", "tail": "head"}, rows.place, len(rows)
        mirror = {
            role: rows.columns.get(other.get(role[:4], role[:4]) + role[4:], column)
            for role, column in rows.columns.items()
        }
        for role, column in rows.columns.items():
            added = mirror[role].take(both_ways)
            rows.columns[role] = pa.chunked_array(column.chunks + added.chunks)
        rows.place = lambda row: place(row if row < count else int(both_ways[row - count]))
    return rows


def _following(convention: Convention, rows: Rows, table: Table, options: DataOptions) -> Rows:
    rows.undirected |= convention.undirected
    rows.kinds = convention.kinds or rows.kinds
    if convention.not_entity:
        head, tail = (
            pc.match_substring_regex(rows.columns[e], convention.not_entity) for e in ENDS
        )
        rows = rows.without(pc.or_(head, tail), "that do not join two entities")
    if convention.lists_nodes:
        rows.nodes = nodes_of(table, options, ignored=list(rows.roles.values()))
    if convention.weight_pattern and "weight" in rows.columns:
        found = pc.extract_regex(rows.columns["weight"], convention.weight_pattern)
        if found.null_count < len(found):
            reason = "holds no score. To read no weights, pass --weight-column none."
            rows.refuse(found.is_null(), "weight", reason)
            rows.columns["weight"] = pc.struct_field(found, "weight")
        elif not options.weight_column:
            del rows.columns["weight"]
            rows.note += "; no row has a score"
    return rows
