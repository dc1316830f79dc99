"""Writes the docs' tables and the papers' presets, from `results/` and the settings.

python benchmarks/tables.py [--check]
"""

import json
import re
import sys

import matplotlib
from accuracy_tables import TABLES, presets
from harness import RESULTS, ROOT, markdown
from matplotlib.figure import Figure

from dglwa.config.settings import Config

BLOCK = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.S)


def settings(group=""):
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
    kind, *arguments = match[2].split(":")
    text = (TABLES | {"settings": settings, "measured": measured})[kind](*arguments)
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
    plot_speed()


def check():
    for path, text in files():
        if not path.exists() or path.read_text("utf-8") != text:
            raise SystemExit(f"{path.name} is out of date. Run benchmarks/tables.py.")


if __name__ == "__main__":
    check() if "--check" in sys.argv else write()
