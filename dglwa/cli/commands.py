"""One function for each command."""

import json
import os
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import dglwa
from dglwa.cli import show
from dglwa.cli.data_flags import data_inputs, data_settings, data_source
from dglwa.cli.parser import RULE_FLAGS, TRAIN_FLAGS
from dglwa.cli.streams import results
from dglwa.errors import InputError
from dglwa.files import check_output, run_files
from dglwa.progress import counted, log

_READ = ("queries", "triples", "candidates", "add", "config", "plugin")


def _given(args: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def _settings(args: Namespace, **flags: Any) -> dict[str, Any]:
    from dglwa.settings import merge, parse_assignments

    return merge(parse_assignments(args.set), {"data": data_settings(args)}, flags)


def _groups(settings: dict[str, Any], *names: str) -> list[dict[str, Any]]:
    """The settings of each group. Those of the first may go without its name."""
    groups = [settings.pop(name, {}) for name in names]
    if not all(isinstance(group, dict) for group in groups):
        raise InputError(f"Name a setting within the group, as in --set {names[0]}.KEY=VALUE.")
    return [settings | groups[0], *groups[1:]]


def _candidates(args: Namespace) -> dict[str, list[str]]:
    if args.candidates is None:
        return {}
    from dglwa.data.text import read_labels

    return {"candidates": read_labels(Path(args.candidates))}


def _inputs(args: Namespace) -> list[str | Path]:
    """Every file and folder that the arguments name for reading, apart from runs."""
    found = data_inputs(args)
    for value in _given(args, _READ).values():
        found += value if isinstance(value, list) else [value]
    return found


def _show(text: object) -> None:
    with results() as stream:
        print(text, file=stream)


def _print(args: Namespace, values: Any, as_text: Any) -> None:
    _show(json.dumps(values, indent=1) if args.json else as_text(values))


def train(args: Namespace) -> None:
    from dglwa.run.fit import fit_on_this_rank

    _, metrics = fit_on_this_rank(
        data_source(args),
        args.out,
        args.config,
        args.resume,
        _settings(args, **_given(args, TRAIN_FLAGS)),
    )
    if os.environ.get("RANK", "0") == "0":
        _print(args, metrics, show.metrics)
        log.info(
            f"The run is in {args.out}."
            if args.out
            else "Nothing was saved. To keep a run, add --out."
        )


def evaluate(args: Namespace) -> None:
    options, data = _groups(_settings(args), "evaluation", "data")
    if data:
        raise InputError(
            "A run's data is fixed. Only `evaluation` settings can change; --json has each "
            "relation's figures."
        )
    run = dglwa.load(args.run, args.device or "auto")
    _print(
        args,
        run.evaluate(
            args.split,
            args.task,
            args.negatives,
            args.valid_negatives,
            args.on,
            args.triples,
            **options | _candidates(args),
        ),
        show.metrics,
    )


def predict(args: Namespace) -> None:
    from dglwa.cli.tables import emit

    asked = _given(args, ("head", "relation", "tail"))
    if bool(asked) + bool(args.queries) + bool(args.triples) > 1:
        raise InputError("Give only one of: --head, --relation and --tail; --queries; --triples.")
    if args.out is not None:
        check_output(args.out, [*_inputs(args), *run_files(args.run)])
    one_query = not (args.queries or args.triples)
    run, data = dglwa.load(args.run, args.device or "auto"), data_settings(args)
    nodes = data.pop("nodes", None)
    if args.add or nodes:
        run = run.adding(args.add, **data | ({"nodes": nodes} if nodes else {}))
    options = _given(args, ("top", "by", "share", "missing")) | _candidates(args)
    options |= {
        "include_known": args.include_known,
        "unlinked": args.unlinked,
        "rules": not args.no_rules,
        "weights": not args.no_weights,
    }
    if one_query:
        tables = iter([run.predict_table(**asked, **options)])
    else:
        tables = (
            run.predict_many(args.queries, data, **options)
            if args.queries
            else run.score_many(args.triples, data, **options)
        )
    emit(tables, args.out, "json" if args.json else "text" if one_query else "tsv")
    _state_assumption(run, args.share or args.missing)


def _state_assumption(run: "dglwa.Run", given: Any = None) -> None:
    if (calibrator := run.served.calibrator) and not (given or run.config.evaluation.share):
        missing = f"{run.served.lack.times * calibrator.facts:,.0f}"
        log.info(
            "Probabilities assume that the graph lacks %s facts. --missing changes that.", missing
        )


def explain(args: Namespace) -> None:
    run = dglwa.load(args.run)
    found = run.explain(args.head, args.relation, args.tail, args.examples)
    _print(args, found, lambda values: show.explanation(values, args.top))
    _state_assumption(run)


def audit(args: Namespace) -> None:
    from dglwa.cli.tables import emit

    if args.out is not None:
        check_output(args.out, [*_inputs(args), *run_files(args.run)])
    run = dglwa.load(args.run, "cpu")
    if args.by or args.json or args.out:
        table = run.audit_table(args.top, args.by or "support")
        emit(iter([table]), args.out, "json" if args.json else "text")
        return
    lists = {"support": "The least supported facts. `doubt` orders them, and is no probability:"}
    if run.fitted.has_weights:
        lists["weight"] = "\nThe most surprising weights:"
    for by, title in lists.items():
        table = run.audit_table(args.top, by)
        _show(title)
        emit(iter([table]), None, "text")


def similar(args: Namespace) -> None:
    from dglwa.cli.tables import emit

    table = dglwa.load(args.run, "cpu").similar_table(args.entity, args.top)
    emit(iter([table]), None, "json" if args.json else "text")


def _rule_settings(args: Namespace) -> list[dict[str, Any]]:
    flags = _given(args, [*RULE_FLAGS, "measure"]) | ({"file": args.rules} if args.rules else {})
    options, data = _groups(_settings(args, rules=flags), "rules", "data")
    check_output(args.out, [*_inputs(args), *([str(options["file"])] if "file" in options else [])])
    return [options, data]


def rules(args: Namespace) -> None:
    options, data = _rule_settings(args)
    found = dglwa.mine_rules(data_source(args), data, **options)
    found.write(args.out, args.frequency)
    log.info("Wrote %s to %s.", counted(len(found), "rule"), args.out)


def weights(args: Namespace) -> None:
    from dglwa.cli.tables import write_triples
    from dglwa.transforms.rule_weights import weigh_triples

    options, data = _rule_settings(args)
    table = weigh_triples(data_source(args), args.product, data, **options)
    write_triples(table, args.out)
    log.info("Wrote %s weighted triples to %s.", f"{len(table):,}", args.out)


def inspect(args: Namespace) -> None:
    _print(
        args, dglwa.inspect(data_source(args), **_groups(_settings(args), "data")[0]), show.summary
    )


def export(args: Namespace) -> None:
    dglwa.load(args.run, "cpu").export(args.out)
    log.info("Wrote the vectors and their labels to %s.", args.out)


def sweep(args: Namespace) -> None:
    from dglwa.run.sweep import check_outputs
    from dglwa.settings import merge, read_yaml

    check_outputs(Path(args.out), _inputs(args))
    config = read_yaml(args.config)
    base = config.get("base") or {}
    best = dglwa.sweep(
        data_source(args),
        config | {"base": merge(base, _settings(args)) if isinstance(base, dict) else base},
        args.out,
    )
    _show(
        f"Trial {best['trial']} is best, with validation WaMRR {best['wa_mrr']:.4f}. Its settings "
        f"are in {Path(args.out, 'best.yaml')}."
    )


def report(args: Namespace) -> None:
    check_output(args.out, _inputs(args))
    _show(dglwa.report(args.run, args.out))
