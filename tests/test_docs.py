"""The examples, the code in the docs, and the shipped configs all run."""

import doctest
import gzip
import inspect
import re
import runpy
import shlex
import shutil
import sys
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import family_rows, finished

import dglwa
from dglwa.nn.encoders.base import ENCODERS
from dglwa.nn.losses.base import LOSSES
from dglwa.nn.scorers.base import SCORERS
from dglwa.nn.weighting.base import WEIGHTINGS
from dglwa.prediction.sources.base import SOURCES
from dglwa.run.sweep import SweepOptions, check_space
from dglwa.settings import read_yaml

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ON_DEMO = {"waext_loop": ["demo", "100"], "rw_loop": ["demo", "300"]}  # they default to benchmarks
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.S | re.M)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """A folder with the files that the docs suppose the reader has."""
    monkeypatch.chdir(tmp_path)
    for registry in (SCORERS, LOSSES, ENCODERS, WEIGHTINGS, SOURCES):
        monkeypatch.setattr(registry, "classes", dict(registry.classes))
    shutil.copy(ROOT / "dglwa/data/demo.tsv", "facts.tsv")
    ids = {f"p{i}": f"9606.ENSP{233 + 179 * i:011}" for i in range(150)}
    links = [
        f"{ids[a]} {ids[b]} {w}\n"
        for h, _, t, w in family_rows()
        if t in ids
        for a, b in ((h, t), (t, h))
    ]
    with gzip.open("9606.protein.links.v12.0.txt.gz", "wt") as file:
        file.writelines(["protein1 protein2 combined_score\n", *links])


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_code_in_the_docs_runs(page, cli):
    names = {"__name__": "page"}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, names)
            continue
        # Commands run in this process, to save importing torch each time. The rest go to a shell.
        for part in re.split(r"^(dglwa .*)\n", code, flags=re.M):
            if part.startswith("dglwa "):
                cli(*shlex.split(part, comments=True)[1:])
            elif part.strip():
                finished("bash", "-e", "-c", part)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.name)
def test_the_examples_run(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script), *ON_DEMO.get(script.stem, [])])
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed and all(
        float(mrr) > 0.05 for mrr in re.findall(r"MRR ([\d.]+\d)", printed)
    )  # chance is 0.01


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("configs/*/*.yaml")), ids=lambda p: f"{p.parent.name}/{p.name}"
)
def test_the_shipped_configs_are_valid(path, family):
    if path.parent.name == "sweeps":
        options = SweepOptions.parse(read_yaml(path))
        check_space(options, options.base)
    else:
        assert dglwa.fit(
            family, config=path, dim=10, epochs=1, fused=False, estimate_weights=False
        ).metrics


PACKAGES = ["evaluation", "nn", "prediction", "rules", "sampling", "training", "transforms"]
PUBLIC = [f"{package}.{name}" for package in PACKAGES for name in getattr(dglwa, package).__all__]
PUBLIC += [name for name in dglwa.__all__ if name not in PACKAGES]


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_has_its_parameters_an_example_that_runs_and_a_place_in_the_api(name):
    import dgl

    public = attrgetter(name)(dglwa)
    text, own = inspect.cleandoc(public.__doc__), vars(public).get("__init__", public)
    if inspect.isfunction(own) and name != "Run":
        described = text.partition("Parameters\n")[2].partition("Examples\n")[0]
        for parameter in inspect.signature(own).parameters.keys() - {"self", "inputs"}:
            assert re.search(rf"^(\w+, )*{parameter}\b", described, re.M), parameter
    names = {"dglwa": dglwa, "dgl": dgl, "np": np, "torch": torch, "g": dglwa.read_graph("demo")}
    test = doctest.DocTestParser().get_doctest(text, names | {"__name__": "page"}, name, None, 0)
    for example in test.examples:
        example.want = example.want or "...\n" * example.source.startswith("print(")
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert tried and not failed
    assert re.search(rf"[`.]{name.rpartition('.')[2]}\b", (ROOT / "docs/api.md").read_text("utf-8"))


def test_the_generated_tables_are_current_and_links_resolve():
    finished(sys.executable, ROOT / "benchmarks/tables.py", "--check")
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            target = page.parent / (name or page.name)
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in ["", *anchors], f"{page.name} links to {name}#{anchor}"
