"""Which column plays which role, by the names in a header."""

import re
from collections.abc import Sequence

from dglwa.data.columns import conventions
from dglwa.data.columns.conventions import ENDS, NAMES, Convention, plain, stem
from dglwa.data.columns.flags import FLAGS, flagged, matrix_hint, requested
from dglwa.data.numbers import NUMERIC
from dglwa.data.options import DataOptions
from dglwa.data.table import Expected, Table
from dglwa.errors import InputError

_ROW_IDS = ("", "id", "edgeid", "index", "key", "unnamed0")  # they play no role, and need none


def names_columns(cells: Sequence[str], options: DataOptions, expected: Expected) -> bool:
    """Whether a row names a head and a tail, or a column that a flag asks for."""
    names = {plain(cell) for cell in cells}
    asked = {plain(n) for n in requested(options).values() if not n.isdigit() and n != "none"}
    if expected.queries and len(names) == 2 and names & set(NAMES["relation"]):
        return any(names & set(pair) for pair in ENDS)
    return (
        bool(asked & names)
        or list(cells) == expected.header
        or any(names >= set(pair) for pair in ENDS)
        or any(_fits(convention, names) for convention in conventions.NAMED)
    )


def _fits(convention: Convention, names: set[str]) -> bool:
    return names >= {convention.head, convention.tail, convention.mark or convention.head}


def convention_of(table: Table) -> Convention | None:
    names = [plain(cell) for cell in table.header or []]
    for convention in conventions.NAMED:
        if _fits(convention, set(names)):
            # A `label` of 0 and 1 beside node1 and node2 is a class, and no relation of KGTK's.
            is_label = convention.relation == "label" and "label" in names
            labels = table.first_values(names.index("label")) if is_label else set()
            if not (labels and all(re.fullmatch(NUMERIC, label) for label in labels)):
                return convention
    return None


def by_name(
    table: Table, convention: Convention | None, options: DataOptions, expected: Expected
) -> dict[str, int]:
    """The roles that flags and familiar names give. The ends may still be missing."""
    header = table.header or []
    names, found = [plain(cell) for cell in header], flagged(table, options, expected)
    for i, name in enumerate(names):
        values = {value.lower() for value in table.first_values(i)} if name == "type" else set()
        if values & conventions.DIRECTIONS and i not in found.values():
            found["direction"] = i
    for role, synonyms in _synonyms(names, convention, options, expected).items():
        free = [i for n in synonyms for i, name in enumerate(names) if name == n]
        free = [i for i in free if i not in found.values()]
        is_missing_here = expected.one_of_several and requested(options).get(role) != "none"
        if free and role not in found and (role not in requested(options) or is_missing_here):
            if names.count(names[free[0]]) > 1 and role in ("head", "relation", "tail", "weight"):
                raise InputError(
                    f"{table.name}: two columns are called {header[free[0]]!r}. Number one with "
                    f"--{role}-column."
                )
            found[role] = free[0]
    if "label" in names and "relation" not in found.keys() | requested(options).keys():
        label = names.index("label")
        if label not in found.values() and _holds_relations(table, label):
            found["relation"] = label
    return found


def _holds_relations(table: Table, column: int) -> bool:
    """An edge's label may be its relation, but also its caption, or a class of 0 or 1."""
    cells = [row[column] if column < len(row) else "" for row in table.sample]
    are_words = all(cell and not re.fullmatch(NUMERIC, cell) for cell in cells)
    return are_words and 2 * len(set(cells)) <= len(cells)


def likely_weight(table: Table, spare: list[int]) -> dict[str, int]:
    """The one column of numbers whose name ends as a weight's does, such as `Book-Rating`."""
    endings = ("weight", "score", "rating", "count", "confidence", "probability")
    found = [
        i
        for i in spare
        if plain((table.header or [])[i]).endswith(endings)
        and all(re.fullmatch(NUMERIC, cell) for cell in table.first_values(i))
    ]
    return {"weight": found[0]} if len(found) == 1 else {}


def likely_ends(table: Table, spare: list[int]) -> list[int]:
    """The two columns that are named after kinds of entity, unless a relation may stand between."""
    header, kinds = table.header or [], set().union(*conventions.KINDS)
    found = [i for i in spare if stem(header[i]) in kinds]
    if len(found) != 2 or (len(spare) == 3 and found == spare[::2]):
        return []
    return found if conventions.kinds_of(*(header[i] for i in found)) else []


def _synonyms(
    names: list[str], convention: Convention | None, options: DataOptions, expected: Expected
) -> dict[str, list[str]]:
    pairs = [pair for pair in ENDS if set(pair) <= set(names)][:1]
    pairs = pairs or (ENDS if expected.queries else [])
    synonyms = {"head": [head for head, _ in pairs], "tail": [tail for _, tail in pairs]} | NAMES
    if options.weight_transform:
        pattern = conventions.INVERTED[options.weight_transform]
        inverted = [name for name in names if re.fullmatch(pattern, name)]
        synonyms["weight"] = inverted + synonyms["weight"]
    # APOC's JSON, for one, holds an edge's own values among its properties.
    for role in ("weight", "time"):
        synonyms[role] = synonyms[role] + [f"properties{name}" for name in synonyms[role]]
    own = {role: getattr(convention, role, None) for role in synonyms}
    return synonyms | {role: [name] for role, name in own.items() if name}


def beside_the_ends(table: Table, found: dict[str, int], options: DataOptions) -> dict[str, int]:
    """Each end's type and name, as `source_type` and `source_name` stand beside `source`."""
    names, beside = [plain(cell) for cell in table.header or []], {}
    words = {"type": ("type", "kind", "category"), "name": ("name", "label", "symbol", "title")}
    for end in {"head", "tail"} & found.keys():
        own = stem(names[found[end]])
        number = re.sub(r"^.*?([12ab]?)$", r"\1", own)  # type1 beside node1
        for what, endings in words.items():
            wanted = [own + e for e in endings] + [e + number for e in endings if number]
            free = [names.index(n) for n in wanted if n in names]
            free = [i for i in free if i not in found.values()]
            if free and f"{end}_{what}" not in requested(options):
                beside[f"{end}_{what}"] = free[0]
    if not {"head_type", "tail_type"} <= (beside | found).keys():  # one alone is a subtype
        beside = {role: i for role, i in beside.items() if not role.endswith("type")}
    return beside


def unused(table: Table, found: dict[str, int]) -> list[int]:
    """The columns that might yet play a role."""
    header = table.header or []
    return [
        i
        for i, cell in enumerate(header)
        if i not in found.values() and plain(cell) not in _ROW_IDS
    ]


def inversion(name: str) -> str | None:
    """The transform that a column of this name needs, if smaller is stronger there."""
    patterns = conventions.INVERTED.items()
    return next((how for how, pattern in patterns if re.fullmatch(pattern, plain(name))), None)


def refuse_inverted(table: Table, column: int) -> None:
    if table.header and (how := inversion(table.header[column])):
        raise InputError(
            f"{table.name}: in the column {table.title(column)}, smaller seems to be stronger. "
            f"To make weights of it, pass --weight-transform {how}; to ignore it, "
            "--weight-column none."
        )


def refuse_doubts(table: Table, found: dict[str, int], options: DataOptions) -> None:
    """A column that is left over may be the relation or the weight, which must not be lost."""
    spare, asked = unused(table, found), requested(options).keys()
    spare = [i for i in spare if table.first_values(i)]
    if "weight" not in found and not {"relation", "weight"} & asked and len(spare) == 1:
        refuse_inverted(table, spare[0])
    is_alone = len(spare) == 1 and not {"weight", "direction"} & found.keys()
    is_alone &= not {"relation", "weight"} & asked
    between = [i for i in spare if found["head"] + 1 == i == found["tail"] - 1]
    is_between = bool(between) and not {"relation", "head", "tail"} & asked
    if "relation" not in found and (is_alone or is_between):
        name = (table.header or [])[(between or spare)[0]]
        raise InputError(
            f"{table.name}: is the column {name!r} the relation or the weight? Name it with "
            "--relation-column or --weight-column, or pass --relation-column none to ignore it."
        )


def unknown_ends(table: Table) -> InputError:
    header = table.header or []
    shown = str(header[:40]) + f" and {len(header) - 40:,} more" * (len(header) > 40)
    return InputError(
        f"{table.header_place or table.name}: which of {shown} are the head and the tail? "
        f"Name them with {FLAGS}.{matrix_hint(table)}"
    )
