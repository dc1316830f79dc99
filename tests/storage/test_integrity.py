"""A run that was tampered with, or put together from two, is refused before a kernel sees it."""

import json
import shutil
import zlib

import numpy as np
import pytest
from helpers import TESTS
from safetensors import safe_open
from safetensors.numpy import save_file
from worlds import quick_fit, random_rows

import dglwa

RELEASED = TESTS / "format-3"


def read(path):
    with safe_open(path, "numpy") as file:
        text = file.metadata()["dglwa"].split(" ", 1)[1]
        return {name: file.get_tensor(name) for name in file.keys()}, text  # noqa: SIM118


def write_with_a_right_checksum(path, arrays, text):
    crc = zlib.crc32(text.encode())
    for name, x in sorted(arrays.items()):
        crc = zlib.crc32(x.tobytes(), zlib.crc32(f"{name}{x.shape}{x.dtype}".encode(), crc))
    save_file(arrays, path, {"dglwa": f"{crc} {text}"})


@pytest.mark.parametrize(("name", "is_old"), [("graph", True), ("model", True), ("model", False)])
def test_every_stored_index_and_shape_is_checked(name, is_old, run_folder, cli, tmp_path):
    copy = shutil.copytree(RELEASED if is_old else run_folder, tmp_path / "run")
    path = copy / f"{name}.safetensors"
    arrays, text = read(path)
    write_with_a_right_checksum(path, arrays, text)
    cli("predict", copy, "--head", "p1", "--relation", "sibling")
    for key, array in arrays.items():
        if key.startswith(("strength", "curve", "reranker")):  # never read, since they are refitted
            continue
        harms = [array[:-1]] if len(array) and key != "rules" else []
        if array.dtype.kind in "iu" and array.itemsize > 1 and array.size:
            harms.append(array.copy())
            harms[-1].flat[0] = 2_000_000_000
        for harmed in harms:
            write_with_a_right_checksum(path, arrays | {key: harmed}, text)
            said = cli("predict", copy, "--head", "p1", "--relation", "sibling", status=2).err
            assert "is damaged" in said and said.count("\n") == 1, key


@pytest.mark.parametrize("name", ["model.safetensors", "graph.safetensors", "config.yaml"])
@pytest.mark.parametrize("other", ["graph", "model"])
def test_the_files_of_two_runs_do_not_mix(name, other, tmp_path):
    rows = random_rows(1500, 50)
    quick_fit(rows, tmp_path / "a", model="distmult")
    if other == "graph":
        quick_fit(random_rows(1500, 50, seed=1), tmp_path / "b", model="distmult", seed=1)
    else:
        quick_fit(rows, tmp_path / "b", model="transe", data={"seed": 1})
    shutil.copy(tmp_path / "b" / name, tmp_path / "a")
    with pytest.raises(dglwa.InputError, match="is damaged"):
        dglwa.load(tmp_path / "a")
    shutil.copy(tmp_path / "b/checkpoint.safetensors", tmp_path / "a")
    with pytest.raises(dglwa.InputError, match="is damaged"):
        dglwa.fit(None, tmp_path / "a", resume=True, epochs=2)


def test_a_resumed_run_is_marked_with_the_format_that_it_now_holds(run_folder, tmp_path):
    copy = shutil.copytree(RELEASED.with_name("format-2"), tmp_path / "run")
    before = {path.name: path.read_bytes() for path in copy.iterdir()}
    old = dglwa.load(copy)
    assert {path.name: path.read_bytes() for path in copy.iterdir()} == before
    dglwa.fit(None, copy, resume=True, epochs=4)
    marker, current = (json.loads((run / "run.json").read_text()) for run in (copy, run_folder))
    assert (marker["format"], marker["versions"]) == (current["format"], current["versions"])
    np.testing.assert_array_equal(
        *(run.graph.edges["likes"].data["test_mask"] for run in (old, dglwa.load(copy)))
    )
