"""What people and well-known sources call their columns. Names are compared by `plain`."""

import re
from dataclasses import dataclass


def plain(name: str) -> str:
    """In lower case, with only letters and digits, and without Neo4j's types and id spaces."""
    name = re.sub(
        r"(?<=\w):(int|long|float|double|string|boolean|date|datetime)$", "", name.lower()
    )
    name = re.sub(r"^\w*:(START_ID|END_ID|ID|TYPE|LABEL)\b.*", r"neo4j \1", name, flags=re.I)
    return re.sub(r"[\W_]+", "", name)


def id_space(name: str) -> str | None:
    """Neo4j keeps apart the ids of `:START_ID(User)` and `:END_ID(Item)`."""
    found = re.search(r":\w*ID\((.+?)\)", name, re.I)
    return found[1] if found else None


@dataclass(frozen=True)
class Convention:
    """One source's columns: by name, or by number from 1 where it has no header.

    It applies if the header has its head, its tail and its `mark`. With no header, `mark` is a
    pattern for the lines above the data, the separator and the first cell, each on a line.
    """

    source: str
    head: str
    tail: str
    relation: str | None = None  # None: any of the usual names
    weight: str | None = None
    time: str | None = None
    negated: str | None = None
    mark: str | None = None
    undirected: bool = False
    kinds: tuple[str, str] | None = None  # node types, where the ends are numbered apart
    weight_pattern: str | None = None  # finds the weight inside its cell
    not_entity: str | None = None  # a pattern for the ends of rows that are no edges
    lists_nodes: bool = False  # the same table is a node table too


_MITAB = {
    "undirected": True,
    "weight_pattern": r"(?:^|\|)(?:intact-miscore|mint-score):(?P<weight>[^|(]+)",
    "not_entity": "^-$",
}
NAMED = [
    Convention("Neo4j", "neo4jstartid", "neo4jendid", "neo4jtype"),
    Convention("APOC", "start", "end", "type", mark="labels", not_entity="^$", lists_nodes=True),
    Convention("APOC", "startid", "endid", "label", mark="type", not_entity="^$"),
    Convention("KGTK", "node1", "node2", "label", mark="label", not_entity=r"""^("|'.*'@|\^|@)"""),
    Convention("SPARQL", "s", "o", "p", mark="p"),
    Convention("PrimeKG", "xindex", "yindex"),
    Convention("BioPlex", "genea", "geneb", weight="pint", mark="pint", undirected=True),
    Convention("DisGeNET", "genesymbol", "diseaseid"),
    Convention(
        "BioGRID",
        "officialsymbolinteractora",
        "officialsymbolinteractorb",
        "experimentalsystem",
        weight="none",  # its scores are few, and each study has its own scale
        undirected=True,
    ),
    *(
        Convention(
            "PSI-MITAB",
            f"{ids}interactora",
            f"{ids}interactorb",
            "interactiontypes",
            "confidencevalues",
            negated="negative",
            mark="interactiontypes",
            **_MITAB,  # type: ignore[arg-type]
        )
        for ids in ("ids", "id")
    ),
]
_KONECT = {"head": "1", "tail": "2", "weight": "3", "time": "4"}
UNNAMED = [
    Convention("KONECT", mark=r"\A% sym\b", undirected=True, **_KONECT),  # type: ignore[arg-type]
    Convention("KONECT", mark=r"\A% asym\b", **_KONECT),  # type: ignore[arg-type]
    Convention("KONECT", mark=r"\A% bip\b", kinds=("left", "right"), **_KONECT),  # type: ignore[arg-type]
    Convention("OpenKE", "1", "2", "3", mark=r"\A\d+\n[ \t]+\n\d+\n.*2id\b"),
    Convention("MovieLens", "1", "2", None, "3", "4", mark=r"\A::\n\d+\n", kinds=("user", "item")),
    Convention(
        "ConceptNet assertions",
        "3",
        "4",
        "2",
        "5",
        mark=r"\t\n/a/\[",
        weight_pattern=r'"weight": *(?P<weight>[^,}]+)',
    ),
    Convention(
        "PSI-MITAB",
        "1",
        "2",
        "12",
        "15",
        negated="36",
        mark=r"\t\n[^\n]+\n.*\n.*psi-mi:",
        **_MITAB,  # type: ignore[arg-type]
    ),
]

# Heads and tails are known only as pairs, so that a triple of plain words is not read as a header.
ENDS = [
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
ENDS += [
    (head + end, tail + end)
    for end in ("id", "name", "label", "entity", "node", "nodeid")
    for head, tail in ENDS
]
# Two like things, which have no direction.
UNORDERED = r"(protein|gene|node|interactor)(?:1(\w*) \1[2]\2|a(\w*) \1b\3)"

_NAMES = {
    "relation": "predicate relation relationship rel metaedge relationtype edgetype relationid "
    "relationname relationlabel etype interaction mode type relationshiptype interactiontype",
    "weight": "weight combinedscore score confidence probability prob count conf confidencescore "
    "edgeweight strength value rating",
    "time": "time timestamp date datetime year",
    "negated": "negated negation qualifier",
}
NAMES = {role: names.split() for role, names in _NAMES.items()}  # the earlier are preferred
# Where smaller is stronger, with the transform that turns each round.
INVERTED = {
    "neglog10": r"(adj\w*)?[pq]val(ue)?(adj\w*)?|padj|fdr",
    "reciprocal": r"dist(ance)?|cost|rank",
}
DIRECTIONS = {"directed", "undirected"}  # Gephi's Type, which is not a relation
# In these columns of STRING, 0 means no evidence rather than no link.
CHANNELS = (
    r"(neighborhood(onchromosome)?|(gene)?fusion|(phylogenetic)?cooccurr?ence|homology|"
    r"coexpression|experimental(lydeterminedinteraction)?|experiments|database(annotated)?|"
    r"(automated)?textmining)(transferred)?"
)

SYNONYMOUS_KINDS = [{"gene", "protein"}, {"drug", "compound", "chemical"}, {"disease", "phenotype"}]
# Columns named from two of these groups hold different things, even where their ids coincide.
KINDS = [
    {"user", "customer", "member", "reviewer", "listener", "student", "patient"},
    {"item", "movie", "film", "product", "book", "song", "track", "artist", "business", "anime"},
    {"author", "actor"},
    {"paper", "article", "document"},
    {"pathway"},
    *SYNONYMOUS_KINDS,
]


def stem(name: str) -> str:
    """What a column identifies: `user` for `userId`."""
    return re.sub(r"(?<=.)(id|index|idx|name|label|symbol)$", "", plain(name))


def kinds_of(head: str, tail: str) -> tuple[str, str] | None:
    """The node types of two columns, if their names say that they differ, or are one."""
    if (first := id_space(head)) and (second := id_space(tail)):
        return first, second
    first, second = stem(head), stem(tail)
    if re.fullmatch(r"(\w+)[1a] \1[2b]", f"{first} {second}"):
        first = second = stem(first[:-1])
    groups = [next((g for g in KINDS if kind in g), None) for kind in (first, second)]
    return (first, second) if all(groups) and (first == second or groups[0] != groups[1]) else None
