"""The run folder: resuming, moving, faults and damage."""

import errno
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from helpers import QUICK, TESTS, finished

import dglwa
from dglwa.storage import folder


def contents(path):
    return {p.name: p.read_bytes() for p in path.iterdir() if not p.name.startswith(".")}


@pytest.mark.parametrize(
    "settings",
    [
        {"decay_epochs": 4},
        {"model": "transe", "weighting": "rw", "fused": False},
        {"encoder": "attention"},
        {"optimizer": "rmsprop", "nearby": 3, "fused": False},
        {"weighting": "waext", "activation": "dynamic", "fused": False},
    ],
)
def test_three_epochs_and_three_more_equal_six(settings, family, tmp_path):
    settings = QUICK | {"validate_every": 2} | settings
    unbroken = dglwa.fit(family, **settings, epochs=6)
    dglwa.fit(family, tmp_path, **settings, epochs=3)
    resumed = dglwa.fit(None, tmp_path, resume=True, epochs=6)
    assert torch.equal(resumed.embeddings(), unbroken.embeddings())
    assert (resumed.history, resumed.metrics) == (unbroken.history, unbroken.metrics)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--dim", "2000000"], "needs about"),
        (["--negatives", "9000000", "--loss", "margin", "--set", "shared=false"], "Lower --batch"),
    ],
)
def test_too_large_a_run_is_refused_under_a_memory_cap(arguments, message, family):
    resource = pytest.importorskip("resource")

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))

    command = [sys.executable, "-m", "dglwa", "train", family, "--device", "cpu", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap)
    assert done.returncode == 2 and message in done.stderr and "cpu has 6.4 GB" in done.stderr


def test_kills_and_signals_lose_nothing_whatever_the_hash_seed_or_thread_count(family, tmp_path):
    settings = QUICK | {
        "weights": "product",
        "epochs": 60,
        "patience": 0,
        "batch_size": 2,
        "validate_every": 4,
    }
    unbroken = dglwa.fit(family, **settings)
    command = [
        sys.executable,
        "-m",
        "dglwa",
        "train",
        family,
        "--out",
        tmp_path,
        "--resume",
        "--set",
        "checkpoint_seconds=0",
    ]
    command += [f"--set={key}={value}" for key, value in settings.items()]
    checkpoint, rng = tmp_path / "checkpoint.safetensors", random.Random(0)
    for i, number in enumerate([signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT]):
        before = checkpoint.exists() and checkpoint.stat().st_mtime_ns
        environment = os.environ | {"PYTHONHASHSEED": str(i), "NUMBA_NUM_THREADS": str(i + 1)}
        with subprocess.Popen(
            command, env=environment, stderr=subprocess.PIPE, text=True
        ) as process:
            while process.poll() is None and (
                not checkpoint.exists() or checkpoint.stat().st_mtime_ns == before
            ):
                time.sleep(0.002)
            time.sleep(rng.random() * 0.1)
            process.send_signal(number)
            errors = process.stderr.read()
        assert (
            process.returncode == (-9 if number == signal.SIGKILL else 130)
            and "Traceback" not in errors
        )
    with pytest.raises(dglwa.InputError, match="has not finished"):
        dglwa.load(tmp_path)
    finished(*command)
    assert torch.equal(dglwa.load(tmp_path).embeddings(), unbroken.embeddings())
    assert not list(tmp_path.glob(".partial*"))


def test_an_existing_run_or_folder_is_left_alone(family, run_folder, tmp_path):
    before, other = contents(run_folder), tmp_path / "other.tsv"
    other.write_text(family.read_text() + "p1\tlikes\tp99\t150\n")
    for source, out, settings, message in [
        (family, run_folder, {}, "already holds a run"),
        (family, run_folder, {"resume": True, "dim": 11}, "cannot resume with 11"),
        (family, run_folder, {"resume": True, "epochs": 1}, "already past"),
        (other, run_folder, {"resume": True}, "other data"),
        (family, tmp_path, {}, "is not a run"),
        (family, other, {}, "is not a run"),
    ]:
        with pytest.raises(dglwa.InputError, match=message):
            dglwa.fit(source, out, **settings)
    assert contents(run_folder) == before and [p.name for p in tmp_path.iterdir()] == ["other.tsv"]
    with (
        folder.RunFolder(tmp_path / "busy").claimed(False),
        pytest.raises(dglwa.InputError, match="Another process"),
    ):
        dglwa.fit(family, tmp_path / "busy")


@pytest.mark.parametrize("failing", range(5))
def test_a_full_disk_leaves_the_run_whole(failing, family, tmp_path, monkeypatch):
    first = dglwa.fit(family, tmp_path, **QUICK, epochs=2, checkpoint_seconds=0)
    calls = iter(range(99))

    def full(descriptor):
        if next(calls) >= failing:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(dglwa.InputError, match="No space left"):
        patch.setattr(os, "fsync", full)
        dglwa.fit(family, tmp_path, resume=True, epochs=4)
    assert torch.equal(dglwa.load(tmp_path).embeddings(), first.embeddings())
    resumed = dglwa.fit(family, tmp_path, resume=True, epochs=4)
    assert torch.equal(resumed.embeddings(), dglwa.fit(family, **QUICK, epochs=4).embeddings())


def test_a_run_stopped_before_its_first_checkpoint_keeps_its_settings(family, tmp_path):
    first = dglwa.fit(family, tmp_path, **QUICK, epochs=2, seed=3)
    for name in ("checkpoint", "model"):
        (tmp_path / f"{name}.safetensors").unlink()
    assert torch.equal(dglwa.fit(family, tmp_path, resume=True).embeddings(), first.embeddings())


def test_a_moved_run_needs_no_data(family, tmp_path):
    data = shutil.copy(family, tmp_path / "data.tsv")
    run = dglwa.fit(data, dim=10, epochs=5)
    run.save(tmp_path / "here")
    data.unlink()
    moved = dglwa.load((tmp_path / "here").rename(tmp_path / "there"))
    figures = {
        key: value
        for task in ("lp", "tc", "weight", "calibration")
        for key, value in moved.evaluate(task=task)["test"].items()
    }
    assert (
        figures
        == run.metrics["test"]
        == json.loads((tmp_path / "there/metrics.json").read_text())["test"]
    )
    assert moved.evaluate("valid")["valid"] == run.metrics["valid"]
    assert moved.predict(head="p1", relation="sibling") == run.predict(
        head="p1", relation="sibling"
    )


@pytest.mark.parametrize("harm", ["delete", "cut", "flip"])
@pytest.mark.parametrize(
    "name", ["run.json", "config.yaml", "graph.safetensors", "model.safetensors"]
)
def test_damage_gets_a_clear_error(name, harm, run_folder, tmp_path):
    path = shutil.copytree(run_folder, tmp_path / "run") / name
    data = np.fromfile(path, np.uint8)
    data[-9] ^= 0xFF
    _ = (
        path.unlink()
        if harm == "delete"
        else data[: len(data) // (2 if harm == "cut" else 1)].tofile(path)
    )
    with pytest.raises(dglwa.InputError, match=r"is damaged|is not a run|has not finished"):
        dglwa.load(tmp_path / "run")


def test_loading_runs_no_code_and_refuses_a_later_format(run_folder, tmp_path):
    copy = shutil.copytree(run_folder, tmp_path / "run")
    (copy / "config.yaml").write_text(
        f"model: !!python/object/apply:os.mkdir ['{tmp_path}/made']\n"
    )
    with pytest.raises(dglwa.InputError, match="damaged"):
        dglwa.load(copy)
    assert not (tmp_path / "made").exists()
    (copy / "run.json").write_text('{"format": 99}')
    with pytest.raises(dglwa.InputError, match="Upgrade dglwa"):
        dglwa.load(copy)


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-3", "format-5"])
def test_a_run_of_each_released_format_opens_whole(name, tmp_path, caplog):
    copy = shutil.copytree(TESTS / name, tmp_path / "run")
    run, saved = dglwa.load(copy), json.loads((copy / "metrics.json").read_text())["test"]
    assert run.metrics["test"] == saved
    found = run.evaluate()["test"]
    assert "fitted anew" in caplog.text and contents(copy) == contents(TESTS / name)
    assert found["both"] == pytest.approx(saved["both"])
    assert found["blend"]["both"]["mrr"] > saved["blend"]["both"]["mrr"] - 0.02
    run.save(tmp_path / "new")
    assert dglwa.load(tmp_path / "new").outdated is None
    assert run.evaluate(task="weight")["test"]["weight"]["mse"] == pytest.approx(
        saved["weight"]["mse"], rel=0.01
    )
    assert run.predict(head="p1", relation="sibling")[0]["probability"] > 0
    assert run.config.rules.max_steps is None
    assert len(dglwa.fit(None, copy, resume=True, epochs=4).history) == 4
