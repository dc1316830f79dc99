"""The tables of docs/results.md and docs/papers.md, from the stored runs."""

from itertools import combinations, product

import papers
import yaml
from harness import NAMES, ROOT, markdown, stored_runs

RUNS = stored_runs()
PUBLISHED = yaml.safe_load((ROOT / "benchmarks/published.yaml").read_text())
VARIANTS = ["base", "linear", "static", "dynamic"]
COST = {"Seconds": "seconds", "Cores": "threads"}
RANKS = {"MRR": "test.both.mrr", "Hits@10": "test.both.hits@10"}
CLEAN = {"Clean MRR": "test.clean.both.mrr"}


def shown(value):
    if isinstance(value, float) and value < 1.3:
        return f"{value:.{4 if value < 0.05 else 3}f}"
    return value


def beside(ours, theirs):
    return shown(ours) if theirs is None else f"{shown(ours)} ({shown(theirs)})"


def cells(run, columns):
    return {
        title: (str if key == "gigabytes" else shown)(run.get(key, ""))
        for title, key in columns.items()
    }


def group(prefix, columns, only=None, **published):
    """A row for each run. `published` names the columns that have another's figure beside them."""
    rows = []
    for name, run in RUNS.items():
        kind, _, subject = name.partition("/")
        if kind == prefix and subject in (only or [subject]):
            row = {"": subject} | cells(run, columns)
            for key, title in published.items():
                row[title] = beside(row[title], PUBLISHED["best"].get(subject, {}).get(key))
            rows.append(row)
    return markdown(rows)


def best_weighted(paper, data, model):
    names = [
        name
        for name in RUNS
        if name.startswith(f"{paper}/{data}/{model}/") and not name.endswith(("/base", "/none"))
    ]
    return max(names, key=lambda name: RUNS[name]["valid.both.mrr"])


def waext_summary():
    rows = []
    for data, model in product(papers.WEIGHTED, papers.SCORERS):
        theirs, best = PUBLISHED["waext"][data][model]["mrr"], best_weighted("waext", data, model)
        ours = [RUNS[name]["test.both.mrr"] for name in (f"waext/{data}/{model}/base", best)]
        theirs = theirs[0], max(filter(None, theirs[1:]))
        gap = min(a - b for a, b in zip(ours, theirs, strict=True))
        row = {"": data, "Scorer": NAMES[model], "Base": beside(ours[0], theirs[0])}
        row |= {"Best weighted": beside(ours[1], theirs[1]), "Its g": best.rpartition("/")[2]}
        rows.append(row | {"Worse gap": f"{gap:+.3f}"})
    return markdown(rows)


def waext():
    columns = {"MRR": "both.mrr", "Hits@10": "both.hits@10", "WaMRR": "both.wa_mrr"}
    columns |= {"F1": "tc.f1", "WaF1": "tc.wa_f1"}
    rows = []
    for data, model, (i, g) in product(papers.WEIGHTED, papers.SCORERS, enumerate(VARIANTS)):
        run, theirs = RUNS[f"waext/{data}/{model}/{g}"], PUBLISHED["waext"][data][model]
        row = {"": data, "Scorer": NAMES[model], "g": g}
        for title, key in columns.items():
            row[title] = beside(run[f"test.{key}"], theirs[key.partition(".")[2]][i])
        rows.append(row | cells(run, CLEAN | {"Seconds": "seconds"}))
    return markdown(rows)


def focuse():
    rows = []
    for data, model in product(papers.WEIGHTED, ["transe", "distmult"]):
        row = {"": data, "Scorer": NAMES[model]}
        runs = [RUNS[f"focuse/{data}/{model}/{kind}"] for kind in ("base", "focuse")]
        theirs = PUBLISHED["focuse"][data][model]
        for title, run, figure in zip(("Base", "FocusE"), runs, theirs, strict=True):
            row[title] = beside(run["test.both.mrr"], figure)
        rows.append(row | joined(runs, CLEAN | {"Seconds": "seconds"}))
    return markdown(rows)


def joined(runs, columns):
    return {
        title: " / ".join(str(shown(run.get(key, ""))) for run in runs)
        for title, key in columns.items()
    }


def rw(data):
    rows = []
    for model, sampler, measure in product(
        papers.RW[data], papers.SAMPLERS, ["none", *papers.MEASURES]
    ):
        run = RUNS[f"rw/{data}/{model}/{sampler}/{measure}"]
        theirs = PUBLISHED["rw"][model][sampler].get(measure) if data == "wn18" else None
        row = {"Scorer": NAMES[model], "Sampler": sampler, "Measure": measure}
        for (title, key), figure in zip(RANKS.items(), theirs or [None] * 2, strict=True):
            row[title] = beside(run[key], figure)
        rows.append(row | cells(run, CLEAN | {"Seconds": "seconds"}))
    return markdown(rows)


def spearman():
    return markdown(
        [
            {
                "Measures": f"{a}, {b}",
                "wn18": beside(RUNS["spearman/wn18"][f"{a}.{b}"], PUBLISHED["spearman"][a][b]),
                "fb15k-237": shown(RUNS["spearman/fb15k-237"][f"{a}.{b}"]),
            }
            for a, b in combinations(papers.MEASURES, 2)
        ]
    )


def ranks():
    columns = {"MRR": "test.both.mrr", "Bytes sent a step": "bytes_per_step"}
    names = {"One process": "ranks/one", "Two ranks": "ranks/cn15k"}
    return markdown([{"Run": title} | cells(RUNS[name], columns) for title, name in names.items()])


def tails(prefix):
    columns = {"MRR": "test.tail.mrr", "WMRR": "test.tail.wmrr", "Clean MRR": "test.clean.tail.mrr"}
    columns["Linear nDCG"] = "test.ndcg.linear"
    return group(prefix, columns, papers.WEIGHTED, tail="MRR", ndcg="Linear nDCG")


def both_sides(prefix):
    columns = RANKS | {"WaMRR": "test.both.wa_mrr"} | CLEAN
    return group(prefix, columns, mrr="MRR")


TABLES = {
    "both": both_sides,
    "tails": tails,
    "encoder-runs": lambda: group("encoder", RANKS | {"Epochs": "epochs"} | COST),
    "ranks": ranks,
    "waext-summary": waext_summary,
    "waext": waext,
    "focuse": focuse,
    "rw": rw,
    "spearman": spearman,
}


def presets():
    """Paths and texts: for each data set and scorer, the weighted run that validation favours."""

    def text(note, settings):
        kept = {k: v for k, v in settings.items() if k not in ("calibrate", "estimate_weights")}
        kept["blend"] = False  # the papers judge their model alone
        return f"# {note}\n{yaml.safe_dump(kept, sort_keys=False)}"

    note = (
        "The variant with the best validation MRR in docs/papers.md. benchmarks/tables.py writes "
        "this."
    )
    for data, model in product(papers.WEIGHTED, papers.SCORERS):
        best = best_weighted("waext", data, model)
        yield f"waext/{data}-{model}", text(note, RUNS[best]["settings"])
    for data, model in product(papers.RW, papers.RW["wn18"]):
        if data == "fb15k":
            settings = papers.rw_settings(data, model, "uniform", "pca")
            yield f"rw/{data}-{model}", text("Not run. See docs/papers.md.", settings)
        else:
            best = best_weighted("rw", data, model)
            yield f"rw/{data}-{model}", text(note, RUNS[best]["settings"])
