"""From a pool of masks or rotated boxes to a deployed team, which scores what the report says."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from heterobust_select import InputError, Team, fuse_files, import_files, score_team, select_team
from tests.helpers.paths import STORED
from tests.helpers.shapes import MODELS, output_of, outside_map, write_zoo, zoo

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]
IMAGES = 90
TRUTH, RESULTS = zoo(IMAGES)


@pytest.fixture(scope="module", params=["masks", "rotated"])
def made(request, tmp_path_factory):
    folder, shape = tmp_path_factory.mktemp("zoo"), request.param
    truth, files = write_zoo(folder, shape, IMAGES)
    import_files(folder / "pool", truth, files, shape=shape, costs=dict(zip(MODELS, (1, 5, 5), strict=True)))
    return SimpleNamespace(pool=folder / "pool", shape=shape, truth=truth, files=files)


def fused_rows(made, team, out):
    fuse_files(team, {name: made.files[name] for name in team.members}, out)
    return json.loads(out.read_text())


@pytest.mark.parametrize("fusion", [None, "learned", "consensus", "strongest", "wbf", "nms"])
def test_the_deployed_team_scores_what_the_report_says(made, tmp_path, fusion):
    result = select_team(
        made.pool, fusion=fusion, min_size=3, max_size=3, cv=0, holdout=0.3, tune=fusion is None
    )
    report, path = result.report, tmp_path / "team.json"
    result.team.save(path)
    team = Team.load(path)
    assert report["shape"] == team.shape == made.shape and json.loads(path.read_text())["format_version"] == 4
    assert report["recommended"]["gain"] > 0
    rows = fused_rows(made, team, tmp_path / "fused.json")
    expected = pytest.approx(report["recommended"]["holdout_map"], abs=1e-6)
    assert outside_map(TRUTH, rows, made.shape, report["holdout_ids"]) == expected
    assert score_team(made.pool, team, only=report["holdout_ids"]).map == expected

    fused = team.fuse({name: output_of(RESULTS[name], 7, made.shape) for name in MODELS})
    own = [row for row in rows if row["image_id"] == 7]
    assert fused.scores == pytest.approx([row["score"] for row in own])
    assert fused.boxes[:, :2] == pytest.approx(np.array([row["bbox"][:2] for row in own]))
    assert fused.sources.shape == (len(own), 3) and (fused.sources >= 0).any(axis=1).all()
    assert len(team.fuse(dict.fromkeys(MODELS, ([], [], []))).scores) == 0
    assert len(
        team.fuse({name: output_of(RESULTS[name], 7, made.shape) for name in "ab"}, allow_missing=True)[0]
    )


def test_the_screen_makes_no_new_outlines_and_the_shortlist_may(made):
    report = select_team(made.pool, tune=False, cv=0).report
    assert {row["fusion"] for row in report["teams"]} == {"strongest"}
    assert "consensus" in {row["fusion"] for row in report["shortlist"]}


def test_a_cascade_is_deployed_as_it_was_measured(made, tmp_path):
    result = select_team(made.pool, cascade=True, max_cost=5, cv=0, holdout=0.3)
    assert len(result.team.stages) == 2
    rows = fused_rows(made, result.team, tmp_path / "fused.json")
    measured = outside_map(TRUTH, rows, made.shape, result.report["holdout_ids"])
    assert measured == pytest.approx(result.report["recommended"]["holdout_map"], abs=1e-6)
    for image in (1, 2, 3):
        outputs = {name: output_of(RESULTS[name], image, made.shape) for name in result.team.members}
        fused = result.team.fuse(outputs)
        assert fused.scores == pytest.approx([row["score"] for row in rows if row["image_id"] == image])


def test_the_gallery_draws_the_outlines(made, cli, tmp_path):
    (tmp_path / "images").mkdir()
    for image in TRUTH["images"]:
        Image.new("RGB", (image["width"], image["height"])).save(tmp_path / "images" / image["file_name"])
    report = cli("--pool", made.pool, "--cv", 0, "--images", "images", "--out", "report", "--json").json
    example = report["gallery"]["rescued"][0]
    points = np.array(example["path"].strip("MZ").split(), float).reshape(-1, 2)
    assert [*points.min(axis=0), *points.max(axis=0)] == pytest.approx(example["box"], abs=0.01)
    page = (tmp_path / "report/report.html").read_text()
    assert f'class="counted" d="{example["panels"][-1]["found_by_path"]}"' in page


def test_the_other_commands_work(made, cli):
    assert cli("prune", "--pool", made.pool, "--json").json["shape"] == made.shape
    assert cli("info", "--pool", made.pool, "--json").json["shape"] == made.shape
    assert cli("diversity", "--pool", made.pool, "--json").json
    assert cli("--pool", made.pool, "--metric", "f1", "--cv", 2, "--json").json["cv"]["gain"] > 0
    refused = cli("attack", "--pool", made.pool, "--victim", "a", "--images", ".", "--kind", "vanishing")
    assert refused.code == 2 and "does not apply" in refused.err


def test_folds_are_fused_by_their_outlines(made, tmp_path):
    team = select_team(made.pool, fusion="consensus", min_size=2, max_size=2, cv=0, tune=False).team
    once = fused_rows(made, team, tmp_path / "once.json")
    fuse_files(team, {name: [made.files[name]] * 2 for name in team.members}, tmp_path / "twice.json")
    twice = json.loads((tmp_path / "twice.json").read_text())
    assert outside_map(TRUTH, twice, made.shape) == pytest.approx(outside_map(TRUTH, once, made.shape), abs=1)


@pytest.mark.parametrize(("out", "format"), [("dota", "dota"), ("fused.csv", None), ("fused.csv", "kaggle")])
def test_a_format_holds_the_shape_or_says_so(made, tmp_path, out, format):
    team = select_team(made.pool, fusion="consensus", min_size=3, max_size=3, cv=0, tune=False).team
    if made.shape == "masks" or format == "kaggle":
        with pytest.raises(InputError, match="cannot hold"):
            fuse_files(team, made.files, tmp_path / out, format=format)
        return
    fuse_files(team, made.files, tmp_path / out, format=format)
    again = import_files(tmp_path / "again", made.truth, {"team": tmp_path / out}, shape="rotated")
    assert again.models[0].map == pytest.approx(score_team(made.pool, team).map)
    with pytest.raises(InputError, match="would be overwritten"):
        fuse_files(team, made.files | {"a": tmp_path / out}, tmp_path / out, format=format)


def test_a_team_is_scored_only_on_a_pool_of_its_shape(made, tmp_path):
    team = select_team(made.pool, min_size=2, max_size=2, cv=0, tune=False).team
    import_files(tmp_path / "upright", made.truth, made.files)
    with pytest.raises(InputError, match=f"has upright boxes.*shape {made.shape}"):
        score_team(tmp_path / "upright", team)


@pytest.mark.parametrize("shape", ["masks", "rotated"])
def test_the_stored_pool_and_team_still_give_their_figures(shape):
    stored = STORED / "version-4"
    expected = json.loads((stored / "shapes-expected.json").read_text())[shape]
    team = Team.load(stored / f"{shape}-team.json")
    assert team.shape == shape
    assert score_team(stored / f"{shape}-pool", ["a"]).map == pytest.approx(expected["a"])
    assert score_team(stored / f"{shape}-pool", team).map == pytest.approx(expected["team"])
