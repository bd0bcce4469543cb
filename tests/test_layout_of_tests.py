"""The tests lie as the package does, and share code only through modules that are not tests."""

import ast
from importlib.util import resolve_name

import pytest

from tests.helpers.paths import ROOT, TESTS

ABOUT_THE_WHOLE_PRODUCT = {
    "contract",
    "examples",
    "labelling",
    "layout",
    "layout_of_tests",
    "manual",
    "released",
    "tools",
}


def imported_tests(source, package):
    """The modules of tests or of fixtures that the source, which lies in ``package``, imports."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return [name for name in names if name.startswith("tests.") and (".test_" in name or ".conftest" in name)]


def test_no_module_imports_from_a_module_of_tests():
    found = [
        f"{path.relative_to(TESTS)} imports {name}"
        for path in TESTS.rglob("*.py")
        for name in imported_tests(path.read_bytes(), ".".join(path.relative_to(ROOT).parts[:-1]))
    ]
    assert found == []


@pytest.mark.parametrize(
    "line",
    [
        "from .test_a import team_of",
        "from . import test_a",
        "from ..conftest import refused",
        "import tests.pool.test_a",
        "def f():\n    from tests.pool.test_a import POOL",
    ],
)
def test_such_an_import_is_seen(line):
    assert len(imported_tests(line, "tests.search")) == 1


def test_each_folder_of_tests_has_a_twin_in_the_package():
    folders = {path.parent.relative_to(TESTS) for path in TESTS.rglob("test_*.py")}
    assert len(folders) > 10
    assert [
        name for name in folders if not (ROOT / "heterobust_select" / name / "__init__.py").exists()
    ] == []


def test_only_tests_of_the_whole_product_lie_at_the_top():
    assert {path.stem.removeprefix("test_") for path in TESTS.glob("test_*.py")} <= ABOUT_THE_WHOLE_PRODUCT
