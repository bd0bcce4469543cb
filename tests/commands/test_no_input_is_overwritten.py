"""Every option that writes, against every input of its command: directly, and through either kind of link.

The options come from the commands' own declarations. One that takes text or a path must be listed here as
something that is read, something that is written, or neither.
"""

import inspect
import os
import shutil
from pathlib import Path
from typing import NamedTuple, get_args

import pandas as pd
import pytest
from PIL import Image

from heterobust_select import (
    InputError,
    Pool,
    Team,
    fuse_files,
    predict_files,
    prune_pool,
    run_models,
    score_team,
    select_team,
    write_report,
)
from heterobust_select.commands.main import build_app
from tests.helpers import cells
from tests.helpers.running import write_scenes, written

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

#: Options whose text names no file.
WORDS = {
    *("angle", "shape", "views", "format", "fusion"),
    *("background", "box_format", "classes", "columns", "condition", "corrupt", "cost_rule", "cost_unit"),
    *("device", "epsilon", "exclude", "exif", "fields", "filler", "floors", "focal_weights"),
    *("kind", "knows", "labels", "metric", "names", "require", "resized", "robust", "scheduler", "search"),
    *("size", "target", "task", "threshold", "url", "victim"),
}
WORDS_OF = {"score": {"weights"}}
ONLY_READ = {"info", "diversity", "vulnerability"}
#: Their pool is all that they read and write.
ONLY_THEIR_POOL = {"download", "remove"}


class Command(NamedTuple):
    """``reads`` has what is typed for each input, and the files behind it.

    ``writes`` has what is typed for each output, and the files that it comes to.
    """

    reads: dict[str, tuple[str, list[str]]]
    writes: dict[str, tuple[str, list[str]]]
    more: str = ""


def file(flag, path):
    return f"{flag} {path}", [path]


POOL = "--pool ./pool", ["pool/manifest.json", "pool/*.parquet"]
IMAGES = "--images images", ["images/0001.png"]
TEAM = file("--team", "team.json")
SPLIT = {
    "costs": file("--costs", "costs.csv"),
    "groups": file("--groups", "groups.csv"),
    "holdout_ids": file("--holdout-ids", "held.txt"),
}
REPORT = [f"out/{name}" for name in ("report.json", "report.html", "teams.csv", "team.json", "team-b.json")]
NEW_POOL = ["out/manifest.json"]
COMMANDS = {
    "search": Command(
        {"pool": POOL, **SPLIT, "against": file("--against", "team.json"), "images": IMAGES},
        {"out": ("--out out", [*REPORT, f"out/journals/{'0' * 16}.log"])},
        "--no-tune",
    ),
    "prune": Command(
        {"pool": POOL, **SPLIT, "keep": file("--keep", "team.json")},
        {"out": ("--out out", ["out/prune.json", "out/prune.html"]), "to": ("--to ./out", NEW_POOL)},
    ),
    "score": Command(
        {"pool": POOL, "team": TEAM, "only": file("--only", "held.txt")}, {"save": file("--save", "out.json")}
    ),
    "fuse": Command(
        {
            "team": TEAM,
            "inputs": ("a=a.json a=fold* b=folder", ["a.json", "fold1.json", "folder/b.json"]),
            "ids": file("--ids", "ids.csv"),
            "sizes": ("--sizes images", ["images/0001.png"]),
            "images": ("--images more", ["more/0001.png"]),
        },
        {"out": file("--out", "out.csv"), "doubts": file("--doubts", "doubts.csv")},
    ),
    "predict": Command(
        {
            "team": ("--team team.json --trust-code", ["team.json", "cells.py", "weights.json"]),
            "source": ("images", ["images/0001.png"]),
            "models": ("--model b=other.py:Shaky", ["other.py"]),
        },
        {
            "out": file("--out", "out.json"),
            "draw": ("--draw out", ["out/0002.png"]),
            "doubts": file("--doubts", "doubts.csv"),
        },
    ),
    "import": Command(
        {
            "truth": file("--truth", "truth.json"),
            "models": ("c=a.json", ["a.json"]),
            "costs": file("--costs", "c.csv"),
            "ran_on": file("--ran-on", "ids.csv"),
            "class_names": file("--class-names", "names.txt"),
            "sizes": ("--sizes images", ["images/0001.png"]),
        },
        {"pool": ("--pool ./out", NEW_POOL)},
    ),
    "run": Command(
        {
            "pool": POOL,
            "models": ("--model a=cells.py:weighted", ["cells.py"]),
            "images": IMAGES,
            "truth": file("--truth", "truth.json"),
            "weights": file("--weights", "weights.json"),
            "class_names": file("--class-names", "names.txt"),
        },
        {"save_images": ("--save-images out", ["out/0002.png"]), "pool": ("--pool ./out", NEW_POOL)},
        "--corrupt blur:1 --replace --trust-code",
    ),
    "attack": Command(
        {
            "pool": ("--pool ./pool --trust-code", [*POOL[1], "cells.py", "weights.json"]),
            "images": IMAGES,
            "models": ("--model b=other.py:attackable", ["other.py"]),
        },
        {"save_images": ("--save-images out", ["out/0002.png"])},
        "--victim b --kind vanishing --steps 1 --replace",
    ),
}
OUTPUTS = [
    pytest.param(name, option, marks=[pytest.mark.torch] if name == "attack" else [])
    for name, command in COMMANDS.items()
    for option in command.writes
]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """A folder with a file for every input. The pool and the team find their models in the working folder."""
    folder = tmp_path_factory.mktemp("inputs") / "work"
    (folder / "images").mkdir(parents=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_scenes(Path("images"), Path("truth.json"), 20)
        for name in ("cells.py", "other.py"):
            Path(name).write_text(
                f"{Path(cells.__file__).read_text()}\ndef weighted(weights): return plain()\n"
            )
        Path("weights.json").write_text("[1]")
        Path("names.txt").write_text("\n".join(cells.CLASSES))
        run_models(
            "./pool", "a=cells.py:weighted", images="images", truth="truth.json", weights="weights.json"
        )
        run_models("./pool", "b=cells.py:Shaky", images="images")
        select_team("./pool", require=["a", "b"], tune=False).team.save("team.json")
        shutil.copytree("images", "more")
        Path("folder").mkdir()
        names = {entry["id"]: entry["name"] for entry in written("truth.json")["categories"]}
        for path in ("a.json", "fold1.json", "folder/b.json"):
            score_team("./pool", ["a"], save=path)
            found = pd.read_json(path)
            found.assign(category_id=found.category_id.map(names)).to_json(path, orient="records")
        ids = range(1, 21)
        pd.DataFrame({"image_id": ids}).to_csv("ids.csv", index=False)
        pd.DataFrame({"image_id": ids, "group": ids}).to_csv("groups.csv", index=False)
        Path("held.txt").write_text("".join(f"{image}\n" for image in ids[:8]))
        Path("costs.csv").write_text("model,cost\na,1\nb,2\n")
        Path("c.csv").write_text("model,cost\nc,1\n")
    return folder, shutil.copytree(folder, folder.with_name("copy"))


@pytest.fixture
def work(prepared, cli, monkeypatch):
    """The prepared folder as it was at first, as the working folder."""
    folder, copy = prepared
    shutil.rmtree(folder)
    shutil.copytree(copy, folder)
    monkeypatch.chdir(folder)
    return folder


def typed(name, option, output=None):
    """The command with all that it reads and must write. ``output`` replaces the value of ``option``."""
    command = COMMANDS[name]
    required = {"out": command.writes["out"]} if name in ("predict", "fuse") else {}
    parts = {key: text.split() for key, (text, _) in (command.reads | required).items()}
    flag, usual = command.writes[option][0].split()
    parts[option] = [flag, output or usual]
    return [name, *(word for words in parts.values() for word in words), *command.more.split()]


def inputs_of(name, option):
    patterns = [path for key, (_, paths) in COMMANDS[name].reads.items() if key != option for path in paths]
    return [min(Path().glob(pattern)) for pattern in patterns]


def contents(paths):
    return {path: path.read_bytes() for path in paths}


def test_every_option_that_may_name_a_file_is_tried():
    for declared in build_app().registered_commands:
        if declared.name in ONLY_READ:
            continue
        kinds = {
            keyword: get_args(parameter.annotation)[0]
            for keyword, parameter in inspect.signature(declared.callback).parameters.items()
        }
        texts = {keyword for keyword, kind in kinds.items() if "str" in str(kind) or "Path" in str(kind)}
        command = COMMANDS.get(declared.name)
        tried = {"pool"} if declared.name in ONLY_THEIR_POOL else {*command.reads, *command.writes}
        assert texts - WORDS - WORDS_OF.get(declared.name, set()) == tried, declared.name


@pytest.mark.parametrize(("name", "option"), OUTPUTS)
def test_the_command_works_where_nothing_is_in_the_way(cli, work, name, option):
    done = cli(*typed(name, option))
    assert done.code == 0, done.err
    assert Path(COMMANDS[name].writes[option][1][0]).is_file()


@pytest.mark.parametrize(("name", "option"), OUTPUTS)
def test_an_input_or_its_folder_is_named_as_the_output(cli, work, name, option):
    """Some of these are harmless, such as a report beside the inputs. None may change one."""
    inputs = inputs_of(name, option)
    before = contents(inputs)
    for path in inputs:
        for spelling in (f"./{path}", f"new/../{path}"):
            assert cli(*typed(name, option, spelling)).code == 2, spelling
            assert contents(inputs) == before, spelling
    for folder in sorted({path.parent for path in inputs}):
        if (name, folder) != ("search", Path()):  # There, the team of --against is the folder's own.
            assert cli(*typed(name, option, f"./{folder}")).code in (0, 2)
            changed = [path for path in inputs if not path.exists() or path.read_bytes() != before[path]]
            assert [
                path for path in changed if name not in ("run", "attack") or path.parent.name != "pool"
            ] == []


@pytest.mark.parametrize("link", [os.symlink, os.link], ids=["symbolic", "hard"])
@pytest.mark.parametrize(("name", "option"), OUTPUTS)
def test_a_file_of_the_output_is_a_link_to_an_input(cli, work, name, option, link):
    inputs = inputs_of(name, option)
    before = contents(inputs)
    targets = COMMANDS[name].writes[option][1]
    for path in inputs:
        for target in map(Path, targets):
            if link is os.link and path.name == "team.json" and target.match("team*.json"):
                continue  # The team of --against is then the folder's own, of which a copy is kept.
            target.parent.mkdir(parents=True, exist_ok=True)
            link(path.absolute(), target)
            refused = cli(*typed(name, option))
            assert refused.code == 2, (path, target)
            assert targets == NEW_POOL or "one of the inputs" in " ".join(refused.err.split()), refused.err
            assert contents(inputs) == before, (path, target)
            target.unlink()


def test_an_input_with_the_name_of_a_reports_file_is_refused_in_python_too(work):
    shutil.copy("costs.csv", "teams.csv")
    result = select_team("./pool", costs="teams.csv", tune=False)
    shutil.copy("held.txt", "prune.json")
    pruning = prune_pool("./pool", holdout_ids="prune.json")
    os.chdir("images")
    for write in (lambda: write_report(result, ".."), lambda: pruning.write_report(work)):
        with pytest.raises(InputError, match="one of the inputs"):
            write()
    assert not list(work.glob("*.html"))


def test_a_loaded_team_and_an_open_pool_are_inputs_too(work):
    team, pool = Team.load("team.json", trust_code=True), Pool.open("./pool")
    before = contents([Path("team.json"), Path("pool/manifest.json")])
    for write in (
        lambda: fuse_files(team, {"a": "a.json", "b": "a.json"}, "team.json"),
        lambda: predict_files(team, "images", "team.json"),
        lambda: score_team(pool, team, save="team.json"),
        lambda: score_team(pool, ["a"], save="pool/manifest.json"),
    ):
        with pytest.raises(InputError, match="one of the inputs"):
            write()
    team.save("team.json")
    assert contents(before) == before


@pytest.mark.parametrize("given", ["~/a.json", "*.json", "a.zip/a.json"])
def test_an_input_is_known_however_it_is_spelled(work, monkeypatch, given):
    monkeypatch.setenv("HOME", str(work))
    shutil.make_archive("a", "zip", base_dir="a.json")
    os.symlink("a.zip" if "zip" in given else "a.json", "out.csv")
    with pytest.raises(InputError, match="one of the inputs"):
        fuse_files("team.json", {"a": given, "b": "folder"}, "out.csv")


def test_the_configuration_in_a_models_folder_is_an_input(work):
    Path("model").mkdir()
    Path("model/config.json").write_text("{}")
    with pytest.raises(InputError, match="one of the inputs"):
        predict_files("team.json", "images", "model/config.json", models={"b": "hf:./model"}, trust_code=True)


def test_an_output_among_the_images_is_written_again(cli, work):
    for _ in range(2):
        fuse_files("team.json", {"a": "a.json", "b": "folder"}, "images/fused.json", sizes="images")
        predict_files("team.json", "images", "images/boxes.json", trust_code=True)
        write_report(select_team("./pool", images="images", tune=False), "images/report")
        score_team("./pool", ["a"], save="pool/a.json")
    assert written("images/fused.json") and written("images/boxes.json") and written("pool/a.json")


def test_the_team_in_use_may_be_the_report_folders_own_and_is_kept(cli, work):
    Path("out").mkdir()
    shutil.copy("team.json", "out/team.json")
    shutil.copy("team.json", "out/mine.json")
    arguments = ("--pool", "./pool", "--out", "out", "--no-tune", "--json")
    done = cli(*arguments, "--fusion", "nms", "--against", "out/team.json")
    (kept,) = Path("out/previous").glob("*/team.json")
    assert kept.read_bytes() == Path("team.json").read_bytes() and str(kept) in done.err.replace("\n", "")
    assert "has replaced" not in cli(*arguments, "--against", "out/mine.json").err


def test_saved_images_replace_neither_those_of_the_truth_nor_the_images_of_a_data_yaml(cli, work):
    Path("labels").mkdir()
    Path("labels/0001.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    Path("data.yaml").write_text("val: images\nnames: [red, green, blue]\n")
    for label in ("red", "blue"):
        Path("classes", label).mkdir(parents=True)
    shutil.copy("images/0001.png", "classes/red")
    shutil.copy("images/0002.png", "classes/blue")
    before = contents(Path().glob("**/*.png"))
    options = {"corrupt": "blur:1", "replace": True}
    with pytest.raises(InputError, match="one of the inputs"):
        run_models("./new", "cells.py:plain", truth="data.yaml", save_images=".", **options)
    with pytest.raises(InputError, match="one of the inputs"):
        run_models(
            "./new", "cells.py:plain", truth="classes", images="images", save_images="classes/red", **options
        )
    assert contents(before) == before


@pytest.mark.parametrize("ending", [".jpg", ".png", ".webp"])
def test_a_folder_of_drawings_within_the_source_may_hold_the_users_photos(work, ending):
    Path("photos/night").mkdir(parents=True)
    for name in ("1", "night/2"):
        Image.new("RGB", (80, 48), "red").save(f"photos/{name}{ending}")
    for _ in range(2):
        assert (
            predict_files("team.json", "photos", "o.json", draw="photos/night", trust_code=True).images == 2
        )
    Image.new("RGB", (99, 99), "blue").save(f"photos/night/1{ending}")
    with pytest.raises(InputError, match="one of the inputs"):
        predict_files("team.json", "photos", "o.json", draw="photos/night", trust_code=True)
    assert Image.open(f"photos/night/1{ending}").size == (99, 99)
