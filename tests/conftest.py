import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from heterobust_select.commands.main import main


@pytest.fixture(autouse=True)
def own_pool_folder(tmp_path_factory, monkeypatch):
    """No test sees or changes the user's pools."""
    monkeypatch.setenv("HETEROBUST_CACHE", str(tmp_path_factory.mktemp("pools")))


@pytest.fixture(scope="session")
def data():
    """The folder of real ground truth and detector outputs, which is not part of the repository."""
    folder = os.environ.get("HETEROBUST_TEST_DATA")
    if not folder:
        pytest.skip("needs the real data: set HETEROBUST_TEST_DATA")
    return Path(folder).resolve()


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run select-team in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Result(stop.value.code or 0, *capsys.readouterr())

    return run
