"""The tables of docs/results.md that come from benchmarks/answers.py and sources.py."""

import json
from statistics import mean

from accuracy_tables import PUBLISHED, beside, shown
from answers import BENCHMARKS, INDUCTIVE, NETWORKS, stored
from harness import RESULTS, markdown

RUNS = stored()
EFFORTS = ("quick", "default", "best")
WEIGHTED = ("cn15k", "nl27k", "ppi5k")


def figure(effort, name, *keys):
    value = RUNS.get(f"{effort}: {name}")
    for key in keys:
        value = value and value.get(key)
    return value


def short(name):
    return name.rpartition("/")[2]


def title(source):
    return source.replace("_", " ").replace("ease", "EASE").replace("l3", "L3")


def accuracy():
    rows = []
    for name in BENCHMARKS + NETWORKS:
        for key in ("mrr", "clean") if name in WEIGHTED else ("mrr",):
            row = {"": short(name) + ", clean" * (key == "clean")}
            row["0.3.0"] = shown(figure("default", name, "earlier", key))
            row |= {f"`{effort}`": shown(figure(effort, name, key)) for effort in EFFORTS}
            alone = figure("default", name, "alone")
            best = max(alone, key=lambda source, key=key: alone[source][key])
            rows.append(
                row | {"Best source of `default`": f"{shown(alone[best][key])}, {title(best)}"}
            )
    return markdown(rows)


def headline():
    rows = []
    for name in ["wn18rr", "fb15k-237", "networks/krogan", "networks/string_yeast"]:
        run = RUNS[f"default: {name}"]
        row = {"": short(name), "MRR": shown(run["mrr"])}
        row["Hits@10"] = shown(run["hits@10"])
        row["MRR of the embedding alone"] = shown(run["alone"]["embedding"]["mrr"])
        rows.append(row | {"Seconds": round(run["seconds"])})
    return markdown(rows)


def cost():
    rows = []
    for name in BENCHMARKS + NETWORKS:
        run, row = RUNS[f"default: {name}"], {"": short(name)}
        row["0.3.0"] = round(run["earlier"]["seconds"])
        for effort in EFFORTS:
            if found := figure(effort, name):
                ratio = found["seconds"] / found.get("earlier", run["earlier"])["seconds"]
                note = f" ({ratio:.1f}x)" if found["cores"] > 1 else ""
                row[f"`{effort}`"] = f"{found['seconds']:.0f}{note}" + "*" * (found["cores"] == 1)
            else:
                row[f"`{effort}`"] = None
        rows.append(row | {"GB of `default`": f"{run['gigabytes']:.1f}"})
    return markdown(rows)


def probabilities():
    seen = {"best100": "Best 100", "best1000": "Best 1,000", "first_answers": "First answers"}
    return markdown(
        [
            {"": short(name)}
            | {
                heading: "{stated:.2g} / {observed:.2g}".format(**found)
                for key, heading in seen.items()
                if (found := figure("default", name, key))
            }
            for name in BENCHMARKS + NETWORKS
        ]
    )


def inductive():
    efforts = [x for x in EFFORTS if all(figure(x, name) for name in INDUCTIVE)]
    found = {x: [figure(x, name, "new", "mrr") for name in INDUCTIVE] for x in efforts}
    columns = [*map(short, INDUCTIVE), "Mean"]
    return markdown(
        [
            {"": f"`{x}`"} | dict(zip(columns, map(shown, [*own, mean(own)]), strict=True))
            for x, own in found.items()
        ]
    )


def text():
    rows = []
    for name, key in (("wn18rr", "mrr"), ("cn15k", "clean")):
        row = {
            "": name + ", clean" * (key == "clean"),
            "Without text": shown(figure("default", name, key)),
        }
        for effort in EFFORTS[1:]:
            row[f"`{effort}`"] = shown(figure(f"{effort} with text", name, key))
        rows.append(row)
    return markdown(rows)


def tasks():
    rows = []
    for name in BENCHMARKS:
        run, theirs = RUNS[f"default: {name}"], PUBLISHED["best"].get(name, {})
        row = {"": name, "Tail MRR": beside(run["tail"]["mrr"], theirs.get("tail"))}
        row |= {"Tail WMRR": shown(run["tail"]["wmrr"])}
        row |= {"F1": shown(run["tc"]["f1"]), "WaF1": shown(run["tc"]["wa_f1"])}
        rows.append(row)
    return markdown(rows)


def predicted_weights():
    rows = []
    for name in BENCHMARKS + NETWORKS:
        if found := figure("default", name, "weight"):
            theirs, bands = PUBLISHED["best"].get(name, {}), found["coverage_by_band"]
            row = {"": short(name), "MSE": beside(found["mse"], theirs.get("mse"))}
            row["MSE of `best`"] = shown(figure("best", name, "weight", "mse"))
            row |= {"Coverage": f"{found['coverage']:.1%}"}
            row |= {"In its worst bands": f"{min(bands):.1%} and {max(bands):.1%}"}
            rows.append(row | {"Width": shown(found["width"])})
    return markdown(rows)


def sources():
    found = json.loads((RESULTS / "sources.json").read_text())["rows"]
    names = dict.fromkeys(key for row in found for key in row if key not in ("Graph", "All"))
    rows = [{"": "MRR with all"} | {short(row["Graph"]): shown(row["All"]) for row in found}]
    for name in sorted(names, key=lambda name: -sum(row.get(name, 0) for row in found)):
        gains = {short(row["Graph"]): round(1000 * row[name]) for row in found if name in row}
        rows.append({"": title(name)} | gains)
    return markdown(rows)


TABLES = {
    "headline": headline,
    "accuracy": accuracy,
    "cost": cost,
    "probabilities": probabilities,
    "inductive": inductive,
    "text": text,
    "tasks": tasks,
    "predicted-weights": predicted_weights,
    "sources": sources,
}
