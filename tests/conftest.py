import os
from pathlib import Path

import pytest
from helpers import QUICK, family_rows, write_rows

import dglwa
from dglwa.cli.main import run


@pytest.fixture(scope="session", autouse=True)
def short_path_training():
    """Most tests need a path network only to be there. The others set `paths.queries`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dglwa.config.defaults._PATH_QUERIES", [(1, 640)])
        yield


@pytest.fixture(scope="session")
def data_root():
    if not os.environ.get("DGLWA_DATA"):
        pytest.skip("DGLWA_DATA is not set")
    return Path(os.environ["DGLWA_DATA"])


@pytest.fixture(scope="session")
def family(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("data") / "family.tsv", family_rows())


@pytest.fixture(scope="session")
def run_folder(family, tmp_path_factory):
    """A whole run, with rules, probabilities and weights. Tests must not change it."""
    out = tmp_path_factory.mktemp("runs") / "family"
    dglwa.fit(family, out, dim=QUICK["dim"], epochs=20, paths={"queries": 4000})
    return out


@pytest.fixture(scope="session")
def trained(run_folder):
    return dglwa.load(run_folder)


@pytest.fixture
def cli(capsys):
    def call(*arguments, status=0):
        capsys.readouterr()
        assert run(list(map(str, arguments))) == status, capsys.readouterr().err
        return capsys.readouterr()

    return call
