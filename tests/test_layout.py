import ast
from pathlib import Path

import heterobust_select

PACKAGE = Path(heterobust_select.__file__).parent
ORDER = [
    "data",
    "metrics",
    "formats",
    "pool",
    "fusion",
    "diversity",
    "search",
    "inference",
    "robustness",
    "report",
    "commands",
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name.split(".")[0]) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.level, node.module.split(".")[0]


def test_a_folder_imports_only_from_those_above_it_and_torch_stays_in_two():
    for path in PACKAGE.glob("*/*.py"):
        folder = path.parent.name
        for level, name in imports(path):
            assert level != 2 or ORDER.index(name) < ORDER.index(folder), f"{path} imports {name}"
            assert (level, name) != (0, "torch") or folder in ("inference", "robustness"), path


def test_kernels_live_where_the_cache_key_looks():
    for path in PACKAGE.glob("*/*.py"):
        source = path.read_text(encoding="utf-8")
        assert path.name.startswith("_") or not any(
            f"\n@{name}\n" in source for name in ("kernel", "helper", "intrinsic")
        ), path


def test_every_public_name_loads():
    assert all(getattr(heterobust_select, name) for name in heterobust_select.__all__)
