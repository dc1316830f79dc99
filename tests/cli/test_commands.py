"""The commands, as a user calls them."""

import csv
import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import yaml
from helpers import ODD, QUICK, Page, finished, write_rows

import dglwa

RANK_METRICS = [
    f"{p}{m}" for p in ("", "wa_") for m in ("mr", "mrr", "hits@1", "hits@3", "hits@5", "hits@10")
] + ["wmr", "wmrr"]


def test_help_loads_no_torch():
    loaded = finished(sys.executable, "-X", "importtime", "-m", "dglwa", "--help").stderr
    assert "dglwa.cli" in loaded and not any(name in loaded for name in ("torch", "numba", "numpy"))


def test_evaluate_and_inspect_print_the_promised_json(cli, run_folder, family):
    found = json.loads(cli("evaluate", run_folder, "--json").out)["test"]
    assert all(list(found[side]) == RANK_METRICS for side in ("head", "tail", "both"))
    assert (
        sum(band["triples"] for band in found["bands"]) == found["triples"]
        and "WaMRR" in cli("evaluate", run_folder).out
    )
    for task, metric in (("tc", "wa_f1"), ("weight", "mae"), ("ndcg", "linear")):
        assert (
            0
            < json.loads(
                cli("evaluate", run_folder, "--task", task, "--split", "valid", "--json").out
            )["valid"][task][metric]
            <= 1
        )
    found = json.loads(cli("inspect", family, "--json").out)
    assert (
        found["entities"],
        found["relations"],
        found["weight"]["min"],
        found["weight"]["max"],
    ) == (160, 3, 150, 900)


def test_flags_override_the_file(cli, family, tmp_path):
    (tmp_path / "c.yaml").write_text(
        "dim: 7\nepochs: 9\nlearning_rate: 1e-2\ndata: {merge: max}\nblend: false\n"
    )
    cli(
        "train",
        family,
        "--config",
        tmp_path / "c.yaml",
        "--dim",
        10,
        "--set",
        "epochs=1",
        "--set",
        "data.test=0.2",
        "--out",
        tmp_path / "r",
    )
    config = dglwa.load(tmp_path / "r").config
    assert (
        config.dim,
        config.epochs,
        config.learning_rate,
        config.data.merge,
        config.data.test,
    ) == (10, 1, 0.01, "max", 0.2)


def test_bad_input_exits_with_2_and_one_message(cli, run_folder, family, tmp_path):
    (tmp_path / "bad.yaml").write_text("a: [")
    for command, message in [
        (["train", "nl27"], "Did you mean 'nl27k'"),
        (["train", family, "--set", "dim"], "key=value"),
        (["train", family, "--config", tmp_path / "bad.yaml"], "as YAML"),
        (["train", family, "--resume"], "--out"),
        (["evaluate", tmp_path], "is not a run"),
        (["evaluate", run_folder, "--task", "ndgc"], "Did you mean 'ndcg'"),
        (["predict", run_folder, "--head", "p1"], "Name the relation"),
        (["predict", run_folder, "--head", "p1", "--relation", "likes", "--top", 0], "top"),
        (["predict", run_folder, "--queries", family], "line 1: a query"),
        (["explain", run_folder, "p1", "likes", "nobody"], "Unknown entity 'nobody'"),
        (["weights", family, "--out", family], "the data itself"),
        (["weights", family, "--out", tmp_path / "w", "--measure", "pac"], "'pca'"),
        (["export", run_folder, "--out", family], "could not be written"),
    ]:
        printed = cli(*command, "--quiet", status=2)
        assert message in printed.err and printed.err.startswith("dglwa: ") and not printed.out


def test_odd_labels_stay_as_they_are_and_stay_text(cli, run_folder, tmp_path):
    rng, run = np.random.default_rng(0), tmp_path / "$x^$ <b>"
    rows = [
        (h, r, t, rng.random())
        for h in ODD
        for r in ("a.b", "<script>")
        for t in ODD
        if rng.random() < 0.8
    ]
    cli("train", write_rows(tmp_path / "odd.tsv", rows), "--out", run, "--dim", 10, "--epochs", 2)
    query = ["predict", run, "--head", "007", "--relation", "a.b", "--top", 99, "--include-known"]
    found = json.loads(cli(*query, "--json").out)
    assert {row["tail"] for row in found} == set(ODD)
    assert list(found[0]) == [
        *("head", "relation", "tail", "score", "probability"),
        "weight",
        "weight_low",
        "weight_high",
    ]
    cli(*query, "--out", tmp_path / "p.csv")
    with (tmp_path / "p.csv").open(encoding="utf-8-sig") as file:
        assert {row["tail"] for row in csv.DictReader(file)} == set(ODD) - {"=1+1"} | {"'=1+1"}
    lines = cli("predict", run, "--triples", tmp_path / "odd.tsv").out.splitlines()
    assert [tuple(line.split("\t")[:3]) for line in lines[1:]] == [row[:3] for row in rows]

    cli("export", run, "--out", tmp_path / "vectors")
    labels = (tmp_path / "vectors/entities.txt").read_text(encoding="utf-8").splitlines()
    assert labels == dglwa.load(run).graph.labels["entity"] and sorted(labels) == sorted(ODD)
    np.testing.assert_array_equal(
        np.load(tmp_path / "vectors/entities.npy"), dglwa.load(run).embeddings().cpu()
    )
    assert len(np.load(tmp_path / "vectors/relations.npy")) == 2

    cli("report", run, run_folder, "--out", tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert (
        "script" not in page.tags and "<script>" in page.text and "then X sibling Y." in page.text
    )
    assert len(page.sources) == 3 + 2 * 5 and all(
        source.startswith("data:image/") for source in page.sources
    )


@pytest.mark.parametrize(
    "content",
    [
        "p1\tlikes\np2\tlikes\n",
        "Relation,Head\nlikes,p1\nlikes,p2\n",
        "p1\tlikes\t\np2\tlikes\t?\n",
    ],
)
def test_query_files(content, cli, run_folder, tmp_path):
    (tmp_path / "q.txt").write_text(content)
    rows = json.loads(
        cli("predict", run_folder, "--queries", tmp_path / "q.txt", "--top", 2, "--json").out
    )
    assert [(row["query"], row["head"]) for row in rows] == [
        (1, "p1"),
        (1, "p1"),
        (2, "p2"),
        (2, "p2"),
    ]


@pytest.mark.parametrize("content", ["New York\n", "New York\t?\n", "?,New York\n"])
def test_with_one_relation_a_query_needs_none(content, tmp_path):
    run = dglwa.fit([("New York", "Los Angeles"), ("San Jose", "Las Vegas")], **QUICK, epochs=1)
    (tmp_path / "q.txt").write_text(content)
    (table,) = run.predict_many(tmp_path / "q.txt", top=1)
    assert table["tail" if content[0] == "?" else "head"].to_pylist() == ["New York"]


def test_explain_says_when_no_rule_applies(cli, run_folder):
    text = cli("explain", run_folder, "p1", "sibling", "p2").out
    assert "because (p" in text and "then X sibling Y." in text and "?a" not in text
    assert "No rule infers it" in cli("explain", run_folder, "town1", "likes", "town2").out


def test_rules_feed_weights_and_training(cli, family, tmp_path):
    cli("rules", family, "--out", tmp_path / "rules.tsv")
    cli("weights", family, "--out", tmp_path / "mined.tsv", "--measure", "hc")
    cli(
        "weights",
        family,
        "--out",
        tmp_path / "given.tsv",
        "--measure",
        "hc",
        "--rules",
        tmp_path / "rules.tsv",
    )
    assert (tmp_path / "mined.tsv").read_text() == (tmp_path / "given.tsv").read_text()
    assert dglwa.inspect(tmp_path / "mined.tsv")["weight"]["mean"] == pytest.approx(1)
    flags = [
        "--model",
        "transe",
        "--weighting",
        "rw",
        "--set",
        "sampler=bernoulli",
        "--dim",
        10,
        "--epochs",
        2,
    ]
    assert (
        "come from the graph's rules" in cli("train", family, "--out", tmp_path / "run", *flags).err
    )
    assert "=> ?a  sibling  ?b" in (tmp_path / "run/rules.tsv").read_text()


def trials(out):
    return yaml.safe_load((out / "trials.yaml").read_text())


def test_workers_share_a_grid_that_survives_a_kill(family, tmp_path):
    space = {
        "learning_rate": [1e-4, 0.05, 0.1],
        "g": [{"base": 1}, {"base": 2}, {"activation": "linear"}],
    }
    (tmp_path / "s.yaml").write_text(
        yaml.safe_dump(
            {
                "method": "grid",
                "prune": False,
                "space": space,
                "base": QUICK | {"epochs": 40, "patience": 0},
            }
        )
    )
    out, log = tmp_path / "sweep", tmp_path / "sweep/study.log"
    command = [
        sys.executable,
        "-m",
        "dglwa",
        "sweep",
        family,
        "--config",
        tmp_path / "s.yaml",
        "--out",
        out,
        "--quiet",
    ]
    with subprocess.Popen(command) as worker:
        while worker.poll() is None and not (
            log.exists() and "intermediate_value" in log.read_text()
        ):
            time.sleep(0.002)
        worker.send_signal(signal.SIGKILL)
    with log.open("a") as file:
        file.write('{"op_code": 5, "cut sho')
    workers = [subprocess.Popen(command) for _ in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]
    done = [trial for trial in trials(out) if trial["state"] == "complete"]
    assert len({json.dumps(trial["settings"]) for trial in done}) == len(done) == 6
    assert sum("ignores the weights" in trial.get("refused", "") for trial in trials(out)) == 3
    best = dglwa.fit(family, config=out / "best.yaml")
    assert best.metrics["valid"]["both"]["wa_mrr"] == max(trial["wa_mrr"] for trial in done)


def test_tpe_prunes_and_refuses_another_space(family, tmp_path):
    space = {"learning_rate": {"low": 1e-5, "high": 1, "log": True}}
    config = {"trials": 14, "space": space, "base": QUICK | {"epochs": 6, "validate_every": 1}}
    assert dglwa.sweep(family, config, tmp_path)["settings"]["learning_rate"] > 1e-3
    assert len(trials(tmp_path)) == 14 and "pruned" in {
        trial["state"] for trial in trials(tmp_path)
    }
    for space, message in (
        ({"dim": [10]}, "other data, base settings or space"),
        ({"seed": [1]}, "judged on"),
        ({"dimm": [1]}, "'dim'"),
    ):
        with pytest.raises(dglwa.InputError, match=message):
            dglwa.sweep(family, config | {"space": space}, tmp_path)


def test_explain_needs_no_relation_where_there_is_only_one(cli, tmp_path):
    ring = [(f"n{i}", f"n{(i + step) % 40}") for i in range(40) for step in (1, 2)]
    path = write_rows(tmp_path / "ring.tsv", [("from", "to"), *ring])
    dglwa.fit(path, out := tmp_path / "run", **QUICK)
    text = cli("explain", out, "n1", "n4").out
    assert text.startswith("(n1, linked_to, n4)")
    assert text == cli("explain", out, "n1", "linked_to", "n4").out
