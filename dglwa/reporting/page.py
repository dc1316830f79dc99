"""One offline HTML page for one run or several."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from dglwa.files import check_output, run_files, write_text
from dglwa.prediction.sources.rules import sureness
from dglwa.reporting import figures
from dglwa.reporting.headlines import RANK_COLUMNS, other_metrics, ranking_rows
from dglwa.reporting.summary import summarise
from dglwa.run.run import Run, load

_RULES = 20


def report(
    runs: Run | str | Path | Sequence[Run | str | Path], out: str | Path = "report.html"
) -> Path:
    """Write the page for runs or run folders, and return its path."""
    runs = [runs] if isinstance(runs, Run | str | Path) else runs
    check_output(out, [file for run in runs if not isinstance(run, Run) for file in run_files(run)])
    names = [run.config.model if isinstance(run, Run) else Path(run).resolve().name for run in runs]
    if len(set(names)) < len(names):
        names = [f"{name} ({i})" for i, name in enumerate(names, 1)]
    loaded = {
        name: run if isinstance(run, Run) else load(run, "cpu")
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
            columns=RANK_COLUMNS,
        ),
    )
    return Path(out)


def _section(run: Run) -> dict[str, Any]:
    split = next((name for name in ("test", "valid") if name in run.metrics), "")
    metrics, rules = run.metrics.get(split, {}), []
    if run.rules:
        best = np.argsort(-sureness(run.rules.table), kind="stable")[:_RULES]
        measures = [run.rules.measure(name)[best] for name in ("pca", "cwa", "hc")]
        rules = list(
            zip(run.rules.texts(best), *measures, run.rules.table["support"][best], strict=True)
        )
    return {
        "config": run.config,
        "facts": run.facts,
        "split": split,
        "summary": summarise(run.flat),
        "ranking": ranking_rows(metrics),
        "other": other_metrics(metrics),
        "relations": sorted(
            metrics.get("relations", {}).items(), key=lambda item: -item[1]["triples"]
        ),
        "blended": metrics.get("blend", {}).get("relations", {}),
        "rules": rules,
        "rule_count": len(run.rules or ()),
        "plots": {title: figures.draw(plot, run) for title, plot in figures.OF_ONE_RUN.items()},
    }
