import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from heterobust_select import run_model, select_team
from heterobust_select.api.importing import import_files
from heterobust_select.commands.main import main
from heterobust_select.importing.download import OFFICIAL_TRUTH
from heterobust_select.pool.stored import StoredPool
from tests.helpers import cases, cells, scene
from tests.helpers.paths import ROOT
from tests.helpers.running import Scenes, write_scenes

MARK_OF_FIXTURE = {"data": "real_data", "browser": "browser", "ultralytics": "torch"}


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in MARK_OF_FIXTURE.keys() & item.fixturenames:
            item.add_marker(MARK_OF_FIXTURE[fixture])
        if not any(map(item.get_closest_marker, ("slow", *MARK_OF_FIXTURE.values()))):
            item.add_marker("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("torch"):
        pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def own_pool_folder(tmp_path_factory, monkeypatch):
    """No test sees or changes the user's pools."""
    monkeypatch.setenv("HETEROBUST_CACHE", str(tmp_path_factory.mktemp("pools")))


@pytest.fixture(autouse=True)
def no_official_address(monkeypatch):
    """A test that forgets to name its own server has no address to fall back on."""
    for name, file in OFFICIAL_TRUTH.items():
        monkeypatch.setitem(OFFICIAL_TRUTH, name, replace(file, url="the-official-address"))


@pytest.fixture(scope="session")
def ultralytics(tmp_path_factory):
    """The library, kept from contacting any host, installing packages and changing the user's settings."""
    folder = str(tmp_path_factory.mktemp("ultralytics"))
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=folder)
    opener = Image.open
    try:
        pytest.importorskip("ultralytics.engine.results")
        return pytest.importorskip("ultralytics")
    finally:
        Image.open = opener  # It puts its own there, which other tests must not meet.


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


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """Six simulated models with costs on 240 images: enough to hold some out. Tests must not change it."""
    truth = cases.coco_truth(0, images=240)
    models, costs = cases.zoo(truth), dict(zip("abcdef", [100, 60, 30, 20, 10, 5], strict=True))
    pool = cases.make_pool(tmp_path_factory.mktemp("world") / "zoo", truth, models, costs)
    return SimpleNamespace(truth=truth, models=models, costs=costs, pool=pool, path=pool.path)


@pytest.fixture(scope="session")
def real_coco(data, tmp_path_factory):
    folder, coco = tmp_path_factory.mktemp("real") / "coco", data / "coco"
    import_files(
        folder, coco / "truth-1000.json", sorted(coco.glob("zoo/*.gz")), costs=coco / "zoo/costs.csv"
    )
    return StoredPool.open(folder)


@pytest.fixture(scope="session")
def real_voc(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real") / "voc"
    import_files(folder, data / "voc/Annotations.tar.gz", sorted(data.glob("voc/zoo/*.parquet")))
    return StoredPool.open(folder)


@pytest.fixture
def put(tmp_path):
    return lambda name, content: scene.save(tmp_path / name, content)


@pytest.fixture
def add(cli, put):
    """Import into the pool ./p, which starts with the scene's truth unless another is given."""

    def run(*arguments, truth=None):
        truth = truth or put("truth.json", scene.truth())
        return cli("import", "--pool", "./p", "--truth", truth, "--json", *arguments)

    return run


@pytest.fixture
def scenes(tmp_path):
    (tmp_path / "images").mkdir()
    write_scenes(tmp_path / "images", truth := tmp_path / "truth.json", 20)
    code = Path(shutil.copy(cells.__file__, tmp_path / "cells.py"))
    return Scenes(tmp_path / "images", truth, code, tmp_path / "pool")


@pytest.fixture
def team_file(scenes, tmp_path, monkeypatch):
    """A team of ``cells.Shaky`` and its flipped run, in the working folder."""
    monkeypatch.chdir(tmp_path)
    run_model(scenes.pool, "a", f"{scenes.code}:Shaky", images=scenes.images, truth=scenes.truth, flip=True)
    select_team(scenes.pool, tune=False).team.save("team.json")
    return "team.json"


@pytest.fixture
def process():
    """Run select-team in a process of its own, in which the packages in ``without`` are missing."""

    def run(*arguments, without=()):
        script = (
            f"import sys; sys.path.insert(0, {str(ROOT)!r}); sys.modules.update(dict.fromkeys({without!r}))\n"
            "from heterobust_select.commands.main import main; main()"
        )
        command = [sys.executable, "-c", script, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    return run


@pytest.fixture
def log(tmp_path, monkeypatch):
    """The file in which ``cells.Watched`` notes each call."""
    monkeypatch.setenv("CELLS_LOG", str(tmp_path / "calls.log"))
    return tmp_path / "calls.log"
