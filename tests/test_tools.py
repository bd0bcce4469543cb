"""The benchmarks and scripts keep up with the package. They take too long to run here."""

import runpy
import sys

import pytest

from tests.helpers.paths import ROOT

TOOLS = sorted([*ROOT.glob("benchmarks/*.py"), *ROOT.glob("scripts/*.py")])
PEERS = {"ensemble_boxes", "hotcoco", "supervision", "ultrafast_pycocotools", "vernier"}


@pytest.fixture
def as_a_script(tool, monkeypatch):
    """A tool finds its neighbours, and no other test meets them or the variable that ``peers.py`` sets."""
    monkeypatch.syspath_prepend(tool.parent)
    monkeypatch.setenv("RAYON_NUM_THREADS", "1")
    yield
    for path in TOOLS:
        sys.modules.pop(path.stem, None)


@pytest.mark.parametrize("tool", TOOLS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_tool_finds_all_that_it_imports(tool, as_a_script):
    try:
        names = runpy.run_path(str(tool))
    except ModuleNotFoundError as error:
        if error.name not in PEERS:
            raise
        pytest.skip(f"needs {error.name}, of the extra 'benchmarks'")
    assert names["__doc__"]
