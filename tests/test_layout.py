"""The package's folders, and which may import which."""

import ast
import inspect
import re
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import heterobust_select
from heterobust_select.kernels.compiling import digest_of_kernels
from heterobust_select.tasks import TASKS

PACKAGE = Path(heterobust_select.__file__).parent
# Each may import those before it. The tasks' folders all stand where "task" does.
ORDER = [
    *("data", "tasks", "kernels", "files", "pool", "importing", "teams", "diversity", "scoring", "search"),
    *("analysis", "inference", "labelling", "report", "task", "api", "commands"),
]
RUN_MODELS = {"inference", "running", "robustness"}


def modules(package):
    """Each file's syntax tree, by its path within the package."""
    paths = (path for path in sorted(package.rglob("*.py")) if not path.name.startswith("__"))
    return {path.relative_to(package).with_suffix("").parts: ast.parse(path.read_bytes()) for path in paths}


def imported_names(module, tree, package):
    """The dotted name of everything that a file imports, at any depth of its code, as its parts."""
    home = ".".join((package.name, *module[:-1]))
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), home)
            yield from ((*source.split("."), alias.name) for alias in node.names)


def breach(module, name):
    """What is wrong with an import from within the package, or None."""
    own, other = module[0], name[0]
    if other in heterobust_select.__all__:
        return None if own in ("api", "commands") else "a public name, which comes later"
    if other in TASKS and other != own:
        return "another task's folder" if own in TASKS else "a task's folder, from shared code"
    places = [ORDER.index("task" if folder in TASKS else folder) for folder in (own, other)]
    if places[1] > places[0]:
        return "a folder that comes later"
    private = [i for i, part in enumerate(name) if part.startswith("_") and part != "__version__"]
    return "something private" if private and name[: len(module) - 1] != module[:-1] else None


def breaches(package):
    for module, tree in modules(package).items():
        for library, *name in imported_names(module, tree, package):
            if library == "torch" and not RUN_MODELS & set(module):
                yield f"{'/'.join(module)} imports torch"
            if library == package.name and (cause := breach(module, tuple(name))):
                yield f"{'/'.join(module)} imports {'.'.join(name)}: {cause}"


def circle(package):
    """Some modules that import each other in a circle, or None."""
    trees = modules(package)
    graph = {
        module: {part for name in imported_names(module, tree, package) for part in (name[1:], name[1:-1])}
        & trees.keys()
        for module, tree in trees.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def write_package(folder, files):
    for name, text in files.items():
        (folder / "package" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "package" / name).write_text(text)
    return folder / "package"


def test_a_folder_imports_only_public_names_of_earlier_folders():
    assert list(breaches(PACKAGE)) == []


@pytest.mark.parametrize(
    ("file", "line", "cause"),
    [
        ("pool/deeper/a.py", "from ...search.run import run_search", "comes later"),
        ("pool/deeper/a.py", "from ... import report", "comes later"),
        ("pool/deeper/a.py", "import package.report.page", "comes later"),
        ("pool/a.py", "from .. import Team", "comes later"),
        ("detection/a.py", "from ..api.team import Team", "comes later"),
        ("api/a.py", "def f():\n    from ..detection.data import Detections", "from shared code"),
        ("tasks.py", "from .classification import storage", "from shared code"),
        ("detection/team/a.py", "from ...classification.data import ClassOutputs", "another task"),
        ("classification/a.py", "from .. import detection", "another task"),
        ("detection/team/a.py", "from ..metrics._matching import Outcome", "private"),
        ("search/a.py", "from ..diversity import _focal", "private"),
        ("detection/team/a.py", "def f():\n    import torch", "torch"),
    ],
)
def test_a_breach_is_seen(tmp_path, file, line, cause):
    (found,) = breaches(write_package(tmp_path, {file: line}))
    assert cause in found


def test_no_modules_import_each_other_in_a_circle():
    assert circle(PACKAGE) is None


def test_a_circle_within_a_folder_is_seen(tmp_path):
    files = {"api/a.py": "from .b import B", "api/b.py": "from . import c", "api/c.py": "C = 1"}
    assert circle(write_package(tmp_path, files)) is None
    files["api/c.py"] = "def f():\n    from .a import A"
    assert {module[1] for module in circle(write_package(tmp_path, files))} == {"a", "b", "c"}


def test_shared_code_never_spells_out_a_tasks_name():
    """It then cannot branch on one. The manifest needs them for the pools that name none."""
    naming = set()
    for module, tree in modules(PACKAGE).items():
        calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
        nouns = {call.args[1] for call in calls if getattr(call.func, "id", "") == "count" and call.args[1:]}
        texts = {
            node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in nouns
        }
        if module[0] not in TASKS and texts & TASKS.keys():
            naming.add("/".join(module))
    assert naming == {"tasks", "pool/manifest"}


def test_the_tasks_have_their_parts_under_the_same_names():
    first, *others = TASKS.values()
    for task in others:
        for part in task.parts.keys() & first.parts.keys():
            assert re.split("[.:]", task.parts[part])[0] == re.split("[.:]", first.parts[part])[0]


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_every_part_of_a_task_loads_and_is_complete(task):
    parts = [task.load(part) for part, place in task.parts.items() if ":" in place]
    assert len(parts) > 10
    assert [part for part in parts if inspect.isabstract(part)] == []


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_the_manual_lists_the_parts_that_a_task_needs(task):
    section = (Path(__file__).parents[1] / "docs/development.md").read_text().partition("## Adding a task")[2]
    rows = re.findall(r"(?m)^\| ([a-z ]+) \| `(\w+)` \|(?: `(\w+)` in \S+)? \|", section)
    assert {part for part, _, _ in rows} == task.parts.keys() - {
        "gallery",
        "hf",
        "torchvision",
        "ultralytics",
    }
    for part, folder, base in rows:
        assert re.split("[.:]", task.parts[part])[0] == folder
        assert not base or base in [kind.__name__ for kind in task.load(part).__mro__[1:]]


def test_api_folders_hold_only_what_the_package_exports():
    names = {
        node.name
        for module, tree in modules(PACKAGE).items()
        for node in tree.body
        if "api" in module and isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name[0] != "_"
    }
    assert {"select_team", "fuse_boxes"} <= names <= set(heterobust_select.__all__)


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


def test_a_static_checker_sees_every_public_name():
    nodes = ast.walk(ast.parse((PACKAGE / "__init__.py").read_bytes()))
    exported = [node.name for node in nodes if isinstance(node, ast.alias) and node.asname == node.name]
    assert sorted(exported) == heterobust_select.__all__
