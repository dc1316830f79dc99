"""The commands and their flags."""

import argparse
from typing import Any, NoReturn

import dglwa
from dglwa.cli.data_flags import DATA_FLAGS, add_data_arguments, add_flags, add_nodes_flag

TRAIN_FLAGS = {
    "effort": "quick, default or best: how much work to spend",
    "model": "complex (default), distmult, hole, rotate, transe, transh, transr, skipgram or paths",
    "text": "a sentence encoder for names and texts, like sentence-transformers/all-MiniLM-L6-v2",
    "encoder": "rgcn, compgcn or attention",
    "weighting": "sample (default), waext, rw, focuse or none",
    "loss": "softmax, margin, softplus, adversarial, logistic, rectified or tolerant",
    "optimizer": "adagrad, adam, rmsprop or sgd",
    "negatives": "how many for each example, or all",
    "dim": "the dimension",
    "epochs": "the most epochs, counted from the run's start",
    "batch_size": "examples in a step",
    "seed": "fixes the split, the start and the negatives",
    "device": "auto (default), cpu or cuda",
}
RULE_FLAGS = {
    "min_head_size": "the fewest triples of a head relation (100)",
    "min_head_coverage": "the least share of them that a rule must infer (0.01)",
    "min_pca": "the least PCA confidence (0.1)",
    "max_length": "2 or 3 atoms, the head included (3)",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def _switches(parser: Any, **flags: str) -> None:
    for name, text in flags.items():
        parser.add_argument(f"--{name.replace('_', '-')}", action="store_true", help=text)


def build_parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="dglwa",
        description=(
            "Weight-aware knowledge graph embeddings. Start with: dglwa train demo --out runs/demo"
        ),
    )
    top.add_argument("--version", action="version", version=dglwa.__version__)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str, takes: str, settings: bool = True) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        if takes == "DATA":
            add_data_arguments(parser)
        else:
            parser.add_argument(
                "run", metavar="RUN", nargs="+" if name == "report" else None, help="a run folder"
            )
        if settings:
            parser.add_argument(
                "--set",
                action="append",
                default=[],
                metavar="KEY=VALUE",
                help="any setting; may be repeated",
            )
        parser.add_argument(
            "--plugin",
            action="append",
            default=[],
            metavar="FILE",
            help="a Python file with your own scorer, loss or encoder",
        )
        _switches(parser, quiet="show no progress or notices")
        return parser

    train = command("train", "Train, stop early on validation, and evaluate.", "DATA")
    add_flags(
        train,
        {
            "out": "the run folder; without one, nothing is saved",
            "config": "a YAML file of settings, which flags override",
        }
        | TRAIN_FLAGS,
    )
    _switches(train, resume="continue the run in --out", json="print the metrics as JSON")

    evaluate = command("evaluate", "Evaluate a run on one task.", "RUN")
    evaluate.add_argument("--split", default="test", help="test (default), valid or train")
    evaluate.add_argument(
        "--task", default="lp", help="lp (default), tc, weight, ndcg, relation or calibration"
    )
    lists = {
        "candidates": "a file of labels, one a line: use only these",
        "device": TRAIN_FLAGS["device"],
    }
    add_flags(
        evaluate,
        lists
        | {
            "triples": "a file of your own test triples",
            "on": "a folder of train and test files, whose entities may all be new",
            "negatives": "for tc: a file of false triples",
            "valid_negatives": "and one to choose thresholds on",
        },
    )
    _switches(evaluate, json="print all the metrics as JSON")

    predict = command(
        "predict", "Predict new triples, best first, or score given ones.", "RUN", settings=False
    )
    add_flags(
        predict,
        {
            "head": "find tails for this label",
            "relation": "alone: the best triples of this relation",
            "tail": "find heads for this label; with --head and no --relation, find their relation",
        },
    )
    add_flags(
        predict,
        {
            "queries": "a file of head, relation, tail, with one end empty or ?",
            "triples": "a file of triples to score",
        },
    )
    add_flags(
        predict,
        lists
        | {
            "top": "how many answers (10)",
            "by": "probability (default), or weight: probability times predicted weight",
            "missing": "how many facts the graph lacks, which probabilities assume",
            "share": "the same, as the share of all candidate triples that is true",
            "add": "a file of further facts and entities to answer with",
        },
    )
    add_flags(predict, {"out": "write to a .tsv, .csv, .json or .parquet file"})
    _switches(
        predict,
        json="print JSON",
        include_known="offer known triples too",
        unlinked="offer only entities that have no link to the anchor yet",
        no_rules="use the model alone",
        no_weights="skip the predicted weights",
    )
    add_nodes_flag(predict)
    add_flags(predict.add_argument_group("reading --queries and --triples"), DATA_FLAGS)

    explain = command(
        "explain",
        "Show the paths, rules and sources behind a triple.",
        "RUN",
        settings=False,
    )
    explain.add_argument("head", metavar="HEAD")
    explain.add_argument("relation", metavar="RELATION", nargs="?", help="if there are several")
    explain.add_argument("tail", metavar="TAIL")
    explain.add_argument("--top", type=int, default=5, help="how many rules to print (5)")
    explain.add_argument("--examples", type=int, default=3, help="how many groundings of each (3)")
    _switches(explain, json="print every rule as JSON")

    audit = command(
        "audit", "List the graph's own facts and weights that look wrong.", "RUN", settings=False
    )
    audit.add_argument("--top", type=int, default=100, help="how many (100)")
    add_flags(
        audit,
        {
            "by": "support or weight: only that list; JSON and files hold the first by default",
            "out": "write to a .tsv, .csv, .json or .parquet file",
        },
    )
    _switches(audit, json="print JSON")

    similar = command("similar", "List the entities that are most like one.", "RUN", settings=False)
    similar.add_argument("entity", metavar="ENTITY", help="a label or a name")
    similar.add_argument("--top", type=int, default=10, help="how many (10)")
    _switches(similar, json="print JSON")

    rules = command("rules", "Mine Horn rules, in AMIE's columns and notation.", "DATA")
    _switches(rules, frequency="add a column with each rule's frequency")
    weights = command("weights", "Weigh each triple by the graph's own rules.", "DATA")
    add_flags(weights, {"measure": "pca (default), cwa, hc or freq"})
    _switches(weights, product="multiply by the weights that DATA has")
    for parser in (rules, weights):
        parser.add_argument("--out", required=True, metavar="FILE")
        add_flags(
            parser, RULE_FLAGS | {"rules": "use this file of AMIE or AnyBURL rules, and mine none"}
        )

    _switches(
        command("inspect", "Show how data is read, its statistics and its leakage.", "DATA"),
        json="print JSON",
    )
    command("export", "Write the vectors and their labels.", "RUN", settings=False).add_argument(
        "--out", required=True, metavar="DIR"
    )

    sweep = command("sweep", "Search for the best settings on validation.", "DATA")
    sweep.add_argument("--config", required=True, metavar="FILE", help="the search space, in YAML")
    sweep.add_argument(
        "--out", required=True, metavar="DIR", help="workers that share it share the study"
    )

    command(
        "report", "Write one offline HTML page for one run or several.", "RUN", settings=False
    ).add_argument("--out", default="report.html", metavar="FILE", help="(report.html)")
    return top
