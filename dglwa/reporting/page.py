"""One offline HTML page for one run or several."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from dglwa.files import check_output, run_files, write_text
from dglwa.reporting import figures
from dglwa.reporting.headlines import (
    CLEAN_COLUMN,
    RANK_COLUMNS,
    other_metrics,
    ranking_rows,
    verdict,
)
from dglwa.reporting.summary import summarise
from dglwa.rules.rules import sureness
from dglwa.storage.state import RunState

_RULES = 20


def report(
    runs: RunState | str | Path | Sequence[RunState | str | Path], out: str | Path = "report.html"
) -> Path:
    """Write one offline HTML page, and return its path.

    Parameters
    ----------
    runs
        A run or a run folder, or several to compare.
    out
        The file to write.

    Examples
    --------
    >>> page = dglwa.report(dglwa.fit(g, dim=10, epochs=2), "demo.html")
    """
    runs = [runs] if isinstance(runs, RunState | str | Path) else runs
    check_output(
        out, [file for run in runs if not isinstance(run, RunState) for file in run_files(run)]
    )
    names = [
        run.config.model if isinstance(run, RunState) else Path(run).resolve().name for run in runs
    ]
    if len(set(names)) < len(names):
        names = [f"{name} ({i})" for i, name in enumerate(names, 1)]
    loaded = {
        name: run if isinstance(run, RunState) else RunState.read(run, "cpu")
        for name, run in zip(names, runs, strict=True)
    }
    page = Environment(
        loader=PackageLoader("dglwa.reporting", ""), autoescape=True, trim_blocks=True
    ).get_template("report.html")
    in_legends = {name.replace("$", r"\$"): run for name, run in loaded.items()}  # not mathematics
    plots = {title: figures.draw(plot, in_legends) for title, plot in figures.ACROSS_RUNS.items()}
    write_text(
        out,
        page.render(
            runs={name: _section(run) for name, run in loaded.items()},
            plots=plots,
            columns=[*RANK_COLUMNS.values(), CLEAN_COLUMN],
        ),
    )
    return Path(out)


def _section(run: RunState) -> dict[str, Any]:
    split = next((name for name in ("test", "valid") if name in run.metrics), "")
    metrics, rules = run.metrics.get(split, {}), []
    if run.rules:
        best = run.rules[np.argsort(-sureness(run.rules.table), kind="stable")[:_RULES]]
        rules = [(str(rule), rule.pca, rule.cwa, rule.hc, rule.support) for rule in best]
    return {
        "config": run.config,
        "record": run.record,
        "split": split,
        "summary": summarise(run.flat),
        "ranking": ranking_rows(metrics),
        "verdict": verdict(metrics),
        "other": other_metrics(metrics),
        "relations": sorted(
            metrics.get("relations", {}).items(), key=lambda item: -item[1]["triples"]
        ),
        "blended": metrics.get("blend", {}).get("relations", {}),
        "rules": rules,
        "rule_count": len(run.rules or ()),
        "plots": {title: figures.draw(plot, run) for title, plot in figures.OF_ONE_RUN.items()},
    }
