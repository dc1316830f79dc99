"""From whatever the user has to a flat graph."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.data import builtin
from dglwa.data.formats import read_rows
from dglwa.data.options import DataOptions
from dglwa.data.rows import Rows
from dglwa.errors import InputError, unknown
from dglwa.graph.leakage import unseen
from dglwa.graph.schema import Schema
from dglwa.graph.triples import SPLITS, FlatGraph, Triples

_FILE_WORDS = {
    "train": {"train", "training"},
    "valid": {"valid", "validation", "val", "dev"},
    "test": {"test", "testing"},
}


def unwrapped(source: Any) -> Any:
    """A `DGLDataset`'s graph; anything else as it is."""
    return source[0] if hasattr(source, "has_cache") else source


def load_flat(source: Any, options: DataOptions | None = None) -> FlatGraph:
    """The facts of a path, a built-in name, a data frame, a DGL graph, or a dict of splits."""
    options = options or DataOptions()
    return with_reverses(read_flat(source, options), options).with_non_links_apart()


def with_reverses(graph: FlatGraph, options: DataOptions) -> FlatGraph:
    """Both directions of each triple, if the user or the file's header says it is undirected."""
    is_undirected = graph.undirected if options.undirected is None else options.undirected
    return graph.mirrored() if is_undirected else graph


def read_flat(source: Any, options: DataOptions) -> FlatGraph:
    """The rows as they are listed, with repeats merged."""
    source = unwrapped(source)
    if isinstance(source, FlatGraph):
        return source
    if isinstance(source, str | Path):
        graph = _from_rows(_files(source), options)
    elif isinstance(source, dict) and "train" in source:
        for name in source.keys() - set(SPLITS):
            raise unknown("split", name, SPLITS)
        graph = _from_rows(source, options)
    elif hasattr(source, "canonical_etypes"):
        from dglwa.graph.convert import flatten
        from dglwa.graph.edges import edge_feature

        if (
            options.weight_column not in (None, "none")
            and edge_feature(source, options.weight_column) is None
        ):
            raise InputError(f"The graph has no edata[{options.weight_column!r}].")
        graph = flatten(source, options.weight_column or "weight")
    else:
        graph = _from_rows({"": source}, options)
    if not len(graph.train):
        raise InputError("There are no training triples.")
    for name, triples in graph.splits.items():
        merged, place = triples.merged(graph.schema, options.merge)
        graph = graph.with_splits(**{name: merged})
        if name == "train" and place is not None and options.merge == "mean":
            graph = replace(graph, repeats=triples.differing_repeats(place))
        where = f" in {name}" if graph.is_split else ""
        if len(merged) < len(triples):
            graph = graph.noting(
                f"Merged {len(triples) - len(merged):,} repeated rows{where}, with the "
                f"{options.merge} weight."
            )
        if name != "train" and len(merged) and (count := unseen(graph, merged).sum()):
            graph = graph.noting(
                f"Kept {count:,} {name} triples with an entity or relation that train lacks."
            )
    return graph


def _files(source: str | Path) -> dict[str, Path]:
    """The file of each split, or one file under the name ""."""
    path = Path(source).expanduser()
    if path.is_file():
        return {"": path}
    if source in builtin.NAMES and not (path.is_dir() and "train" in _split_files(path)):
        return _files(builtin.locate(str(source)))
    if not path.is_dir():
        hint = str(unknown("name", source, builtin.NAMES)).partition(". ")[2]
        raise InputError(f"{source} is not a file, a folder or a built-in name. {hint}")
    if "train" not in (found := _split_files(path)):
        raise InputError(f"The folder {path} has no file called train, such as train.tsv.")
    return found


def _split_files(folder: Path) -> dict[str, Path]:
    files = [p for p in sorted(folder.iterdir()) if p.is_file() and p.name[0] not in ".~"]
    found = {}
    for split, words in _FILE_WORDS.items():
        exact = [p for p in files if p.name.lower().partition(".")[0] in words]
        matches = exact or [p for p in files if words & set(re.split(r"[\W_]+", p.name.lower()))]
        if len(matches) > 1:
            raise InputError(
                f"{folder} has several {split} files: {', '.join(p.name for p in matches)}. Keep "
                "one."
            )
        if matches:
            found[split] = matches[0]
    return found


def _from_rows(sources: dict[str, Any], options: DataOptions) -> FlatGraph:
    parts = {name: read_rows(sources[name], options) for name in ("", *SPLITS) if name in sources}
    weights = [rows.weights(options.decimal) for rows in parts.values()]
    if len({w is None for w in weights}) > 1:
        raise InputError(
            "Some splits have weights and some have none. To ignore them all, pass --weight-column "
            "none."
        )
    entities, ends = _encode(list(parts.values()), "head", "tail")
    relations, kinds = _encode(list(parts.values()), "relation")
    schema = Schema.untyped(entities, relations.to_pylist())
    triples = {
        name: Triples.of(ends[2 * i], kinds[i], ends[2 * i + 1], weights[i])
        for i, name in enumerate(parts)
    }
    notes = dict.fromkeys(f"Read as: {rows.note}." for rows in parts.values())
    undirected = len(parts) == 1 and next(iter(parts.values())).unordered
    del parts
    pa.default_memory_pool().release_unused()
    if len(triples) == 1:
        graph = FlatGraph.whole(schema, *triples.values())
    else:
        train, valid, test = (triples.get(name, triples["train"][:0]) for name in SPLITS)
        graph = FlatGraph(schema, train, valid, test)
    return replace(graph, undirected=undirected).noting(*notes)


def _encode(parts: list[Rows], *roles: str) -> tuple[pa.Array, list[np.ndarray]]:
    """The distinct labels in the order met, and each column as ids."""
    columns = [rows.labels(role) for rows in parts for role in roles]
    encoded = pa.chunked_array(
        [c for column in columns for c in column.chunks if len(c)]
    ).dictionary_encode()
    labels = encoded.chunks[-1].dictionary
    if pc.any(pc.match_substring_regex(labels, "[\t\r\n]")).as_py():
        for rows in parts:
            for role in roles:
                rows.refuse(
                    pc.match_substring_regex(rows.labels(role), "[\t\r\n]"),
                    role,
                    "holds a tab or a line break.",
                )
    ids = np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])
    return labels, np.split(ids, np.cumsum([len(column) for column in columns])[:-1])
