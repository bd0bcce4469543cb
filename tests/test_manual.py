"""The README and docs/ against the product: commands, flags, names, paths and links. The how-tos are run."""

import glob
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import typer

import heterobust_select
from heterobust_select.commands.main import COMMANDS, build_app

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "heterobust_select"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
#: Each page that is run, and the folder of examples/sample_files.py that it is run in.
HOW_TOS = {
    "how-to-latency.md": "detectors",
    "how-to-zoo.md": "detectors",
    "how-to-competition.md": "competition",
    "how-to-classifiers.md": "classifiers",
    "how-to-views.md": "one-model",
    "how-to-labels.md": "one-model",
}
#: These need trained models or the network.
NEVER_RUN = {"attack", "vulnerability", "download"}
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FLAGS = {
    name: {
        "--help",
        *(
            flag
            for option in command.params
            for flag in (*option.opts, *option.secondary_opts)
            if flag[0] == "-"
        ),
    }
    for name, command in typer.main.get_command(build_app()).commands.items()
}


def text_of(page):
    return page.read_text(encoding="utf-8").replace("\\\n", "")


def spans(text):
    """Code within sentences and tables."""
    return re.findall(r"`([^`]+)`", BLOCK.sub("", text))


def anchors(text):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def wrong_commands(text):
    lines = [line for _, block in BLOCK.findall(text) for line in block.splitlines()]
    for code in (*lines, *spans(text)):
        if call := re.search(r"(?:^|&& )select-team (\S+)", code):
            command = "search" if call[1].startswith("-") else call[1]
            flags = FLAGS.get(command)
        elif code not in lines and code.split()[0] in FLAGS:
            flags = FLAGS[code.split()[0]]
        elif code not in lines and code.startswith("--"):
            flags = set().union(*FLAGS.values())
        else:
            continue
        if flags is None or set(FLAG.findall(code)) - flags - {"--version"}:
            yield code


def wrong_links(text, page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", text)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(text_of(target))):
            yield link


def wrong_names(text):
    """Imports of the package, its environment variables, and paths of the repository's Python files."""
    for names in re.findall(r"from heterobust_select import (.*)", text):
        yield from set(names.split(", ")) - set(heterobust_select.__all__)
    for path in re.findall(r"(?<![\w/])(?:[a-z]+/)+\w+\.py\b", text):
        if not (ROOT / path).exists() and not (PACKAGE / path).exists() and "/_name" not in path:
            yield path
    if variables := set(re.findall(r"HETEROBUST_\w+", text)):
        files = (*PACKAGE.rglob("*.py"), *ROOT.glob("benchmarks/*.py"))
        source = "".join(file.read_text(encoding="utf-8") for file in files)
        yield from variables - set(re.findall(r"HETEROBUST_\w+", source))


def mistakes(text, page):
    return [*wrong_commands(text), *wrong_links(text, page), *wrong_names(text)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_names_exists(page):
    assert mistakes(text_of(page), page) == []


@pytest.mark.parametrize(
    "text",
    [
        "```sh\nselect-team improt --pool p\n```",
        "```sh\npip install . && select-team --pool p --tolerance 1\n```",
        "`fuse --max-size 3`",
        "| `--max-sise 3` |",
        "[a](docs/pool.md)",
        "[a](docs/pools.md#where-they-live)",
        "[a](#limit)",
        "from heterobust_select import Pool, choose_team",
        "`scoring/arena.py`",
        "`HETEROBUST_MAX_TEAMS`",
    ],
)
def test_a_mistake_is_seen(text):
    assert len(mistakes(text, PAGES[0])) == 1


def test_every_page_command_flag_and_public_name_is_in_the_manual():
    manual = "".join(map(text_of, PAGES))
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in text_of(PAGES[0])] == []
    assert {page.name for page in PAGES if page.name.startswith("how-to")} == set(HOW_TOS)
    assert [name for name in COMMANDS if not re.search(f"(`|select-team ){name}\\b", manual)] == []
    flags = {flag.replace("--no-", "--") for flag in set().union(*FLAGS.values())}
    assert flags - set(FLAG.findall(manual.replace("--no-", "--"))) <= {"--help"}
    assert {name for name in heterobust_select.__all__ if name not in manual} <= {"__version__"}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["sample_files.py", str(folder)])
        runpy.run_path(str(ROOT / "examples/sample_files.py"), run_name="__main__")
    return folder


def as_the_shell_splits(line):
    words = shlex.split(line, comments=True)
    is_pattern = ["*" in word and f"'{word}'" not in line for word in words]
    return [
        match
        for word, expand in zip(words, is_pattern, strict=True)
        for match in (sorted(glob.glob(word)) if expand else [word])
    ]


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", HOW_TOS)
def test_a_how_to_works_as_written(cli, sample, tmp_path, name):
    text = text_of(ROOT / "docs" / name)
    assert f"`sample/{HOW_TOS[name]}`" in text
    shutil.copytree(sample / HOW_TOS[name], tmp_path, dirs_exist_ok=True)
    for language, block in BLOCK.findall(text):
        if language == "python":
            exec(block, {})
            continue
        for program, *arguments in map(as_the_shell_splits, block.splitlines()):
            if [program, arguments[0]] == ["cp", "-r"]:
                shutil.copytree(*arguments[1:])
                continue
            if program == "yolo":  # benchmarks/labelling.py trains on such a set
                assert Path(arguments[1].removeprefix("data=")).exists()
                continue
            assert program == "select-team" and arguments[0] not in NEVER_RUN
            done = cli(*arguments)
            notes = (done.err + done.out).count("Note:") - done.err.count("Note: The images are about")
            assert done.code == 0 and notes == done.err.count("Note: Times were unsteady"), (arguments, done)
    assert list(tmp_path.glob("reports/*/team.json"))


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_readmes_program_works_as_written(sample, monkeypatch):
    (program,) = (block for language, block in BLOCK.findall(text_of(PAGES[0])) if language == "python")
    assert len(program.splitlines()) <= 10
    monkeypatch.chdir(sample / "detectors")
    exec(program, names := {})
    assert names["result"].recommended.gain > 0
    assert names["boxes"][0].tolist() == pytest.approx([11, 9.5, 89, 81.5], abs=3)
