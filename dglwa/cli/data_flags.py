"""The arguments that say which graph to read, and how."""

from argparse import ArgumentParser, Namespace
from typing import Any

DATA_FLAGS = {
    "format": "table, matrix, json, sif, graphml, turtle and so on, if the name does not tell",
    "sheet": "of a workbook, or all",
    "encoding": "of a text file (utf-8)",
    "separator": "between columns",
    "decimal": "the decimal mark of weights: . or ,",
    "header": "yes or no: whether the first row names the columns",
    "head_column": "a name, or a number from 1",
    "relation_column": "likewise, or none",
    "tail_column": "likewise",
    "weight_column": "likewise, or none",
    "time_column": "likewise",
    "head_type_column": "the column of each head's node type",
    "tail_type_column": "likewise",
    "head_type": "the node type of every head, such as user",
    "tail_type": "likewise",
    "negative_weights": "what they mean: opposite, non-link or absolute",
    "weight_transform": "neglog10 for p-values, or reciprocal for distances",
}
_DATA = (
    "one or more files of edges; a folder of those, or of train, valid and test files; or demo, "
    "cn15k, nl27k, ppi5k, wn18, wn18rr, fb15k, fb15k-237"
)


def add_flags(parser: Any, flags: dict[str, str]) -> None:
    for name, text in flags.items():
        parser.add_argument(
            f"--{name.replace('_', '-')}", metavar=name.rpartition("_")[2].upper(), help=text
        )


def add_nodes_flag(parser: Any) -> None:
    parser.add_argument(
        "--nodes",
        action="append",
        metavar="FILE",
        help="a node table: id, and any of type, name, text and numbers; may be repeated",
    )


def add_data_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", nargs="+", help=_DATA)
    group = parser.add_argument_group("reading DATA")
    add_nodes_flag(group)
    # `evaluate` has a --split of its own, which is no `data` setting.
    group.add_argument(
        "--split",
        dest="data_split",
        metavar="BY",
        help="random (default); time, to hold out the latest facts; or entity, for whole entities",
    )
    add_flags(group, DATA_FLAGS)


def data_source(args: Namespace) -> Any:
    """DATA, as the library takes it."""
    return args.data if len(args.data) > 1 else args.data[0]


def data_settings(args: Namespace) -> dict[str, Any]:
    """The `data` settings that the flags give."""
    flags = {name: name for name in (*DATA_FLAGS, "nodes")} | {"split": "data_split"}
    values = {name: getattr(args, flag, None) for name, flag in flags.items()}
    return {name: value for name, value in values.items() if value is not None}


def data_inputs(args: Namespace) -> list[Any]:
    """Every file and folder that those arguments name, so that none is written over."""
    from dglwa.data.builtin import paths_of

    return [*paths_of(getattr(args, "data", None)), *paths_of(getattr(args, "nodes", None))]
