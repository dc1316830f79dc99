"""Writes the docs' tables and the papers' presets, from `results/` and the settings.

python benchmarks/tables.py [--check]
"""

import json
import math
import re
import sys
from dataclasses import replace
from functools import cache

import answer_tables
import defaults
import matplotlib
import numpy as np
import weights
from accuracy_tables import TABLES, presets
from harness import NAMES, RESULTS, ROOT, markdown
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from dglwa.config.defaults import with_defaults
from dglwa.config.settings import Config
from dglwa.run.prepare import prepare
from dglwa.run.weights import training_graph
from dglwa.settings import dotted
from dglwa.training.group import SINGLE_PROCESS

BLOCK = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.S)


@cache
def resolved():
    """The settings of a run on `demo`, and for each the choices that change it."""

    def on(graph, **choice):
        return dotted(with_defaults(Config.parse(choice), graph, graph.train.weight).model_dump())

    demo = training_graph(prepare("demo", {}, SINGLE_PROCESS)[0])
    train = demo.train
    large = replace(demo, train=train[np.tile(np.arange(len(train)), 40)])
    unweighted = replace(demo, train=replace(train, weight=np.ones_like(train.weight)))
    others = {
        "graph": [on(large), on(unweighted)],
        "scorer": [on(demo, model=name) for name in NAMES],
        "loss": [on(demo, loss=name) for name in defaults.BUILT_IN_LOSSES],
        "weighting": [on(demo, weighting=name) for name in defaults.WEIGHTINGS],
    }
    used = on(demo)
    follows = {
        name: [
            cause
            for cause, configs in others.items()
            if name != {"scorer": "model"}.get(cause, cause)
            and any(config.get(name) != value for config in configs)
        ]
        for name, value in used.items()
    }
    follows["margin"] = ["scorer", "loss"]  # it changes only when both do
    return used, follows


def settings(group=""):
    prefix, rows, (used, follows) = f"{group}." * bool(group), [], resolved()
    for name, field in Config.dotted_fields().items():
        if name.startswith(prefix) and "." not in name.removeprefix(prefix):
            value = used.get(name, field.default)
            shown = "e" if value == math.e else json.dumps(value)
            row = {
                "Setting": f"`{name}`",
                "On `demo`" if group in ("", "paths") else "Default": f"`{shown}`",
            }
            row |= {} if group else {"Follows": ", ".join(follows.get(name, []))}
            rows.append(row | {"Meaning": field.description})
    return markdown(rows)


def measured(name):
    found = json.loads((RESULTS / f"{name}.json").read_text())
    return f"{markdown(found['rows'])}\n\nMeasured on {found['machine']}."


def plot_pace():
    curves = json.loads((RESULTS / "pykeen-pace.json").read_text())["rows"]
    figure = Figure((8, 3.2), layout="constrained")
    for axes, row in zip(figure.subplots(1, len(curves)), curves, strict=True):
        runs = {x: answer_tables.figure(x, row["Graph"]) for x in answer_tables.EFFORTS}
        points = {x: (run["seconds"], run["mrr"]) for x, run in runs.items() if run}
        axes.plot(*zip(*points.values(), strict=True), "o-", label="dglwa")
        for effort, point in points.items():
            axes.annotate(effort, point, (0, 6), textcoords="offset points", ha="center")
        axes.plot(*zip(*row["Curve"], strict=True), ".-", label="PyKEEN's ComplEx")
        for source, style in (("ease", "--"), ("popularity", ":")):
            level = runs["default"]["alone"][source]["mrr"]
            axes.axhline(
                level, ls=style, color="grey", label=f"{answer_tables.title(source)} alone"
            )
        axes.set(title=answer_tables.short(row["Graph"]), xscale="log", xlabel="seconds")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.minorticks_off()
        axes.margins(0.12)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("test MRR (higher is better)")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "dglwa"}):
        figure.savefig(ROOT / "docs/pace.svg", metadata={"Date": None})


def table(match):
    kind, *arguments = match[2].split(":")
    own = {"settings": settings, "measured": measured, "defaults": defaults.table}
    own["weights"] = weights.table
    text = (TABLES | answer_tables.TABLES | own)[kind](*arguments)
    return f"{match[1]}{text}\n{match[3]}"


def files():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        yield page, BLOCK.sub(table, page.read_text("utf-8"))
    for name, text in presets():
        yield ROOT / f"configs/{name}.yaml", text


def write():
    for path, text in files():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, "utf-8")
    plot_pace()


def check():
    for path, text in files():
        if not path.exists() or path.read_text("utf-8") != text:
            raise SystemExit(f"{path.name} is out of date. Run benchmarks/tables.py.")


if __name__ == "__main__":
    check() if "--check" in sys.argv else write()
