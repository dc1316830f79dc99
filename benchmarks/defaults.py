"""Every scorer with every weighting and every loss, and nothing else set, on three small graphs.

    python benchmarks/defaults.py [--fresh] [PATTERN ...]

A cell is named graph/scorer/choice, as in `krogan/transe/margin` or `*/hole/*`. Cells that
results/defaults.json holds are skipped, unless --fresh forgets those that match. UMLS and Krogan
are the folders `umls` and `networks/krogan` under DGLWA_DATA.
"""

import argparse
import json
import os
from fnmatch import fnmatch
from itertools import product
from pathlib import Path

import torch
from harness import NAMES, RESULTS, markdown

import dglwa

STORE = RESULTS / "defaults.json"
TARGET = 0.8  # of the MRR that the scorer gets by default
DATA = Path(os.environ.get("DGLWA_DATA", "."))
GRAPHS = {"demo": "demo", "umls": DATA / "umls", "krogan": DATA / "networks/krogan"}
SCORERS = NAMES | {"pairre": "PairRE"}
WEIGHTINGS = ["none", "sample", "waext", "rw", "focuse"]
BUILT_IN_LOSSES = ["softmax", "margin", "softplus", "adversarial", "logistic", "rectified"]
LOSSES = [*BUILT_IN_LOSSES, "ownsoftmax", "squaredmargin"]
CHOICES = {"default": {}} | {name: {"weighting": name} for name in WEIGHTINGS}
CHOICES |= {name: {"loss": name} for name in LOSSES}
MODEL_ALONE = {"blend": False, "calibrate": False, "estimate_weights": False}


class PairRE(dglwa.nn.Scorer):
    comparator = dglwa.nn.L1()

    def relation_feats(self):
        return 2 * self.dim

    def query(self, h, r):
        return h * r[..., : self.dim]

    def key(self, t, r):
        return t * r[..., self.dim :]


class OwnSoftmax(dglwa.Loss):
    def forward(self, pos, neg, weight):
        return -torch.cat([pos[:, None], neg], 1).log_softmax(1)[:, 0]


class SquaredMargin(dglwa.Loss):
    def forward(self, pos, neg, weight):
        return (self.options.margin - pos[:, None] + neg).relu().square().mean(1)


def stored():
    return json.loads(STORE.read_text()) if STORE.exists() else {}


def store(cells):
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(cells[name])}" for name in sorted(cells))
    (draft := STORE.with_suffix(".part")).write_text(f"{{\n{lines}\n}}\n")
    draft.replace(STORE)


def trained(graph, scorer, choice):
    run = dglwa.fit(GRAPHS[graph], model=scorer, **CHOICES[choice], **MODEL_ALONE)
    mrrs = {split: round(run.metrics[split]["both"]["mrr"], 4) for split in ("valid", "test")}
    return mrrs | {"weighting": run.config.weighting, "loss": run.config.loss}


def fill(patterns, fresh):
    def wanted(name):
        return any(fnmatch(name, pattern) for pattern in patterns)

    cells = {name: cell for name, cell in stored().items() if not (fresh and wanted(name))}
    for scorer, choice, graph in product(SCORERS, CHOICES, GRAPHS):
        if wanted(name := f"{graph}/{scorer}/{choice}") and name not in cells:
            default = cells.get(f"{graph}/{scorer}/default", {})
            # Naming a default gives the same run, as tests/test_defaults.py checks.
            is_default = choice in (default.get("weighting"), default.get("loss"))
            cells[name] = default if is_default else trained(graph, scorer, choice)
            store(cells)
            print(name, cells[name]["valid"], flush=True)


def table(split="test"):
    """Each cell's MRR as a percentage of the default's, on the three graphs; ? if not run."""
    cells, rows = stored(), []

    def shown(graph, scorer, choice):
        if (name := f"{graph}/{scorer}/{choice}") not in cells:
            return "?"
        mrr = cells[name][split]
        if choice == "default":
            return f"{mrr:.2f}".removeprefix("0")
        share = mrr / cells[f"{graph}/{scorer}/default"][split]
        return f"{int(100 * share)}" if share >= TARGET else f"**{int(100 * share)}**"

    for choice in CHOICES:
        row = {"": "Default MRR" if choice == "default" else f"`{choice}`"}
        for scorer, title in SCORERS.items():
            row[title] = " ".join(shown(graph, scorer, choice) for graph in GRAPHS)
        rows.append(row)
    return markdown(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--fresh", action="store_true")
    args = parser.parse_args()
    fill(args.patterns, args.fresh)
    if args.patterns == ["*"]:
        print(table("valid"))
