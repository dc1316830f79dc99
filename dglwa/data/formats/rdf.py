"""RDF, through rdflib. Literals are no entities, but some of them name or describe one."""

from typing import Any

import pyarrow as pa
from rdflib import RDFS, SKOS, BNode, Dataset, Graph, Literal
from rdflib.exceptions import ParserError
from rdflib.plugins.parsers.ntriples import W3CNTriplesParser
from rdflib.plugins.stores.memory import Memory

from dglwa.data.formats.frames import frame_table
from dglwa.data.nodes import nodes_of
from dglwa.data.options import DataOptions
from dglwa.data.rows import Rows
from dglwa.data.text import File
from dglwa.errors import InputError

_SYNTAXES = {"turtle": "turtle", "nquads": "nquads", "rdfxml": "xml"}
_DESCRIBING = {
    RDFS.label: "name",
    SKOS.prefLabel: "name",
    RDFS.comment: "text",
    SKOS.definition: "text",
}


class _Statements(Memory):
    """A store that keeps statements in the order of the file, so that ids repeat between runs."""

    def __init__(self) -> None:
        super().__init__()
        self.edges: list[tuple[str, ...]] = []
        self.nodes: dict[str, dict[str, str]] = {}
        self.literals = 0
        self._blanks: dict[BNode, str] = {}

    def add(self, triple: Any, context: Any = None, quoted: bool = False) -> None:
        subject, predicate, value = triple
        if not isinstance(value, Literal):
            self.edges.append(tuple(map(self._label, triple)))
            return
        self.literals += 1
        if role := _DESCRIBING.get(predicate):
            node = self.nodes.setdefault(label := self._label(subject), {"id": label})
            if role not in node or value.language == "en":
                node[role] = str(value)

    def triple(self, *terms: Any) -> None:
        """What the N-Triples parser calls."""
        self.add(terms)

    def _label(self, term: Any) -> str:
        if isinstance(term, BNode) and not term.startswith("_:"):  # its name is a random one
            return self._blanks.setdefault(term, f"_:b{len(self._blanks)}")
        return str(term)


class _OwnNames(dict[str, BNode]):
    """Keeps each blank node's own name, which the parser would replace with a random one."""

    def get(self, key: str, default: Any = None) -> BNode:
        return BNode(f"_:{key}")


def read_rdf(file: File, kind: str, options: DataOptions) -> Rows:
    found = _Statements()
    if kind == "ntriples":
        parser = W3CNTriplesParser(found, bnode_context=_OwnNames())  # type: ignore[arg-type]
        for number, line in enumerate(file.lines(options.encoding), 1):
            try:
                parser.parsestring(line + "\n")
            except ParserError:
                raise InputError(
                    f"{file.name}, line {number}: not N-Triples: {line[:200]!r}"
                ) from None
    else:
        content = file.read() if kind == "rdfxml" else "\n".join(file.lines(options.encoding))
        try:
            graph = Dataset(found) if kind == "nquads" else Graph(found)
            graph.parse(data=content, format=_SYNTAXES[kind], publicID="file:///")
        except Exception as error:  # each parser has its own
            reason = " ".join(str(error).split())[:300]
            raise InputError(f"{file.name} cannot be read as {kind}: {reason}") from None
    if not found.edges:
        raise InputError(f"{file.name} has no statement that joins two resources.")
    columns = zip(("head", "relation", "tail"), zip(*found.edges, strict=True), strict=True)
    described = list(found.nodes.values())
    return Rows(
        {role: pa.chunked_array([cells], pa.string()) for role, cells in columns},
        lambda row: f"{file.name}, statement {row + 1}",
        f"RDF; skipped {found.literals:,} statements whose object is a literal",
        nodes=nodes_of(frame_table(described, file.name), options) if described else None,
    )
