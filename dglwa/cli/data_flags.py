"""The arguments that say which graph to read, and how."""

from argparse import ArgumentParser, Namespace
from typing import Any

DATA_FLAGS = {
    "format": "table, parquet, ntriples or conceptnet",
    "encoding": "of a text file (utf-8)",
    "separator": "between columns",
    "decimal": "the decimal mark of weights: . or ,",
    "head_column": "a name, or a number from 1",
    "relation_column": "likewise, or none",
    "tail_column": "likewise",
    "weight_column": "likewise, or none",
}
_DATA = (
    "a file of triples, a folder of train, valid and test files, or demo, cn15k, nl27k, ppi5k, "
    "wn18, wn18rr, fb15k, fb15k-237"
)


def add_flags(parser: Any, flags: dict[str, str]) -> None:
    for name, text in flags.items():
        parser.add_argument(
            f"--{name.replace('_', '-')}", metavar=name.rpartition("_")[2].upper(), help=text
        )


def add_data_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=_DATA)
    add_flags(parser.add_argument_group("reading DATA"), DATA_FLAGS)


def data_source(args: Namespace) -> Any:
    """DATA, as the library takes it."""
    return args.data


def data_settings(args: Namespace) -> dict[str, Any]:
    """The `data` settings that the flags give."""
    return {name: value for name in DATA_FLAGS if (value := getattr(args, name, None)) is not None}


def data_inputs(args: Namespace) -> list[Any]:
    """Every file and folder that those arguments name, so that none is written over."""
    from dglwa.data.builtin import paths_of

    return [*paths_of(getattr(args, "data", None))]
