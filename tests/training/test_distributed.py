"""Two ranks on loopback."""

import subprocess
import time

import psutil
import pytest
import torch
from helpers import LOOPBACK, QUICK, TESTS, TORCHRUN, finished

import dglwa
from dglwa.storage.folder import RunFolder


def train(family, out, epochs):
    settings = QUICK | {
        "epochs": epochs,
        "patience": 0,
        "validate_every": 5,
        "checkpoint_seconds": 0,
        "batch_size": 64,
        "calibrate": True,
    }
    flags = [f"--set={key}={value}" for key, value in settings.items()]
    return [
        *TORCHRUN,
        "-m",
        "dglwa",
        "train",
        str(family),
        "--out",
        str(out),
        "--resume",
        "--device",
        "cpu",
        *flags,
    ]


def test_two_ranks_take_the_steps_and_give_the_ranks_of_one_process():
    assert finished(*TORCHRUN, TESTS / "two_ranks.py", env=LOOPBACK).stdout.count("agreed") == 2


def test_a_dead_rank_ends_the_job_and_any_number_of_ranks_resume_it(family, tmp_path):
    dglwa.fit(
        family,
        tmp_path / "a",
        **QUICK | {"calibrate": True},
        epochs=5,
        patience=0,
        validate_every=5,
        batch_size=64,
    )
    finished(*train(family, tmp_path / "a", 10), env=LOOPBACK)
    assert len(dglwa.load(tmp_path / "a").history) == 10

    out = tmp_path / "b"
    with subprocess.Popen(train(family, out, 30), env=LOOPBACK, stderr=subprocess.DEVNULL) as job:
        while job.poll() is None and not (out / "checkpoint.safetensors").exists():
            time.sleep(0.01)
        psutil.Process(job.pid).children()[1].kill()
        assert job.wait(120) != 0
    assert "bytes a step" in finished(*train(family, out, 30), env=LOOPBACK).stderr
    finished(*train(family, tmp_path / "c", 30), env=LOOPBACK)
    run = dglwa.load(out)
    assert torch.equal(run.embeddings(), dglwa.load(tmp_path / "c").embeddings())
    assert run.evaluate()["test"]["both"] == pytest.approx(run.metrics["test"]["both"])
    shards = [RunFolder(out)._read_file(path.stem)[0] for path in out.glob("checkpoint-*")]
    assert [len(shard["entities"]) for shard in shards] == [80, 80]
    assert len(dglwa.fit(family, out, resume=True, epochs=31).history) == 31 and not list(
        out.glob("*-*")
    )


def test_a_whole_run_trains_its_path_network_on_both_ranks(family, tmp_path):
    flags = "--set=paths.queries=3200", "--set=sources=[paths]", "--dim=10", "--epochs=2"
    finished(*TORCHRUN, "-m", "dglwa", "train", family, "--out", tmp_path, *flags, env=LOOPBACK)
    baselines = dglwa.load(tmp_path).metrics["test"]["baselines"]
    assert baselines["paths"]["both"]["mrr"] > 3 * baselines["popularity"]["both"]["mrr"]
