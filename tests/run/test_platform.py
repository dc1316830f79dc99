"""What other systems, devices and versions do. Those that are not here have stand-ins."""

import configparser
import hashlib
import http.server
import importlib
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import yaml
from helpers import LOOPBACK, QUICK, TESTS, TORCHRUN, finished
from packaging.requirements import Requirement

import dglwa
from dglwa.config import memory
from dglwa.data import builtin
from dglwa.training.group import SINGLE_PROCESS, Group

GRID = {"method": "grid", "base": QUICK | {"epochs": 1}, "space": {"learning_rate": [0.1, 0.2]}}


def trials(out):
    return yaml.safe_load((out / "trials.yaml").read_text())


class Elsewhere(torch.Tensor):
    """Stands for a tensor on a GPU: only a move to the CPU makes it a plain one."""

    def to(self, device, **options):
        return self.as_subclass(torch.Tensor).to(device, **options)


def test_embeddings_are_a_copy_on_the_cpu(run_folder):
    run = dglwa.load(run_folder, "cpu")
    run.embeddings().zero_()
    run.model._parameters["entities"] = run.model.vectors.as_subclass(Elsewhere)
    assert type(run.embeddings()) is torch.Tensor and run.embeddings().any()


@pytest.mark.parametrize("storage", [False, True])
@pytest.mark.parametrize("gone", [".*.lock", ".*"])  # 0.3.0 wrote no other hidden file
def test_a_sweep_resumes_without_its_lock_files(gone, storage, family, tmp_path):
    out = tmp_path / "out"
    config = GRID | {"storage": f"sqlite:///{tmp_path}/db"} if storage else GRID
    dglwa.sweep(family, config | {"trials": 1}, out)
    for path in out.glob(gone):
        path.unlink()
    dglwa.sweep(family, config, out)
    assert [trial["state"] for trial in trials(out)] == ["complete"] * 2
    (tmp_path / "trials.yaml").write_text("patients: 3")
    with pytest.raises(dglwa.InputError, match="not a sweep"):
        dglwa.sweep(family, config, tmp_path)


def too_much():
    torch.empty(1 << 60, dtype=torch.uint8)


def too_much_for_a_gpu():
    raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.\nMore.")


@pytest.mark.parametrize("allocate", [too_much, too_much_for_a_gpu])
def test_torch_running_out_of_memory_is_a_refusal(allocate, family, tmp_path, cli, monkeypatch):
    start_small = dglwa.nn.Scorer.start_small
    monkeypatch.setattr(
        dglwa.nn.Scorer,
        "start_small",
        lambda self, scale: allocate() if scale == 0.5 else start_small(self, scale),
    )
    refusal = cli("train", family, "--set", "init_scale=0.5", "--quiet", status=2).err
    assert refusal.startswith("dglwa: Out of memory.") and refusal.count("\n") == 1
    dglwa.sweep(family, GRID | {"space": {"init_scale": [0.5, 0.1]}}, tmp_path)
    refused, done = trials(tmp_path)
    assert "Out of memory" in refused["refused"] and done["state"] == "complete"


@pytest.mark.parametrize(
    ("name", "allowed", "refused"),
    [
        ("dgl", ["2.1.0", "2.2.1"], []),
        ("torch", ["2.4.1"], ["2.4.0"]),
        ("pydantic", ["2.11.0"], ["2.10.6"]),
        ("numba", [], ["1.0"]),
        ("scikit-learn", [], ["2.0"]),
    ],
)
def test_requirements_admit_only_what_works(name, allowed, refused):
    (setup := configparser.ConfigParser()).read(Path(__file__).parents[2] / "setup.cfg")
    required = map(Requirement, setup["options"]["install_requires"].strip().splitlines())
    for versions in [line.specifier for line in required if line.name == name] or [None]:
        assert list(versions.filter(allowed + refused)) == allowed


TWO_FITS = """
import sys, dglwa, torch.distributed as dist
for name in "ab":
    dglwa.fit(sys.argv[1], f"{sys.argv[2]}/{name}", device="cpu", epochs=1, **%r)
    assert dist.is_initialized()
"""


def test_two_fits_under_torchrun(family, tmp_path):
    (tmp_path / "fits.py").write_text(TWO_FITS % QUICK)
    finished(*TORCHRUN, tmp_path / "fits.py", family, tmp_path, env=LOOPBACK, timeout=300)
    assert torch.equal(*(dglwa.load(tmp_path / name).embeddings() for name in "ab"))


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves nl27k slowly. Yields the requests so far, and how often each file is yet to fail."""
    asked, failures, body = [], {}, b"a\tr\tb\t0.5\n"

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            failures[self.path] = failures.get(self.path, 0) - 1
            threading.Event().wait(0.05)
            self.send_response(503 if failures[self.path] >= 0 else 200)
            self.end_headers()
            self.wfile.write(body)

    monkeypatch.delenv("DGLWA_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as serving:
        url, sums = f"http://127.0.0.1:{serving.server_port}", f"{hashlib.md5(body).hexdigest()} "
        monkeypatch.setitem(builtin.SOURCES, "nl27k", builtin.Source(url, False, sums * 3))
        threading.Thread(target=serving.serve_forever, args=[0.01], daemon=True).start()
        yield asked, failures
        serving.shutdown()


def test_readers_at_once_share_one_download(server):
    with ThreadPoolExecutor(2) as readers:
        assert all(graph.num_edges() for graph in readers.map(dglwa.read_graph, ["nl27k"] * 2))
    assert len(server[0]) == 3


def test_a_download_retries_and_keeps_what_it_has(server, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    asked, failures = server
    failures |= {"/train.tsv": 1, "/test.tsv": 3}
    with pytest.raises(dglwa.InputError, match="503"):
        dglwa.read_graph("nl27k")
    assert dglwa.read_graph("nl27k").num_edges() == 3
    assert asked == ["/train.tsv"] * 2 + ["/val.tsv"] + ["/test.tsv"] * 4


def test_quoted_line_breaks_at_any_size(tmp_path):
    note, path = '"' + "a line\n" * 300 + '"', tmp_path / "notes.csv"
    rows = ["head,relation,tail,note\n"] + [f"a{i},r,b{i},plain\n" for i in range(300)]
    rows += [f"c{i},r,d{i},{note}\n" for i in range(5000)]
    path.write_text("".join(rows))
    assert dglwa.read_graph(path).num_edges() == 5300
    path.write_text("".join(rows[:302]) + "too,short\n")
    with pytest.raises(dglwa.InputError, match="line 603: 2 columns"):
        dglwa.read_graph(path)


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/job/step", {"job/memory.max": 10**8, "job/step/memory.max": "max"}),
        ("0::/", {"memory.max": 10**8}),
        ("5:cpu:/x\n4:memory:/job/step\n0::/", {"memory/job/memory.limit_in_bytes": 10**8}),
        ("4:memory:/docker/unseen", {"memory/memory.limit_in_bytes": 10**8}),
    ],
)
def test_a_control_groups_limit_refuses_a_run(membership, limits, family, tmp_path, monkeypatch):
    for name, text in (limits | {"membership": membership, "x/memory.max": 1}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    with pytest.raises(dglwa.InputError, match=r"cpu has 0\.1 GB"):
        dglwa.fit(family, dim=50_000, device="cpu")


def test_a_gpu_run_needs_free_memory_there_and_on_the_host(monkeypatch):
    def chosen(device, free, host, reserved=0, group=SINGLE_PROCESS):
        for name, value in {
            "is_available": True,
            "device_count": 1,
            "current_device": 0,
            "mem_get_info": (free, 80e9),
            "memory_reserved": reserved,
            "memory_allocated": 0,
        }.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
        monkeypatch.setattr(memory, "memory_limit", lambda: host)
        config = dglwa.Config.parse({"device": device, "model": "distmult", "dim": 256})
        return memory.check_memory(config, 10**6, 5, 10**6, group).device  # about 5 GB

    assert chosen("auto", 9e9, 9e9) == chosen("auto", 1e9, 9e9, reserved=8e9) == "auto"
    assert chosen("auto", 1e9, 9e9) == "cpu"
    with pytest.raises(dglwa.InputError, match=r"cuda:0 has 1\.0 GB free"):
        chosen("cuda", 1e9, 9e9)
    with pytest.raises(dglwa.InputError, match=r"cpu has 1\.0 GB"):
        chosen("auto", 9e9, 1e9)
    pair = Group()
    pair.size = 2
    assert chosen("cuda", 3e9, 9e9, group=pair) == "cuda"
    pair.ranks_on_gpu = 2
    with pytest.raises(dglwa.InputError, match=r"cuda:0 has 3\.0 GB free"):
        chosen("cuda", 3e9, 9e9, group=pair)


def test_a_reader_that_holds_a_file_does_not_end_training(family, tmp_path, monkeypatch, caplog):
    """As on Windows, where an open file cannot be replaced."""
    replace, refusals = Path.replace, {"checkpoint.safetensors": 99, "model.safetensors": 2}

    def unless_held(source, target):
        refusals[target.name] = refusals.get(target.name, 0) - 1
        if refusals[target.name] >= 0:
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", unless_held)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    dglwa.fit(family, tmp_path, **QUICK, epochs=2, checkpoint_seconds=0)
    assert len(dglwa.load(tmp_path).history) == 2 and "checkpoint is skipped" in caplog.text
    assert not list(tmp_path.glob(".partial*"))


def test_the_tests_of_runs_import_without_resource(monkeypatch):
    monkeypatch.setitem(sys.modules, "resource", None)
    monkeypatch.delitem(sys.modules, "test_runs", raising=False)
    monkeypatch.syspath_prepend(TESTS / "storage")
    importlib.import_module("test_runs")
