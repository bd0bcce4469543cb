"""The package's folders, and which may import which."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import heterobust_select
from heterobust_select.kernels.compiling import digest_of_kernels

PACKAGE = Path(heterobust_select.__file__).parent
ORDER = [
    *("data", "kernels", "metrics", "files", "formats", "pool", "importing"),
    *("classification", "fusion", "learning", "deployment", "diversity"),
    *("scoring", "search", "analysis", "inference", "robustness", "report", "api", "commands"),
]


def imported_names(path, package):
    """The dotted name of everything that a file imports, at any depth of its code."""
    home = ".".join(path.relative_to(package.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), home)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def breaches(package):
    for path in sorted(package.glob("*/**/*.py")):
        folder = path.relative_to(package).parts[0]
        for name in imported_names(path, package):
            library, *inside = name.split(".")
            if library == "torch" and folder not in ("inference", "robustness"):
                yield f"{folder} imports torch"
            if library != package.name or inside[:1] == [folder]:
                continue
            if not inside or inside[0] not in ORDER[: ORDER.index(folder)]:
                yield f"{folder} imports {name}, which comes later"
            elif any(part.startswith("_") and part != "__version__" for part in inside):
                yield f"{folder} imports {name}, which is private"


def test_a_folder_imports_only_public_names_of_earlier_folders():
    assert list(breaches(PACKAGE)) == []


@pytest.mark.parametrize(
    ("line", "breach"),
    [
        ("from ...search.run import run_search", "comes later"),
        ("from ... import report", "comes later"),
        ("import package.report.page", "comes later"),
        ("from ...metrics._matching import Outcome", "private"),
        ("from ...metrics import _matching", "private"),
        ("def f():\n    import torch", "torch"),
    ],
)
def test_a_breach_is_seen_in_a_nested_folder(tmp_path, line, breach):
    nested = tmp_path / "package/fusion/deeper"
    nested.mkdir(parents=True)
    (nested / "module.py").write_text(line)
    (found,) = breaches(tmp_path / "package")
    assert breach in found


def test_the_kernel_digest_follows_a_kernel_wherever_it_lies(tmp_path):
    nested = tmp_path / "a/b"
    nested.mkdir(parents=True)
    (nested / "any_name.py").write_text("@kernel\ndef f(): return 1")
    before = digest_of_kernels(tmp_path)
    (nested / "plain.py").write_text("def g(): return 1")
    assert digest_of_kernels(tmp_path) == before
    (nested / "any_name.py").write_text("@kernel\ndef f(): return 2")
    assert digest_of_kernels(tmp_path) != before


def test_every_public_name_loads():
    assert all(getattr(heterobust_select, name) for name in heterobust_select.__all__)
