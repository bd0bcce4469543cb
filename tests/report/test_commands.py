"""Every command on the page works as printed, for every choice."""

import html
import json
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from heterobust_select import import_files, run_model, select_team, write_report
from tests.helpers import cases
from tests.helpers.scenarios import COSTS, SCENARIOS

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


def printed(result):
    """Writes the report to the working folder, and gives the page's commands by their first word."""
    write_report(result, ".")
    commands = {"fuse": [], "predict": []}
    for text in re.findall("<pre>(.*?)</pre>", Path("report.html").read_text(encoding="utf-8")):
        program, *words = shlex.split(html.unescape(text))
        assert program == "select-team"
        commands[words[0]].append(words)
    return commands


def after(words, flag):
    return words[words.index(flag) + 1]


def inputs_of(words):
    return dict(word.rsplit("=", 1) for word in words if "=" in word)


def files_of(result):
    return ["team.json", *(row.team_file for row in result.alternatives)]


@pytest.mark.parametrize("options", [{}, {"cascade": True, "max_cost": 50}], ids=["fixed", "cascade"])
@pytest.mark.parametrize("task", SCENARIOS)
def test_each_choice_is_fused_to_its_held_out_figure(cli, tmp_path, task, options):
    scenario = SCENARIOS[task]()
    files = scenario.write_files(tmp_path / "outputs", COSTS)
    import_files(tmp_path / "pool", scenario.write_truth(tmp_path), files, costs=COSTS)
    result = select_team(tmp_path / "pool", tune=False, **options)
    commands = printed(result)
    assert [after(words, "--team") for words in commands["fuse"]] == files_of(result) != ["team.json"]
    assert commands["predict"] == [] and "select-team predict" not in Path("report.html").read_text(
        encoding="utf-8"
    )
    for words, row in zip(commands["fuse"], [result.recommended, *result.alternatives], strict=True):
        for name, path in inputs_of(words).items():
            shutil.copy(files[name], path)
        assert cli(*words).code == 0
        measured = scenario.measure(after(words, "--out"), list(map(int, result.details.holdout_ids)))
        assert measured == pytest.approx(row.holdout_value, abs=1e-3)


def test_no_name_breaks_a_command_or_takes_another_files_place(cli, tmp_path):
    truth = cases.coco_truth(0, images=30)
    models = cases.zoo(truth, ["team", "-a b*", "x/y", "x_y"])
    result = select_team(cases.make_pool(tmp_path / "p", truth, models), require=list(models), cv=0)
    (words,) = printed(result)["fuse"]
    for name, path in inputs_of(words).items():
        with open(path, "x") as stream:
            json.dump(models[name], stream)
    assert cli(*words).code == 0 and json.loads(Path("fused.json").read_text())


def test_boxes_in_shares_of_their_image_get_its_size(cli, tmp_path):
    truth = cases.coco_truth(0, images=30)
    sizes = {image["id"]: [image["width"], image["height"]] for image in truth["images"]}
    models = cases.zoo(truth, ["a", "b"])
    for row in models["b"]:
        row["bbox"] = [v / side for v, side in zip(row["bbox"], sizes[row["image_id"]] * 2, strict=True)]
    files = {name: cases.write_json(tmp_path / f"new_{name}.json", rows) for name, rows in models.items()}
    import_files(tmp_path / "p", cases.write_json(tmp_path / "truth.json", truth), files)
    Path("images").mkdir()
    for image, size in sizes.items():
        Image.new("RGB", size).save(f"images/{image}.png")
    (words,) = printed(select_team(tmp_path / "p", require=["a", "b"], cv=0))["fuse"]
    assert "--sizes" in words and cli(*words).code == 0


@pytest.mark.parametrize("task", SCENARIOS)
def test_predict_is_offered_for_the_choices_whose_members_were_all_run(cli, tmp_path, task):
    scenario = SCENARIOS[task]()
    truth, images = scenario.write_truth(tmp_path), scenario.write_pictures(tmp_path / "all", scenario.images)
    for name in ("large", "medium"):
        run_model(tmp_path / "p", name, scenario.write_factory(tmp_path, name), images=images, truth=truth)
    import_files(tmp_path / "p", None, scenario.write_files(tmp_path / "outputs", ["small"]))
    assert printed(select_team(tmp_path / "p", require=["small"], tune=False))["predict"] == []
    result = select_team(tmp_path / "p", exclude=["small"], tune=False)
    commands = printed(result)["predict"]
    assert [after(words, "--team") for words in commands] == files_of(result) != ["team.json"]
    scenario.write_pictures(tmp_path / "images", scenario.images[:3])
    for words in commands:
        assert cli(*words).code == 0
        assert set(pd.read_csv(after(words, "--out")).image_id) == set(scenario.images[:3])
