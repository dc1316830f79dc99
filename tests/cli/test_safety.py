"""Nothing is lost: not to a mistaken --out, a closed pipe, a read-only home or a hub."""

import os
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, finished, write_rows

import dglwa

DGLWA = [sys.executable, "-m", "dglwa"]
FLAGS = [f"--set={key}={value}" for key, value in QUICK.items()]


def everything(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def desk(family, run_folder, tmp_path, monkeypatch):
    """A working folder with two runs, data, and every other kind of input."""
    monkeypatch.chdir(tmp_path)
    for name in ("run", "other"):
        shutil.copytree(run_folder, name)
    for name in ("data/train.tsv", "data/test.tsv", "facts/relations.txt", "root/nl27k/train.tsv"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(family, name)
    monkeypatch.setenv("DGLWA_DATA", str(tmp_path / "root"))
    shutil.copy("run/rules.tsv", "mine.tsv")
    Path("queries.tsv").write_text("p1\tlikes\t?\n")
    Path("labels.txt").write_text("p2\np3\n")
    Path("plugin.py").write_text("# nothing\n")
    Path("soft").symlink_to("data/train.tsv")
    Path("soft-model").symlink_to("other/model.safetensors")
    os.link("data/train.tsv", "hard")
    os.link("run/run.json", "hard-run")
    return tmp_path


ASK = "predict run --head p1 --relation likes"


@pytest.mark.parametrize(
    "command",
    [
        "rules data --out data/train.tsv",
        "weights data --out data/test.tsv",
        "weights data/train.tsv --out hard",
        "weights data --out soft",
        "weights soft --out data/train.tsv",
        "weights nl27k --out root/nl27k/train.tsv",
        "rules data --rules mine.tsv --out mine.tsv",
        "weights data --set rules.file=mine.tsv --out mine.tsv",
        "rules data --out run/model.safetensors",
        "rules data --out run/rules.tsv",
        "rules data --out run/checkpoint-1f-0.safetensors",
        "predict run --queries queries.tsv --out queries.tsv",
        "predict run --triples data/test.tsv --out data/../data/test.tsv",
        f"{ASK} --candidates labels.txt --out labels.txt",
        f"{ASK} --plugin plugin.py --out plugin.py",
        f"{ASK} --out run/run.json",
        f"{ASK} --out other/metrics.json",
        f"{ASK} --out soft-model",
        f"{ASK} --out hard-run",
        "report run --out run/config.yaml",
        "report run --out data/train.tsv",
        "report run --out soft",
        "report run --plugin plugin.py --out plugin.py",
        "export run --out facts",
    ],
)
def test_no_command_writes_over_an_input_or_a_run(command, desk, cli):
    before = everything(desk)
    refusal = cli(*command.split(), status=2).err
    assert "Choose another --out" in refusal and refusal.count("\n") == 1  # so, before any work
    assert everything(desk) == before


def test_nor_does_the_library(desk):
    before, run = everything(desk), dglwa.load("run")
    for write in (
        lambda: dglwa.mine_rules("data").write("data/test.tsv"),
        lambda: dglwa.mine_rules({"train": "soft"}).write("hard"),
        lambda: dglwa.mine_rules("data", file="mine.tsv").write("mine.tsv"),
        lambda: dglwa.mine_rules("data").write("run/rules.tsv"),
        lambda: run.rules.write("other/graph.safetensors"),
        lambda: dglwa.report(run, "other/config.yaml"),
        lambda: dglwa.report(run, "hard"),
        lambda: run.export("facts"),
    ):
        with pytest.raises(dglwa.InputError, match="Choose another"):
            write()
    assert everything(desk) == before


def test_a_sweep_keeps_its_config(family, tmp_path, cli):
    config = {"trials": 1, "space": {"epochs": [1]}, "base": QUICK}
    dglwa.sweep(family, config, tmp_path)
    (own := tmp_path / "best.yaml").write_text(str(config))
    cli("sweep", family, "--config", own, "--out", tmp_path, status=2)
    with pytest.raises(dglwa.InputError, match="another input"):
        dglwa.sweep(family, own, tmp_path)
    assert own.read_text() == str(config)


def test_earlier_results_are_replaced_but_not_what_took_their_place(desk, cli):
    for _ in range(2):
        cli(*ASK.split(), "--out", "run/predictions.tsv")
        cli("rules", "data", "--out", "rules.tsv")
        cli("export", "run", "--out", "run")
    shutil.copy("facts/relations.txt", "run")
    before = everything(desk)
    cli("export", "run", "--out", "run", status=2)
    assert everything(desk) == before


def into_a_closed_pipe(*command):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        return subprocess.run(command, stdout=pipe, stderr=pipe).returncode


def test_a_closed_pipe_never_passes_for_a_saved_run(family, tmp_path):
    train = [*DGLWA, "train", family, "--epochs", "1", *FLAGS, "--out"]
    assert into_a_closed_pipe(*train, tmp_path / "run") == 0
    assert len(dglwa.load(tmp_path / "run").history) == 1
    (tmp_path / "chatty.py").write_text("print('hello', flush=True)")
    assert into_a_closed_pipe(*train, tmp_path / "no", "--plugin", tmp_path / "chatty.py") != 0


def test_commands_need_no_cache(run_folder, tmp_path):
    """A file stands where each folder would go, since permissions do not stop root."""
    package = shutil.copytree(
        Path(dglwa.__file__).parent,
        tmp_path / "dglwa",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    for folder in {path.parent for path in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    kept = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    ask = ["predict", run_folder, "--head", "p1", "--relation", "likes", "--no-weights"]
    done = finished(*DGLWA, *ask, cwd=tmp_path, env=kept | {"HOME": str(home)})
    assert done.stdout.count("likes") == 10 and "NUMBA_CACHE_DIR" in done.stderr


ONE_THREAD = """
import sys, threading, dglwa
threading.Thread.start = lambda self: sys.exit(f"{self.name} was started")
dglwa.fit(sys.argv[1], dim=10, epochs=2, estimate_weights=False).evaluate()
"""


def test_omp_num_threads_keeps_the_work_on_one_thread(family):
    kept = {name: value for name, value in os.environ.items() if name != "NUMBA_NUM_THREADS"}
    finished(sys.executable, "-c", ONE_THREAD, family, env=kept | {"OMP_NUM_THREADS": "1"})


def test_rules_through_a_hub_take_bounded_memory(tmp_path):
    people, rng = 6000, np.random.default_rng(0)
    rows = [(a, "gender", f"g{a % 2}") for a in range(people)]
    rows += [
        (a, "knows", 2 * b + a % 2)
        for a in range(people)
        for b in rng.integers(people // 2, size=3)
    ]
    data = write_rows(tmp_path / "people.tsv", rows)
    settings = QUICK | {"blend": True, "epochs": 1}
    dglwa.fit(write_rows(tmp_path / "few.tsv", rows[::9]), **settings)  # imports and compiles
    tracemalloc.start()
    try:
        run = dglwa.fit(data, **settings)
        run.evaluate()
        list(run.predict_many([("?", "gender", "g0")] * 4000, top=1, candidates=["0", "2"]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "blend" in run.metrics["test"] and peak < 150e6
