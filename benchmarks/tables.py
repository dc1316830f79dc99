"""Writes every generated table in the docs, from `results/` and from the settings themselves.

python benchmarks/tables.py [--check]
"""

import json
import re
import sys
from pathlib import Path

import matplotlib
from harness import RESULTS, markdown
from matplotlib.figure import Figure

from dglwa.run.config import Config

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.S)
WEIGHTED = ["cn15k", "nl27k", "ppi5k"]
PUBLISHED = {
    "MRR": {
        "cn15k": "0.138",
        "nl27k": "0.689",
        "ppi5k": "0.950",
        "wn18": "0.95",
        "wn18rr": "0.49",
        "fb15k-237": "0.37",
    },
    "tail MRR": {"cn15k": "0.228", "nl27k": "0.829", "ppi5k": "0.959"},
    "MSE": {"cn15k": "0.031", "nl27k": "0.009", "ppi5k": "0.0032"},
    "nDCG": {"cn15k": "0.801", "nl27k": "0.966", "ppi5k": "0.970"},
}


def settings(group):
    prefix, rows = f"{group}." * bool(group), []
    for name, field in Config.dotted_fields().items():
        if name.startswith(prefix) and "." not in name.removeprefix(prefix):
            default = "e" if name.endswith("base") else json.dumps(field.default)
            rows.append(
                {"Setting": f"`{name}`", "Default": f"`{default}`", "Meaning": field.description}
            )
    return markdown(rows)


def measured(name):
    found = json.loads((RESULTS / f"{name}.json").read_text())
    return f"{markdown(found['rows'])}\n\nMeasured on {found['machine']}."


def runs(group, columns, only=None):
    """A column is a stored figure's key, a published figure's name, or a function of the run."""
    rows = []
    for name, run in json.loads((RESULTS / "runs.json").read_text()).items():
        kind, _, subject = name.partition("/")
        if kind == group and subject in (only or [subject]):
            row = {"": subject}
            for title, source in columns.items():
                value = (
                    source(run)
                    if callable(source)
                    else PUBLISHED.get(source, {}).get(subject, run.get(source))
                )
                row[title] = (
                    f"{value:.{4 if value < 0.1 else 3}f}"
                    if isinstance(value, float) and value < 1
                    else value
                )
            rows.append(row)
    return markdown(rows)


def paired(columns, *names):
    stored = json.loads((RESULTS / "runs.json").read_text())
    rows = [
        {"Run": title} | {c: stored[name].get(key) for c, key in columns.items()}
        for title, name in names
    ]
    return markdown(
        [
            {c: f"{v:.4f}" if isinstance(v, float) and v < 1 else v for c, v in row.items()}
            for row in rows
        ]
    )


COST = {
    "Seconds": "seconds",
    "GB": lambda run: f"{run['gigabytes']:.1f}" if "gigabytes" in run else None,
}
RANKS = {"MRR": "test.both.mrr", "Hits@10": "test.both.hits@10", "WaMRR": "test.both.wa_mrr"}
TABLES = {
    "headline": lambda: runs(
        "default",
        {
            "MRR": "test.both.mrr",
            "With rules": "test.blend.both.mrr",
            "WaExt paper's best": "MRR",
            "Seconds": "seconds",
        },
        WEIGHTED,
    ),
    "defaults": lambda: runs(
        "default", RANKS | {"Clean MRR": "test.clean.mrr", "Published MRR": "MRR"} | COST
    ),
    "blend": lambda: runs(
        "default",
        {
            "Validation gain": lambda run: (
                f"{run['valid.blend.both.mrr'] - run['valid.both.mrr']:+.4f}"
            ),
            "Test gain": lambda run: f"{run['test.blend.both.mrr'] - run['test.both.mrr']:+.4f}",
            "Test MRR": "test.blend.both.mrr",
            "Clean MRR": "test.blend.clean.mrr",
        },
    ),
    "tails": lambda: runs(
        "default",
        {
            "MRR": "test.tail.mrr",
            "WMRR": "test.tail.wmrr",
            "MRR with rules": "test.blend.tail.mrr",
            "WMRR with rules": "test.blend.tail.wmrr",
        }
        | {"Published MRR": "tail MRR", "Linear nDCG": "ndcg.linear", "Published nDCG": "nDCG"},
        WEIGHTED,
    ),
    "tasks": lambda: runs(
        "default",
        {
            "F1": "tc.f1",
            "WaF1": "tc.wa_f1",
            "Calibration error": "calibration.error",
            "At share 0.5": "calibration.balanced",
            "Weight MSE": "weight.mse",
            "Published MSE": "MSE",
        },
    ),
    "weighting": lambda: paired(
        {
            "Validation WaMRR": "valid.both.wa_mrr",
            "Test WaMRR": "test.both.wa_mrr",
            "Test MRR": "test.both.mrr",
        },
        *(
            (f"{data}, {kind}", f"{kind}/{data}")
            for data in WEIGHTED
            for kind in ("default", "unweighted")
        ),
    ),
    "rw": lambda: runs("rw", RANKS | COST),
    "encoder-runs": lambda: runs(
        "encoder", RANKS | {"Epochs": "epochs", "Best epoch": "best_epoch"}
    ),
    "ranks": lambda: paired(
        {"MRR": "test.both.mrr", "Bytes sent a step": "bytes_per_step"},
        ("One process", "default/cn15k"),
        ("Two ranks", "ranks/cn15k"),
    ),
}


def plot_speed():
    figure = Figure((8, 3), layout="constrained")
    titles = {"training": "Training, batch 1,024", "ranking": "Filtered ranking"}
    for axes, (name, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        rows = json.loads((RESULTS / f"{name}.json").read_text())["rows"]
        ratios = {
            row["Work"].partition(",")[0]: row["Ratio"]
            for row in rows
            if name == "ranking" or "1024" in row["Work"]
        }
        axes.bar_label(axes.barh(list(ratios), list(ratios.values())), fmt=" %.3gx")
        axes.set(title=title, xlabel="times the fastest peer", xticks=[])
        axes.margins(x=0.15)
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "dglwa"}):
        figure.savefig(ROOT / "docs/speed.svg", metadata={"Date": None})


def table(match):
    kind, _, name = match[2].partition(":")
    text = (
        settings(name)
        if kind == "settings"
        else measured(name)
        if kind == "measured"
        else TABLES[kind]()
    )
    return f"{match[1]}{text}\n{match[3]}"


if __name__ == "__main__":
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        old = page.read_text("utf-8")
        if (new := BLOCK.sub(table, old)) != old:
            if "--check" in sys.argv:
                raise SystemExit(f"{page.name} is out of date. Run benchmarks/tables.py.")
            page.write_text(new, "utf-8")
    if "--check" not in sys.argv:
        plot_speed()
