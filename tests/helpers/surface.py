"""Lists all that a program can rely on: public names, keywords, attributes, flags and JSON fields.

At a release, ``python -m tests.helpers.surface VERSION`` writes what earlier releases lack to
``tests/released/``.
It uses only the public interface and the entry point.
"""

import contextlib
import dataclasses
import inspect
import io
import json
import os
import re
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import pandas as pd
from PIL import Image

import heterobust_select
from heterobust_select import Pool
from heterobust_select.commands.main import main
from tests.helpers.paths import STORED, TESTS
from tests.helpers.scenarios import COSTS, KINDS, MEMBERS, SCENARIOS

#: Nothing below these is listed. Their keys are the user's own names, or a network's layers.
OPAQUE = (
    ".per_class",
    ".labels",
    ".calls",
    "predict.skipped",
    ".used",
    ".cascade.weights",
    ".settings.costs",
    ".settings.floors",
    ".fit.refinement",
    ".fit.rescoring",
)
#: These have no underscore, but the docs do not offer them.
INTERNAL = {"InputError.command_line_message"}
#: These need torch, so a test of their own checks them.
NEED_TORCH = ("json attack", "json vulnerability", "result attack_model", "result measure_vulnerability")


def released():
    return {line for path in TESTS.glob("released/*.txt") for line in path.read_text().splitlines()}


def run(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            assert not stop.code, f"select-team {arguments} failed"
    return out.getvalue()


def fields(value, path):
    yield path
    if isinstance(value, list):
        for item in value:
            yield from fields(item, path)
    elif isinstance(value, dict) and not path.endswith(OPAQUE):
        for key, item in value.items():
            yield from fields(item, f"{path}.{key}")


def json_fields(texts, prefix="json"):
    for name, text in texts.items():
        yield from fields(json.loads(text), f"{prefix} {name}")


def public_members(owner):
    """With those that it inherits from the package's classes."""
    own = (base for base in owner.__mro__ if base.__module__.startswith("heterobust_select"))
    names = {name for base in own for name in vars(base) if not name.startswith("_")}
    return [name for name in names if f"{owner.__name__}.{name}" not in INTERNAL]


def keywords(function, path):
    if inspect.isroutine(function) and not inspect.ismethoddescriptor(function):
        yield from (f"{path}({name})" for name in inspect.signature(function).parameters if name != "self")


def python_names():
    for name in heterobust_select.__all__:
        value = getattr(heterobust_select, name)
        yield f"python {name}"
        yield from keywords(value, f"python {name}")
        for member in public_members(value) if inspect.isclass(value) else getattr(value, "__all__", ()):
            yield f"python {name}.{member}"
            yield from keywords(getattr(value, member), f"python {name}.{member}")


def attribute_names(value):
    """The data of an exported class, and only the fields of any other record."""
    kind = type(value)
    if kind.__name__ in heterobust_select.__all__:
        names = {*public_members(kind), *getattr(value, "__dict__", ())}
        names = {name for name in names if name[0] != "_" and f"{kind.__name__}.{name}" not in INTERNAL}
        return [name for name in names if not callable(getattr(value, name))]
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value)]
    return getattr(value, "__struct_fields__", ())


def attributes(value, path):
    """Of a result and the records in it. ``details`` mirrors a JSON file, so its top level is enough."""
    yield path
    if ".details." in path:
        return
    if isinstance(value, list):
        for item in value:
            yield from attributes(item, path)
    elif isinstance(value, pd.DataFrame):
        yield from (f"{path}[{column}]" for column in value.columns)
    else:
        for name in attribute_names(value):
            yield from attributes(getattr(value, name), f"{path}.{name}")


def result_attributes(results, prefix="result"):
    for name, result in results.items():
        yield from attributes(result, f"{prefix} {name}")


def columns(path, prefix):
    return (f"{prefix} {column}" for column in pd.read_csv(path, nrows=0).columns)


def flags():
    for command in re.findall(r"(?m)^  ([a-z]+) ", run("--help").split("Commands:")[1]):
        for line in re.findall(r"(?m)^  (--.*?)(?:  |$)", run(command, "--help")):
            yield from (f"flag {command} {flag}" for flag in re.findall(r"--[a-z-]+", line))


def of_the_stored_pool(folder):
    """Detectors under a fixed rule, with a gallery and a second condition."""
    pool = ("--pool", shutil.copytree(STORED / "version-1/pool", folder / "pool"))
    info = json.loads(run("info", *pool, "--json"))
    team = [model["name"] for model in info["models"][:2]]
    for name in team:
        run("score", *pool, "--team", name, "--save", folder / f"{name}.json")
    files = [f"{name}={folder / name}.json" for name in team]
    (folder / "images").mkdir()
    for image in Pool.open(pool[1]).correctness().image_id.unique():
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
    yield from json_fields(outputs)
    yield from json_fields({"score": run("score", *pool, "--team", team[0], "--metric", "f1", "--json")})
    yield from columns(folder / "teams.csv", "csv")
    one_box = ([[0, 0, 10, 10]], [0.5], [1])
    yield from result_attributes({"fuse_boxes": heterobust_select.fuse_boxes([one_box, one_box])})


def of_downloading():
    """No stand-in has the official checksum, so the pool is complete already, and nothing is fetched."""
    (coverage,) = TESTS.parent.glob("cache/coco/coverage-*.parquet")
    truth = pd.read_parquet(coverage).assign(label="cat", x1=0, y1=0, x2=10, y2=10)
    Pool.create("coco", truth, replace=True)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unanswered.getsockname()[1]}/truth.zip"
        yield from json_fields({"download": run("download", "coco", "--url", url, "--json")})
        yield from result_attributes({"download_truth": heterobust_select.download_truth("coco", url=url)})


class TaskSurface:
    """One task's commands and results. Detectors' lines carry no task, as in the first release."""

    def __init__(self, scenario, folder):
        self.scenario, self.folder, self.pool = scenario, folder, folder / "pool"
        self.task = "" if scenario.task == "detection" else f" {scenario.task}"
        self.truth, self.files = scenario.write_truth(folder), scenario.write_files(folder, COSTS)
        self.pictures = scenario.write_pictures(folder / "pictures", scenario.images[:12])
        self.specs = {name: scenario.write_factory(folder, name) for name in COSTS}

    def lines(self):
        yield from self.of_the_pool()
        yield from self.of_choosing()
        for kind in KINDS:
            yield from self.of_deploying(kind)
        yield from self.of_running()

    def printed(self, **commands):
        texts = {name: run(*arguments, "--json") for name, arguments in commands.items()}
        return json_fields(texts, f"json{self.task}")

    def written(self, **paths):
        return json_fields({name: path.read_text() for name, path in paths.items()}, f"json{self.task}")

    def returned(self, **results):
        return result_attributes(results, f"result{self.task}")

    def of_the_pool(self):
        pool, paths = ("--pool", self.pool), list(self.files.values())
        yield from self.printed(**{"import": ("import", *pool, "--truth", self.truth, *paths)})
        run("import", *pool, "--condition", "changed", *paths)
        yield from self.returned(
            import_files=heterobust_select.import_files(self.pool, self.truth, costs=COSTS, cost_unit="ms"),
            add=Pool.open(self.pool).add("copy", paths[0]),
            correctness=Pool.open(self.pool).correctness(),
        )
        yield from self.printed(
            remove=("remove", *pool, "copy"),
            info=("info", *pool),
            score=("score", *pool, "--team", ",".join(MEMBERS)),
            diversity=("diversity", *pool),
        )
        yield from self.returned(
            describe_pool=heterobust_select.describe_pool(self.pool),
            list_pools=heterobust_select.list_pools(),
            score_team=heterobust_select.score_team(self.pool, MEMBERS),
            measure_diversity=heterobust_select.measure_diversity(self.pool),
        )

    def of_choosing(self):
        """With cheaper choices, and a team in use."""
        out, pruned = self.folder / "report", self.folder / "pruned"
        in_use = heterobust_select.select_team(self.pool, max_size=2, require=["small", "tiny"], tune=False)
        result = heterobust_select.select_team(self.pool, holdout=0.4, tune=False, against=in_use)
        heterobust_select.write_report(result, out)
        pruning = heterobust_select.prune_pool(self.pool, tolerance=100, holdout=0.4)
        pruning.write_report(pruned)
        yield from self.returned(select_team=result, prune_pool=pruning)
        yield from self.written(report=out / "report.json", prune=pruned / "prune.json")
        yield from self.written(team=out / result.alternatives[-1].team_file)
        yield from columns(out / "teams.csv", f"csv{self.task}")

    def of_deploying(self, kind):
        out, fused = self.folder / kind, self.folder / "fused.csv"
        result = heterobust_select.select_team(self.pool, holdout=0.4, tune=False, **KINDS[kind])
        heterobust_select.write_report(result, out)
        team, file = result.team, out / "team.json"
        yield from self.written(report=out / "report.json", team=file)

        files = {name: self.files[name] for name in MEMBERS}
        yield from self.printed(fuse=("fuse", "--team", file, *files.values(), "--out", fused))
        yield from columns(fused, f"csv{self.task} fuse")
        if kind == "cascade":
            first = [files[name] for name in team.stages[0]]
            yield from self.printed(needs=("fuse", "--team", file, *first, "--needs", "--out", out / "hard"))
        models = [f"--model={name}={self.specs[name]}" for name in MEMBERS]
        yield from self.printed(predict=("predict", "--team", file, self.pictures, "--out", fused, *models))
        yield from columns(fused, f"csv{self.task} predict")

        runnable = team.with_models(self.scenario.functions(MEMBERS))
        yield from self.returned(
            fuse=team.fuse(self.scenario.outputs(MEMBERS, self.scenario.images[0])),
            predict=runnable.predict(self.pictures),
            fuse_files=heterobust_select.fuse_files(team, files, fused),
            predict_files=heterobust_select.predict_files(runnable, self.pictures, fused),
        )

    def of_running(self):
        """Also what a team file says of members that were run."""
        pool, pictures = Pool.create(self.folder / "ran", self.truth), self.pictures
        first, second, third = MEMBERS
        model = ("--model", f"{first}={self.specs[first]}")
        yield from self.printed(run=("run", "--pool", pool.path, "--images", pictures, *model))
        yield from self.returned(
            run_model=heterobust_select.run_model(pool, second, self.specs[second], images=pictures),
            run_models=heterobust_select.run_models(pool, [f"{third}={self.specs[third]}"], images=pictures),
        )
        heterobust_select.select_team(pool, tune=False, budget=1).team.save(self.folder / "ran.json")
        yield from self.written(team=self.folder / "ran.json")


def surface(folder):
    """All that needs no torch. It changes the pools under ``HETEROBUST_CACHE``."""
    lines = {*python_names(), *flags(), *of_the_stored_pool(folder)}
    for task, scenario in SCENARIOS.items():
        (folder / task).mkdir()
        lines.update(TaskSurface(scenario(), folder / task).lines())
    return lines | set(of_downloading())


def surface_with_torch(folder):
    from tests.helpers.running import write_scenes

    pool, images, truth = folder / "attacked", folder / "scenes", folder / "scenes.json"
    images.mkdir()
    write_scenes(images, truth, 4)
    heterobust_select.run_model(pool, "v", f"{TESTS}/helpers/cells.py:attackable", images=images, truth=truth)
    shared = ("--pool", pool, "--images", images, "--trust-code", "--limit", 2, "--json")
    printed = {
        "attack": run("attack", "--victim", "v", "--kind", "vanishing", *shared),
        "vulnerability": run("vulnerability", "--team", "v", *shared),
    }
    options = {"images": images, "trust_code": True, "limit": 2}
    returned = {
        "attack_model": heterobust_select.attack_model(pool, "v", kind="vanishing", epsilon=4, **options),
        "measure_vulnerability": heterobust_select.measure_vulnerability(pool, ["v"], **options),
    }
    return {*json_fields(printed), *result_attributes(returned)}


if __name__ == "__main__":
    listing = TESTS / f"released/{sys.argv[1]}.txt"
    listing.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["HETEROBUST_CACHE"] = f"{temporary}/pools"
        present = surface(Path(temporary)) | surface_with_torch(Path(temporary))
    listing.write_text("".join(f"{line}\n" for line in sorted(present - released())))
