"""Which column holds the head, the relation, the tail and the weight."""

import re
from collections.abc import Sequence

from dglwa.data.options import DataOptions
from dglwa.errors import InputError, unknown

ROLES = ("head", "relation", "tail", "weight")

# Heads and tails are known only as pairs, so that a triple of plain words is not read as a header.
_ENDS = [
    ("head", "tail"),
    ("subject", "object"),
    ("protein1", "protein2"),
    ("node1", "node2"),
    ("entity1", "entity2"),
    ("gene1", "gene2"),
    ("itemida", "itemidb"),
    ("src", "dst"),
    ("from", "to"),
    ("source", "target"),
    ("entity", "value"),
]
_ENDS += [
    (head + end, tail + end)
    for end in ("id", "name", "label", "entity", "node")
    for head, tail in _ENDS
]
_RELATIONS = [
    "relation",
    "predicate",
    "relationship",
    "rel",
    "metaedge",
    "relationtype",
    "edgetype",
]
_RELATIONS += [
    "relationid",
    "relationname",
    "relationlabel",
    "etype",
    "interaction",
    "mode",
    "type",
]
_WEIGHTS = ["weight", "combinedscore", "score", "confidence", "probability", "prob", "count"]
_WEIGHTS += ["conf", "confidencescore", "edgeweight", "strength", "value"]

FLAGS = "--head-column, --relation-column, --tail-column and --weight-column"


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).lower()


def _requested(options: DataOptions) -> dict[str, str]:
    return {role: name for role in ROLES if (name := getattr(options, f"{role}_column"))}


def is_header(cells: Sequence[str], options: DataOptions, queries: bool = False) -> bool:
    names = {_plain(cell) for cell in cells}
    asked = {_plain(n) for n in _requested(options).values() if not n.isdigit() and n != "none"}
    if queries and len(names) == 2 and names & set(_RELATIONS):
        return any(names & set(pair) for pair in _ENDS)
    return bool(asked & names) or any(names >= set(pair) for pair in _ENDS)


def is_unordered(header: Sequence[str] | None, roles: dict[str, int]) -> bool:
    """Whether the columns name two like things, as protein1 and protein2 do, and no relation."""
    if header is None or roles.keys() - {"weight"} != {"head", "tail"}:
        return False
    ends = " ".join(_plain(header[roles[role]]) for role in ("head", "tail"))
    return bool(re.fullmatch(r"(protein|gene|node)1(\w*) \1[2]\2", ends))


def by_name(header: Sequence[str], options: DataOptions, queries: bool = False) -> dict[str, int]:
    names = [_plain(cell) for cell in header]
    found = _as_requested(header, options)
    pairs = [pair for pair in _ENDS if set(pair) <= set(names)][:1] or (_ENDS if queries else [])
    heads, tails = [head for head, _ in pairs], [tail for _, tail in pairs]
    for role, synonyms in zip(ROLES, (heads, _RELATIONS, tails, _WEIGHTS), strict=True):
        free = [
            names.index(n) for n in synonyms if n in names and names.index(n) not in found.values()
        ]
        if free and role not in _requested(options):
            if names.count(names[free[0]]) > 1:
                raise InputError(
                    f"Two columns are called {header[free[0]]!r}. Number one with --{role}-column."
                )
            found[role] = free[0]
    if not queries and not {"head", "tail"} <= found.keys():
        raise InputError(
            f"Which of {list(header)} are the head and the tail? Name them with {FLAGS}."
        )
    spare = [cell for i, cell in enumerate(header) if i not in found.values() and cell]
    if (
        len(spare) == 1
        and len(found) == 2
        and not {"relation", "weight"} & _requested(options).keys()
    ):
        raise InputError(
            f"Is the column {spare[0]!r} the relation or the weight? Name it with "
            "--relation-column "
            "or --weight-column, or pass --relation-column none to ignore it."
        )
    return found


def by_position(count: int, options: DataOptions, queries: bool = False) -> dict[str, int]:
    """Columns that no flag numbers take the remaining roles in order."""
    found = _as_requested([""] * count, options)
    if {"head", "tail"} <= found.keys() and (
        count > len(ROLES) or options.relation_column == "none"
    ):
        return found
    roles = [role for role in ROLES if role not in _requested(options)]
    free = [i for i in range(count) if i not in found.values()]
    if len(free) > len(roles) and options.weight_column != "none":
        raise InputError(
            f"There are {count} columns and no header that names them. Number them with {FLAGS}."
        )
    if "relation" in roles and len(free) <= len({"head", "tail"} & set(roles)) and not queries:
        roles.remove("relation")
    found |= dict(zip(roles, free, strict=False))
    if not queries and not {"head", "tail"} <= found.keys():
        raise InputError("A triple needs at least two columns, for its head and its tail.")
    return found


def _as_requested(header: Sequence[str], options: DataOptions) -> dict[str, int]:
    found, names = {}, [_plain(cell) for cell in header]
    for role, name in _requested(options).items():
        if name.isdigit() and 1 <= int(name) <= len(header):
            found[role] = int(name) - 1
        elif name in header or _plain(name) in names:
            found[role] = list(header).index(name) if name in header else names.index(_plain(name))
        elif name != "none":
            raise unknown(
                f"{role} column", name, [cell or str(i + 1) for i, cell in enumerate(header)]
            )
    if len(set(found.values())) < len(found):
        raise InputError("One column is named for two roles.")
    return found


def describe(found: dict[str, int], header: Sequence[str] | None) -> str:
    names = [
        repr(header[found[r]]) if header else f"column {found[r] + 1}" for r in ROLES if r in found
    ]
    text = ", ".join(
        f"{role} = {name}"
        for role, name in zip([r for r in ROLES if r in found], names, strict=True)
    )
    spare = [cell for i, cell in enumerate(header or []) if i not in found.values() and cell]
    return text + (f"; not used: {', '.join(spare)}" if spare else "")
