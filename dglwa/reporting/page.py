"""One offline HTML page for one run or several."""

import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, Template
from markupsafe import Markup

from dglwa.errors import InputError
from dglwa.files import check_output, run_files, write_text
from dglwa.reporting import figures, wording
from dglwa.reporting.headlines import (
    CLEAN_COLUMN,
    RANK_COLUMNS,
    other_metrics,
    ranking_rows,
    verdict,
    weights_verdict,
)
from dglwa.reporting.new_facts import new_facts, walked
from dglwa.reporting.summary import summarise
from dglwa.rules.rules import Rule, Rules, sureness
from dglwa.storage.state import RunState

_RULES = 20
_PAGE_STARTS = (b"<!doctype html", b"<html>", b"<html ")


def report(
    runs: RunState | str | Path | Sequence[RunState | str | Path], out: str | Path = "report.html"
) -> Path:
    """Write one offline HTML page, and return its path.

    Parameters
    ----------
    runs
        A run or a run folder, or several to compare.
    out
        The file to write. If it exists, it must be an HTML page.

    Examples
    --------
    >>> page = dglwa.report(dglwa.fit(g, dim=10, epochs=2), "demo.html")
    """
    runs = [runs] if isinstance(runs, RunState | str | Path) else runs
    check_output(
        out, [file for run in runs if not isinstance(run, RunState) for file in run_files(run)]
    )
    _check_is_a_page(Path(out))
    names = [
        run.config.model if isinstance(run, RunState) else Path(run).resolve().name for run in runs
    ]
    if len(set(names)) < len(names):
        names = [f"{name} ({i})" for i, name in enumerate(names, 1)]
    loaded = {
        name: run if isinstance(run, RunState) else RunState.read(run, "cpu")
        for name, run in zip(names, runs, strict=True)
    }
    in_legends = {name.replace("$", r"\$"): run for name, run in loaded.items()}  # not mathematics
    page = _template().render(
        runs={name: _section(run) for name, run in loaded.items()},
        plots=_drawn(figures.ACROSS_RUNS, in_legends),
        columns=[*RANK_COLUMNS.values(), CLEAN_COLUMN],
        meanings=wording.METRICS,
    )
    write_text(out, page)
    return Path(out)


def _check_is_a_page(out: Path) -> None:
    """A run does not record where its data lay, so any file but a page could be that data."""
    if not out.is_file():
        return
    with suppress(OSError), out.open("rb") as file:
        start = file.read(256).removeprefix(BOM_UTF8)
        if not start or start.lstrip().lower().startswith(_PAGE_STARTS):
            return
    raise InputError(f"{out} is not an HTML page, and may be a run's data. Choose another --out.")


def _template() -> Template:
    templates = Environment(
        loader=PackageLoader("dglwa.reporting"), autoescape=True, trim_blocks=True
    )
    templates.filters |= {
        "source": wording.source,
        "percent": wording.percent,
        "amount": wording.amount,
        "breakable": _breakable,
        "walked": walked,
        "whole": "{:,.0f}".format,
    }
    return templates.get_template("report.html")


def _breakable(label: str) -> Markup:
    """A long label may wrap after its punctuation, and not within a word. `join` escapes it."""
    return Markup("<wbr>").join(re.split(r"(?<=[_:/])", label))


def _drawn(plots: list[figures.Plot], subject: Any) -> list[tuple[figures.Plot, str]]:
    return [(plot, image) for plot in plots if (image := figures.draw(plot, subject))]


def _surest(rules: Rules) -> list[Rule]:
    """A symmetric relation gives a rule for each way round of its atoms, and one is enough."""
    rules = rules[np.argsort(-sureness(rules.table), kind="stable")]
    table, count = rules.table, rules.schema.num_relations
    undirected = np.stack([table["head"], table["shape"], table["p"] % count, table["q"] % count])
    return list(rules[np.sort(np.unique(undirected, axis=1, return_index=True)[1])[:_RULES]])


def _section(run: RunState) -> dict[str, Any]:
    split = next((name for name in ("test", "valid") if name in run.metrics), "")
    metrics = run.metrics.get(split, {})
    is_outdated = run.outdated is not None  # until it first answers
    facts = new_facts(run)
    return {
        "config": run.config,
        "record": run.record,
        "is_outdated": is_outdated,
        "split": split,
        "summary": summarise(run.flat),
        "verdict": verdict(metrics),
        "weights_verdict": weights_verdict(run.metrics.get("valid", {})),
        "served": metrics.get("blend", metrics),
        "baselines": metrics.get("baselines", {}),
        "facts": facts,
        "rules": _surest(run.rules) if run.rules else [],
        "rule_count": len(run.rules or ()),
        "ranking": ranking_rows(metrics),
        "other": other_metrics(metrics),
        "relations": sorted(
            metrics.get("relations", {}).items(), key=lambda item: -item[1]["triples"]
        ),
        "blended": metrics.get("blend", {}).get("relations", {}),
        "plots": _drawn(figures.OF_WEIGHTS * facts["has_weights"] + figures.OF_RULE_WEIGHTS, run),
    }
