"""Lists all that a program can rely on: public names, keywords, flags and JSON fields.

Run it as ``python tests/surface.py > tests/released/VERSION.txt`` at a release. It imports only the
public interface and the entry point, so it runs under any release.
"""

import contextlib
import inspect
import io
import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import heterobust_select
from heterobust_select.commands.main import COMMANDS, main

STORED = Path(__file__).parent / "stored/version-1"
# The keys of these are the user's own names.
KEYED_BY_NAME = ("per_class", "labels")
# These commands run models, so tests/models/test_released.py checks their JSON.
RUN_MODELS = ("json run", "json attack", "json vulnerability")


def released():
    return {
        line
        for path in (Path(__file__).parent / "released").glob("*.txt")
        for line in path.read_text().splitlines()
    }


def run(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        main([str(argument) for argument in arguments])
    return out.getvalue()


def fields(value, path):
    yield path
    if isinstance(value, list):
        for item in value:
            yield from fields(item, path)
    elif isinstance(value, dict) and not path.endswith(KEYED_BY_NAME):
        for key, item in value.items():
            yield from fields(item, f"{path}.{key}")


def python_names():
    for name in heterobust_select.__all__:
        value = getattr(heterobust_select, name)
        yield f"python {name}"
        if inspect.isfunction(value):
            yield from (f"python {name}({keyword})" for keyword in inspect.signature(value).parameters)
        elif inspect.isclass(value) or inspect.ismodule(value):
            for member in getattr(value, "__all__", None) or [m for m in vars(value) if m[0] != "_"]:
                yield f"python {name}.{member}"
                if callable(method := getattr(value, member)):
                    yield from (f"python {name}.{member}({p})" for p in inspect.signature(method).parameters)


def flags():
    for command in COMMANDS:
        for line in re.findall(r"(?m)^  (--.*?)(?:  |$)", run(command, "--help")):
            yield from (f"flag {command} {flag}" for flag in re.findall(r"--[a-z-]+", line))


def json_fields(folder):
    from PIL import Image

    pool = ("--pool", shutil.copytree(STORED / "pool", folder / "pool"))
    info = json.loads(run("info", *pool, "--json"))
    team = [model["name"] for model in info["models"][:2]]
    for name in team:
        run("score", *pool, "--team", name, "--save", folder / f"{name}.json")
    files = [f"{name}={folder / name}.json" for name in team]
    (folder / "images").mkdir()
    for image in heterobust_select.Pool.open(pool[1]).correctness().image_id.unique():
        Image.new("RGB", (320, 320)).save(folder / f"images/{image}.png")
    fixed = ("--fusion", "consensus", "--holdout", 0.5, "--out", folder, "--json")
    run(*pool, "--require", ",".join(team), "--max-size", 2, *fixed)
    outputs = {
        "fuse": run("fuse", "--team", folder / "team.json", *files, "--out", folder / "fused.json", "--json"),
        "import": run(
            "import", *pool, "--condition", "changed", *files, f"copy={folder / team[0]}.json", "--json"
        ),
        "info": json.dumps(info),
        "pools": run("info", "--json"),
        "remove": run("remove", *pool, "copy", "--json"),
        "score": run("score", *pool, "--team", ",".join(team), "--official", "--json"),
        "diversity": run("diversity", *pool, "--json"),
        "prune": run("prune", *pool, "--tolerance", 100, *fixed),
        "report": run(*pool, "--images", folder / "images", "--calibrate", "--no-tune", *fixed),
        "team": (folder / "team.json").read_text(),
    }
    for name, text in outputs.items():
        yield from fields(json.loads(text), f"json {name}")
    yield from (f"csv {column}" for column in (folder / "teams.csv").read_text().splitlines()[0].split(","))


def surface():
    with tempfile.TemporaryDirectory() as folder:
        return sorted({*python_names(), *flags(), *json_fields(Path(folder))})


if __name__ == "__main__":
    os.environ["HETEROBUST_CACHE"] = tempfile.mkdtemp()
    print(*surface(), sep="\n")
