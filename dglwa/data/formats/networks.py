"""Formats that list nodes and edges: NetworkX's graphs and files, JSON, and SIF."""

import io
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import pyarrow as pa

from dglwa.data.columns.conventions import plain
from dglwa.data.columns.reading import rows_of
from dglwa.data.formats.frames import frame_table
from dglwa.data.formats.layout import COMMENT
from dglwa.data.nodes import nodes_of
from dglwa.data.options import DataOptions
from dglwa.data.rows import ENDS, Rows
from dglwa.data.table import Expected
from dglwa.data.text import File
from dglwa.errors import InputError

Record = Mapping[Any, Any]

# How a drawing program shows a node or an edge, which says nothing about the graph.
_DRAWING = r"(viz|graphics|position)\w*|[xyzrgb]|size|shape|color|width|selected|suid|networkxkey"
# What such a program measures on the whole graph, which would give held-out edges away.
_MEASURES = r"\w*(degree|centrality|pageranks?|modularityclass|eccentricity|clustering|triangles)"


def networkx_rows(graph: Any, name: str, options: DataOptions, expected: Expected) -> Rows:
    """An edge's attributes are its columns, and the nodes' attributes are a node table."""
    keyed = graph.edges(keys=True, data=True) if graph.is_multigraph() else graph.edges(data=True)
    edges = []
    for head, tail, *key, values in keyed:
        # A multigraph's keys are often its relations, but in GraphML and GEXF they are edge ids.
        is_named = key and isinstance(key[0], str) and not re.fullmatch(r"e?\d+", key[0])
        relation = {"edgetype": key[0]} if is_named and "id" not in values else {}
        edges.append(relation | _kept(values) | {"head": str(head), "tail": str(tail)})
    nodes = [_kept(values) | {"id": str(node)} for node, values in graph.nodes(data=True)]
    rows = _from_records(edges, nodes, name, options, expected)
    rows.undirected = not graph.is_directed()
    return rows


def _kept(values: Record) -> dict[Any, Any]:
    return {k: v for k, v in values.items() if _is_kept(str(k))}


@lru_cache(1000)
def _is_kept(attribute: str) -> bool:
    return not re.fullmatch(f"{_DRAWING}|{_MEASURES}", plain(attribute))


def _from_records(
    edges: list[Any], nodes: list[Any], name: str, options: DataOptions, expected: Expected
) -> Rows:
    if not edges:
        raise InputError(f"{name} has no edges.")
    rows = rows_of(frame_table(edges, name), options, expected)
    rows.place = lambda row: f"{name}, edge {row + 1}"
    if "weight" in rows.columns:  # these formats leave out a weight of 1
        rows.columns["weight"] = rows.columns["weight"].fill_null("1")
    if any(len(node) > 1 for node in nodes):
        rows.nodes = nodes_of(frame_table(nodes, name), options)
    return rows


def read_network(file: File, kind: str, options: DataOptions, expected: Expected) -> Rows:
    import networkx as nx

    lines = file.lines(options.encoding)
    readers = {
        "graphml": lambda: nx.read_graphml(io.BytesIO(file.read())),
        "gexf": lambda: nx.read_gexf(io.BytesIO(file.read())),
        "gml": lambda: nx.parse_gml(lines, label="id"),
        "pajek": lambda: nx.parse_pajek(line for line in lines if line.strip()[:1] not in "%"),
        "edgelist": lambda: nx.parse_edgelist(lines, create_using=nx.MultiDiGraph),
    }
    try:
        graph = readers[kind]()
    except UnicodeError:
        raise
    except Exception as error:  # each parser has its own, down to StopIteration
        raise InputError(f"{file.name} cannot be read as {kind}: {error}") from None
    labels = nx.get_node_attributes(graph, "label")
    if kind in ("gml", "gexf") and len(set(map(str, labels.values())) - {"None", ""}) == len(graph):
        graph = nx.relabel_nodes(graph, labels)  # their ids are only numbers within the file
        for _, values in graph.nodes(data=True):
            del values["label"]
    rows = networkx_rows(graph, file.name, options, expected)
    return replace(rows, note=f"{kind}, {rows.note}")


def json_content(file: File, encoding: str) -> Any:
    """One document, or a list of the documents on its lines. Numbers stay as they are written."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str)
    text, documents, place = "\n".join(file.lines(encoding)).strip(), [], 0
    try:
        while place < len(text):
            document, place = decoder.raw_decode(text, place)
            documents.append(document)
            while text[place : place + 1].isspace():
                place += 1
    except json.JSONDecodeError as error:
        raise InputError(f"{file.name}, line {error.lineno}: not JSON: {error.msg}.") from None
    is_whole = len(documents) == 1 and file.suffix not in (".jsonl", ".ndjson")
    return documents[0] if is_whole else documents


def read_json(file: File, options: DataOptions, expected: Expected) -> Rows:
    """A list of records, or a graph as NetworkX, D3 and Cytoscape write one."""
    content = json_content(file, options.encoding)
    if isinstance(content, list):
        rows = rows_of(frame_table(content, file.name), options, expected)
        return replace(rows, note=f"JSON, {rows.note}")
    graph = content.get("elements", content) if isinstance(content, dict) else {}
    lists = [key for key in ("links", "edges", "triples", "relationships") if key in graph]
    edges, nodes = (graph[lists[0]], graph.get("nodes", [])) if lists else (None, None)
    if not isinstance(edges, list) or not isinstance(nodes, list):
        raise InputError(f"{file.name} holds no list of records, and none called links or edges.")
    edges = [_kept(e.get("data", e)) if isinstance(e, dict) else e for e in edges]
    nodes = [
        {"id": i} | _kept(node.get("data", node))  # D3's edges may refer to a node by its place
        for i, node in enumerate(nodes)
        if isinstance(node, dict)
    ]
    rows = _from_records(edges, nodes, file.name, options, expected)
    return replace(rows, note=f"JSON, {rows.note}", undirected=content.get("directed") is False)


def read_sif(file: File, options: DataOptions) -> Rows:
    """Cytoscape's SIF: a source, a relation and any number of targets on each line."""
    lines = list(file.lines(options.encoding))
    separator = "\t" if any("\t" in line for line in lines) else None
    triples, numbers = [], []
    for number, line in enumerate(lines, 1):
        cells = list(filter(None, map(str.strip, line.split(separator))))
        if re.match(COMMENT, line):
            continue
        if len(cells) == 2:
            raise InputError(f"{file.name}, line {number}: the relation has no target: {line!r}")
        triples += [(*cells[:2], target) for target in cells[2:]]
        numbers += [number] * len(cells[2:])
    if not triples:
        raise InputError(f"{file.name} has no edges.")
    columns = zip((ENDS[0], "relation", ENDS[1]), zip(*triples, strict=True), strict=True)
    return Rows(
        {role: pa.chunked_array([cells], pa.string()) for role, cells in columns},
        lambda row: f"{file.name}, line {numbers[row]}",
        "SIF, with one edge for each target on a line",
    )
