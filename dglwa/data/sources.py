"""Finds the edge files and node tables that make up a graph, and reads each one."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dglwa.data import builtin
from dglwa.data.formats import read_nodes, read_rows
from dglwa.data.formats.archives import unpacked
from dglwa.data.nodes import Nodes
from dglwa.data.options import DataOptions
from dglwa.data.rows import Rows
from dglwa.data.table import Expected
from dglwa.data.text import File
from dglwa.errors import InputError, unknown
from dglwa.graph.triples import SPLITS

_SPLIT_WORDS = {
    "train": {"train", "training", "train2id"},
    "valid": {"valid", "validation", "val", "dev", "valid2id"},
    "test": {"test", "testing", "test2id"},
}
_NODE_WORDS = {"nodes", "vertices", "nodelist"}
_NOT_DATA = (
    r"(?i)[.~].*|(readme|licen[cs]e|copying|citation|changelog|meta)\b.*|"
    r".*\.(md|rst|pdf|html?|png|jpe?g|svg|ya?ml|toml|py|ipynb|r|sh|log|md5|sha256|bib)"
)


@dataclass
class Sources:
    """Files or tables in memory."""

    edges: dict[str, list[Any]]  # by split, or under "" if there are none
    nodes: list[Any] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class Contents:
    """What those hold."""

    edges: dict[str, list[Rows]]
    nodes: list[Nodes]
    notes: list[str]

    @property
    def parts(self) -> list[Rows]:
        return [rows for listed in self.edges.values() for rows in listed]


def read_sources(
    source: Any, options: DataOptions, nodes: Any = None, relations: Collection[str] = ()
) -> Contents:
    """`nodes` stand in for any other node tables. `relations` are those of a graph to add to."""
    found = _find(source, options)
    edges: dict[str, list[Rows]] = {}
    for split in filter(found.edges.__contains__, ("", *SPLITS)):
        listed, like = found.edges[split], edges.get("train", [])
        header, roles = (like[0].header, like[0].roles) if len(like) == 1 else (None, None)
        expected = Expected(False, relations, len(listed) > 1, header, roles)
        edges[split] = [read_rows(one, options, expected) for one in listed]
    tables = _listed(options.nodes or None if nodes is None else nodes, options) or found.nodes
    contents = Contents(edges, [read_nodes(table, options) for table in tables], found.notes)

    for role in ("weight", "time"):
        name = getattr(options, f"{role}_column")
        is_several = any(len(listed) > 1 for listed in edges.values())
        is_missing = not any(role in rows.columns for rows in contents.parts)
        if is_several and is_missing and name not in (None, "none"):
            raise InputError(f"None of the files has the {role} column {name!r}.")
    return contents


def _find(source: Any, options: DataOptions) -> Sources:
    if isinstance(source, dict) and source.keys() & {"train", "edges"}:
        keys = (*SPLITS, "nodes") if "train" in source else ("edges", "nodes")
        for name in source.keys() - set(keys):
            raise unknown("split", name, keys)
        listed = {name: _listed(part, options) for name, part in source.items()}
        nodes = listed.pop("nodes", [])
        return Sources({"" if name == "edges" else name: x for name, x in listed.items()}, nodes)
    if isinstance(source, str | Path):
        files = _files(source, options)
        is_alone = len(files) == 1 and not Path(source).expanduser().is_dir()
        return Sources({"": files}) if is_alone else _sorted_out(files, str(source))
    listed_files = _listed(source, options)
    if listed_files and all(isinstance(one, File) for one in listed_files):
        return _sorted_out(listed_files, "DATA", is_chosen=True)
    return Sources({"": listed_files})


def _listed(source: Any, options: DataOptions) -> list[Any]:
    """A list holds either several sources, or the rows of one."""
    if source is None:
        return []
    first = source[0] if isinstance(source, list | tuple) and source else None
    is_several = isinstance(first, str | Path) or len(getattr(first, "shape", ())) == 2
    return [
        part
        for one in (source if is_several else [source])
        for part in (_files(one, options) if isinstance(one, str | Path) else [one])
    ]


def _files(source: str | Path, options: DataOptions) -> list[File]:
    path = Path(source).expanduser()
    if path.is_file():
        return unpacked(File(path, str(path)), options.sheet)
    inside = [File(p, str(p)) for p in sorted(path.glob("*")) if p.is_file()]
    if source in builtin.NAMES and "train" not in _split_files(inside, str(source)):
        return _files(builtin.locate(str(source)), options)
    if not path.is_dir():
        hint = str(unknown("name", source, builtin.NAMES)).partition(". ")[2]
        raise InputError(f"{source} is not a file, a folder or a built-in name. {hint}")
    # Beside a train file, other archives are not opened.
    splits = _split_files(inside, str(source))
    is_read = {*splits.values(), *filter(_is_called_nodes, inside)} if "train" in splits else inside
    return [
        part
        for file in inside
        if not re.fullmatch(_NOT_DATA, file.path.name)
        for part in (unpacked(file, options.sheet) if file in is_read else [file])
    ]


def _words(file: File) -> set[str]:
    return set(re.split(r"[\W_]+", file.path.name.lower()))


def _first_word(file: File) -> str:
    return file.path.name.lower().partition(".")[0]


def _is_called_nodes(file: File) -> bool:
    return _first_word(file) == "nodes"


def _split_files(files: list[File], source: str, exactly: bool = False) -> dict[str, File]:
    files = [file for file in files if not re.fullmatch(_NOT_DATA, file.path.name)]
    found: dict[str, File] = {}
    for split, words in _SPLIT_WORDS.items():
        matches = [file for file in files if _first_word(file) in words]
        if not (matches or exactly) and (split == "train" or found):
            matches = [file for file in files if words & _words(file)]
        if len(matches) > 1:
            names = ", ".join(file.path.name for file in matches)
            raise InputError(f"{source} has several {split} files: {names}. Keep one.")
        if matches:
            found[split] = matches[0]
    return found


def _sorted_out(files: list[File], source: str, is_chosen: bool = False) -> Sources:
    """Splits, edge files and node tables, by their names. No chosen file is ever left out."""
    if not is_chosen:
        files = [file for file in files if not re.fullmatch(_NOT_DATA, file.path.name)]
    splits = _split_files(files, source, exactly=is_chosen)
    if "train" in splits:
        nodes = list(filter(_is_called_nodes, files))
        others = [file for file in files if file not in (*splits.values(), *nodes)]
        edges = {split: [file] for split, file in splits.items()}
        if is_chosen:
            edges["train"] += others
        elif others:
            return Sources(edges, nodes, [f"Not read: {', '.join(f.path.name for f in others)}."])
        return Sources(edges, nodes)
    if splits:
        raise InputError(f"{source} has no file called train, such as train.tsv.")
    nodes = [file for file in files if _words(file) & _NODE_WORDS]
    if not (others := [file for file in files if file not in nodes]):
        raise InputError(f"{source} has no file of edges, and none called train.")
    return Sources({"": others}, nodes)
