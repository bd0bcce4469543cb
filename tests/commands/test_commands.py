import json
import subprocess
import sys

import pytest

from heterobust_select.commands.main import COMMANDS
from heterobust_select.pool.stored import StoredPool
from tests.helpers import cases, naive
from tests.helpers.paths import ROOT


@pytest.mark.slow
def test_the_main_job_runs_on_the_bundled_pool_through_the_launcher(tmp_path):
    command = [sys.executable, ROOT / "cli.py", "--pool", "coco", "--max-size", "4"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    (line,) = [line for line in done.stdout.splitlines() if "sample" in line and "16 images" in line]
    assert "select-team download coco" in line
    assert line.endswith("select-team import --pool coco --truth instances_val2017.json")
    assert "cross-validated gain" in done.stdout and "4 best models" in done.stdout
    files = {path.name for path in (tmp_path / "reports/coco").iterdir()}
    assert files >= {"report.json", "teams.csv", "team.json", "report.html"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "example",
    ["choose_a_team.py", "deploy_a_team.py", "classifier_diversity.py", "notebook.py", "classifier_team.py"],
)
def test_the_examples_run(tmp_path, example):
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / example], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0 and done.stdout, done.stderr


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(cli, name):
    assert name in cli("--help").out
    assert "--json" in cli(name, "--help").out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--pool cocoa", "Unknown pool 'cocoa'. Did you mean 'coco'?"),
        ("--pool ./nowhere", "is not a pool"),
        ("--pool POOL --max-size 7", "larger than the pool"),
        ("--pool POOL --min-size 3 --max-size 2", "above --max-size"),
        ("--pool POOL --require z", "Unknown model 'z'"),
        ("--pool POOL --require a --exclude a", "both required and excluded"),
        ("--pool POOL --require a,b,c --max-size 2", "3 models are required"),
        ("--pool POOL --exclude a,b,c,d,e", "a team needs at least two"),
        ("--pool POOL --max-cost 1", "f alone costs 5"),
        ("--pool POOL --budget 0", "--budget is 0"),
        ("--pool POOL --holdout 1", "below 1"),
        ("--pool POOL --holdout nan", "--holdout is nan"),
        ("--pool POOL --iou 1.5", "at most 1"),
        ("--pool POOL --fusion wfb", "Unknown fusion"),
        ("--pool POOL --metric map", "Unknown metric"),
        ("--pool POOL --search best", "Unknown --search"),
        ("--pool POOL --classes cow", "Unknown class 'cow'"),
        ("--pool POOL --condition fog", "Unknown condition 'fog'"),
        ("--pool POOL --robust worst", "needs a condition besides clean"),
        ("--pool POOL --paper --fusion wbf", "--paper sets --fusion itself"),
        ("--pool POOL --floors a=x", "numbers were expected"),
        ("--pool POOL --costs missing.csv", "missing.csv"),
        ("--pool POOL --images missing", "not a folder"),
        ("--pool POOL --out /dev/null/report", "Cannot write"),
        ("--pool POOL --max-sise 3", "No such option"),
        ("score --pool POOL --team a,a", "different models"),
        ("score --pool POOL --team a,b --weights 1", "1 number for 2 members"),
        ("score --pool POOL --team a,b --weights 0,0", "one of them above 0"),
        ("score --pool POOL --team missing.json", "Cannot read the team file"),
        ("remove --pool POOL a z", "Unknown model 'z'"),
        ("prune --pool POOL --tolerance -1", "at least 0"),
        ("diversity", "either --pool or --oracle"),
    ],
)
def test_bad_input_exits_2_with_its_cause_and_changes_nothing(cli, world, tmp_path, arguments, cause):
    result = cli(*[world.path if word == "POOL" else word for word in arguments.split()])
    assert (result.code, result.out) == (2, "")
    assert cause in result.err
    assert StoredPool.open(world.path).fingerprint == world.pool.fingerprint
    assert not list(tmp_path.iterdir())


def test_a_pool_of_one_and_a_cost_limit_without_costs(cli, world, tmp_path):
    cases.make_pool(tmp_path / "p", world.truth, {name: world.models[name] for name in "ab"})
    assert "there is none for a, b" in cli("--pool", "./p", "--max-cost", 9).err
    (tmp_path / "costs.csv").write_text("model,cost\na,4\nb,5\n")
    assert (
        cli("--pool", "./p", "--max-cost", 9, "--costs", "costs.csv", "--json").json["teams"][0]["cost"] == 9
    )
    assert cli("remove", "--pool", "./p", "b").code == 0
    assert "offers 1 model, and a team needs at least two" in cli("--pool", "./p").err


@pytest.mark.slow
def test_score_saves_what_it_scored_and_agrees_with_the_official_figures(cli, world, tmp_path):
    score = ("score", "--pool", world.path, "--json", "--team")
    result = cli(
        *score, "b,a", "--weights", "1,3", "--fusion", "wbf", "--official", "--save", "out.json"
    ).json
    assert (result["members"], result["weights"], result["calibrated"]) == (["a", "b"], [3, 1], False)
    saved = naive.pycocotools(world.truth, json.loads((tmp_path / "out.json").read_text()))
    assert [naive.coco_map(saved), result["official"]["AP"]] == pytest.approx([result["map"]] * 2, abs=1e-9)
    assert len(result["official"]) == 12 and set(result["per_class"]) == {"cat", "dog", "bird"}
    assert cli(*score, "a,b", "--weights", "1,0").json["map"] == cli(*score, "a").json["map"]
    calibrated = cli(*score, "a,b", "--calibrate")
    assert calibrated.json["calibrated"] and "in-sample" in calibrated.err


def test_info_lists_pools_and_checks_one(cli, world, tmp_path):
    assert [pool["name"] for pool in cli("info", "--json").json["pools"]] == ["coco"]
    cut = [row for row in world.models["a"] if row["score"] > 0.3]
    cases.make_pool(tmp_path / "p", world.truth, {"a": world.models["a"], "cut": cut, "none": []})
    info = cli("info", "--pool", "./p", "--json").json
    assert (info["images"], info["objects"], info["conditions"]) == (
        240,
        len(world.truth["annotations"]),
        ["clean"],
    )
    assert [(m["detections"], m["images"]) for m in info["models"]] == [
        (len(world.models["a"]), 240),
        (len(cut), 240),
        (0, 240),
    ]
    assert info["models"][1]["map"] == pytest.approx(naive.coco_map(naive.pycocotools(world.truth, cut)))
    assert all(word in " ".join(info["problems"]) for word in ("cut at 0.30", "near-copies", "no detections"))


@pytest.mark.parametrize("arguments", ["--no-tune", "info", "prune", "diversity", "score --team a,b"])
def test_piped_output_is_plain_and_fits_80_columns(cli, world, monkeypatch, arguments):
    monkeypatch.setenv("COLUMNS", "80")
    result = cli(*arguments.split(), "--pool", world.path)
    assert result.code == 0 and "\x1b" not in result.out + result.err
    assert max(len(line) for line in result.out.splitlines() if str(world.path) not in line) <= 80
    assert "…" not in result.out


def test_no_color_is_obeyed(cli, world, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "32m" in cli("prune", "--pool", world.path).out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "32m" not in cli("prune", "--pool", world.path).out
