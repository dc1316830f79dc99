"""A run that is killed after its embedding resumes to the same result, and redoes nothing."""

import numpy as np
import pytest

import dglwa
from dglwa.prediction.pipeline import Pipeline
from dglwa.run import finish, refit
from dglwa.storage.folder import RunFolder
from dglwa.training.paths import PathTrainer

PATHS = {"queries": 3200, "layers": 2, "nodes": 40}
SETTINGS = {"dim": 10, "epochs": 2, "sources": ["rules", "paths"], "paths": PATHS}
STAGES = [
    (finish, "ranks_of"),
    (PathTrainer, "step"),
    (Pipeline, "fit_answers"),
    (Pipeline, "fit_regressor"),
    (finish, "judge_on_test"),
    (refit, "with_held_out_facts"),
]


class Killed(BaseException):
    pass


def watched(patch, killed_at=None):
    """The calls of each stage. The path network is killed halfway."""
    calls = dict.fromkeys((name for _, name in STAGES), 0)

    def watching(name, work):
        def call(*args):
            if name == killed_at and calls[name] == 100 * (name == "step"):
                raise Killed
            calls[name] += 1
            return work(*args)

        return call

    for owner, name in STAGES:
        patch.setattr(owner, name, watching(name, getattr(owner, name)))
    return calls


def assert_same(first, second):
    folders = [RunFolder(path) for path in (first, second)]
    (arrays, header), (others, other_header) = (f.read_start() and f.read("model") for f in folders)
    assert header["metrics"] == other_header["metrics"] and arrays.keys() == others.keys()
    assert header["notices"] == other_header["notices"]
    assert [name for name in arrays if not np.array_equal(arrays[name], others[name])] == []
    assert not list(first.glob("stage*"))


def test_each_stage_is_killed_in_turn(family, tmp_path, monkeypatch):
    dglwa.fit(family, tmp_path / "whole", **SETTINGS)
    for number, (_, name) in enumerate([*STAGES, (None, None)]):
        with monkeypatch.context() as patch:
            calls = watched(patch, name)
            try:
                dglwa.fit(family, tmp_path / "run", resume=True, checkpoint_seconds=0, **SETTINGS)
            except Killed:
                assert name
        done = [name for _, name in STAGES[: max(0, number - 1)]]
        assert not any(calls[name] for name in done)
        assert calls["step"] == {1: 100, 2: 200 - 64}.get(number, 0)
    assert_same(tmp_path / "run", tmp_path / "whole")


def test_stages_of_other_settings_are_not_used(family, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Killed):
        watched(patch, "judge_on_test")
        dglwa.fit(family, tmp_path, checkpoint_seconds=0, **SETTINGS)
    assert set(dglwa.fit(family, tmp_path, resume=True, sources=["l3"]).sources) == {
        "embedding",
        "popularity",
        "l3",
    }


def test_the_network_alone_resumes_too(family, tmp_path, monkeypatch):
    settings = {"model": "paths", "paths": PATHS, "estimate_weights": False}
    dglwa.fit(family, tmp_path / "whole", **settings)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        watched(patch, "step")
        dglwa.fit(family, tmp_path / "run", checkpoint_seconds=0, **settings)
    calls = watched(monkeypatch)
    dglwa.fit(None, tmp_path / "run", resume=True)
    assert calls["step"] == 200 - 64
    assert_same(tmp_path / "run", tmp_path / "whole")


def test_a_stage_that_another_run_left_is_done_again(family, tmp_path, monkeypatch):
    settings = {"model": "paths", "paths": PATHS, "estimate_weights": False}
    with monkeypatch.context() as patch, pytest.raises(Killed):
        watched(patch, "step")
        dglwa.fit(family, tmp_path, checkpoint_seconds=0, **settings)
    calls = watched(monkeypatch)
    dglwa.fit(family, tmp_path, **settings, data={"seed": 1})
    assert calls["step"] == 200
