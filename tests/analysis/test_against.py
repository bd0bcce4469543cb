"""``--against``, and a rerun that keeps what it replaces."""

import json
import shutil

import numpy as np
import pytest

from heterobust_select import InputError, Team, import_files, select_team, write_report
from tests.helpers import cases, zoo
from tests.helpers.detector_teams import official_map
from tests.helpers.paths import STORED

QUICK = {"budget": 10, "tune": False}

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def earlier(world, tmp_path_factory):
    """The folder of a report from before the best model came."""
    result = select_team(world.pool, exclude="a", max_size=3, fusion="learned", budget=10)
    write_report(result, folder := tmp_path_factory.mktemp("earlier"))
    return folder


def about_fitting(result):
    return [text for text in result.warnings if "fitted on" in text]


@pytest.mark.parametrize("file", ["team.json", "team-b.json"])
def test_the_lead_is_the_difference_that_pycocotools_gives(cli, world, earlier, tmp_path, file):
    arguments = ("--pool", world.path, "--budget", 10, "--no-tune", "--exclude", "b", "--out", "out")
    report = cli(*arguments, "--against", earlier / file, "--json").json
    old, new = (
        official_map(cli, world, path, report["holdout_ids"])
        for path in (earlier / file, tmp_path / "out/team.json")
    )
    row, ours = report["against"], set(report["recommended"]["members"])
    assert row["lead"] == pytest.approx(new - old, abs=1e-3) and abs(row["lead"]) > 0.5
    assert row["holdout_map"] == pytest.approx(old, abs=1e-3)
    assert row["lead_low"] < row["lead"] < row["lead_high"]
    assert row["cost"] == sum(world.costs[name] for name in row["members"])
    assert (set(row["joining"]), set(row["leaving"])) == (
        ours - set(row["members"]),
        set(row["members"]) - ours,
    )
    assert row["fitted_on_holdout"] == 0 and not any("fitted on" in text for text in report["warnings"])


@pytest.mark.parametrize(
    "options", [{"fusion": "learned"}, {"metric": "f1", "tune": False}, {"classes": "dog", "tune": False}]
)
def test_the_lead_over_the_recommendation_itself_is_zero(world, options):
    first = select_team(world.pool, budget=3, max_size=2, **options)
    row = select_team(world.pool, budget=3, max_size=2, against=first.team, **options).against
    assert (row.lead, row.lead_low, row.lead_high) == pytest.approx((0, 0, 0), abs=1e-9)
    assert row.is_recommended and row.joining == row.leaving == [] and row.fitted_on_holdout == 0
    assert row.operating_point.holdout_recall == first.operating_point.holdout_recall


def test_classifiers_are_compared_alike(tmp_path):
    outputs = {name: zoo.probabilities(i, skill=2 - i / 3) for i, name in enumerate("abcd")}
    import_files(pool := tmp_path / "p", zoo.truth(), outputs)
    old = select_team(pool, exclude="a", max_size=2)
    new = select_team(pool, against=old)
    held_out = np.isin(zoo.IDS, new.details.holdout_ids)
    before, after = (
        100
        * np.mean((team.fuse({name: outputs[name] for name in team.members}).labels == zoo.TRUE)[held_out])
        for team in (old.team, new.team)
    )
    assert new.against.lead == pytest.approx(after - before) and after > before
    same = select_team(pool, against=new).against
    assert (same.lead, same.lead_low, same.lead_high) == pytest.approx((0, 0, 0), abs=1e-9)


def test_a_team_that_cannot_be_scored_is_refused_before_the_search(cli, world, earlier, tmp_path):
    gone = Team.load(earlier / "team.json").members[0]
    cases.make_pool(tmp_path / "p", world.truth, {n: rows for n, rows in world.models.items() if n != gone})
    refused = cli("--pool", "./p", "--against", earlier / "team.json", "--out", "out")
    assert refused.code == 2 and f"has '{gone}', which pool 'p' does not hold" in " ".join(
        refused.err.split()
    )
    assert not (tmp_path / "out/report.json").exists()
    for against, cause in [
        (STORED / "version-2/classifier-team.json", "is for classification"),
        (earlier / "report.json", "team file"),
        (tmp_path / "missing.json", "missing.json"),
        (select_team(world.pool, classes="cat", **QUICK), "none of its classes"),
        (7, "a path"),
    ]:
        with pytest.raises(InputError, match=cause):
            select_team(world.pool, classes="dog", against=against)


def test_a_team_fitted_on_images_that_are_now_held_out_draws_a_warning(world, earlier):
    before = json.loads((earlier / "report.json").read_text())
    result = select_team(world.pool, split_seed=1, against=earlier / "team-b.json", **QUICK)
    seen = len(set(result.details.holdout_ids) - set(before["holdout_ids"]))
    assert result.against.fitted_on_holdout == seen > 0
    assert f"was fitted on {seen} of the 72 images" in about_fitting(result)[0]
    refitted = select_team(world.pool, refit=True, **QUICK)
    for options in ({}, {"refit": True}):
        assert select_team(world.pool, against=refitted, **QUICK, **options).against.fitted_on_holdout == 72


def test_what_is_not_known_about_the_fitted_images_is_said(world, earlier, tmp_path):
    def search(**options):
        return select_team(world.pool, against=tmp_path / "team.json", **QUICK, **options)

    shutil.copy(earlier / "team.json", tmp_path)
    assert search().against.fitted_on_holdout is None and "not known" in about_fitting(search())[0]

    older = json.loads((earlier / "report.json").read_text())
    del older["selection_ids"], older["team_digests"]
    cases.write_json(tmp_path / "report.json", older)
    assert search().against.fitted_on_holdout == 0 and about_fitting(search()) == []
    assert "may have been fitted on up to" in about_fitting(search(split_seed=1))[0]

    cases.write_json(tmp_path / "report.json", select_team(world.pool, **QUICK).report)  # of another team
    assert "not known" in about_fitting(search())[0]


def test_without_held_out_images_there_is_no_lead(cli, world, earlier):
    shown = cli(
        "--pool", world.path, "--holdout", 0, "--no-tune", "--budget", 3, "--against", earlier / "team.json"
    )
    assert "Should we switch? These images cannot tell." in shown.out and "In-sample, the lead" in shown.out


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_rerun_keeps_what_it_replaces_even_the_team_that_it_is_against(cli, world, earlier, tmp_path):
    out = tmp_path / "out"
    write_report(select_team(world.pool, exclude="a", budget=50, tune=False), out)
    before, arguments = contents(out), ("--pool", world.path, "--out", out, "--no-tune", "--max-cost", 30)
    old_members = Team.load(out / "team.json").members
    (out / "notes.txt").write_text("mine")

    shown = cli(*arguments, "--against", out / "team.json")
    (kept,) = (out / "previous").iterdir()
    report = json.loads((out / "report.json").read_text())
    assert contents(kept) == before and str(kept) in shown.out
    assert report["against"]["members"] == old_members != report["recommended"]["members"]
    listed = {"team.json", *(row["team_file"] for row in report["alternatives"])}
    assert {path.name for path in out.glob("team*.json")} == listed < before.keys()
    assert (out / "notes.txt").read_text() == "mine"

    shutil.copy(kept / "team.json", out / "deployed.json")
    for old in (kept / "team.json", out / "deployed.json"):
        assert cli(*arguments, "--against", old, "--json").json["against"] == report["against"]
    assert list((out / "previous").iterdir()) == [kept]  # the same report again replaces nothing


def test_reruns_within_one_second_are_all_kept(world, tmp_path):
    results = [select_team(world.pool, max_size=size, **QUICK) for size in (2, 3)]
    kept = [write_report(result, tmp_path) for result in results * 2]
    assert kept[0] is None
    assert [len(Team.load(folder / "team.json").members) for folder in kept[1:]] == [2, 3, 2]


def test_a_cascade_is_compared_with_its_own_routing(cli, world, tmp_path):
    limits = ("--pool", world.path, "--no-tune", "--budget", 10, "--max-cost", 80)
    cascading = ("--cascade", "--require", "a")  # No fixed team can afford that model.
    first = cli(*limits, *cascading, "--out", "old", "--json").json
    cascade = first["recommended"]
    assert cascade["stages"] and first["alternatives"] == []
    report = cli(*limits, "--against", "old/team.json", "--out", "new", "--json").json
    old, new = (
        official_map(cli, world, tmp_path / f"{name}/team.json", report["holdout_ids"])
        for name in ("old", "new")
    )
    row = report["against"]
    assert row["lead"] == pytest.approx(new - old, abs=1e-3) and abs(row["lead"]) > 0.1
    assert row["stages"] == cascade["stages"]
    for field in ("cost", "holdout_cost", "worst_cost", "holdout_map"):
        assert row[field] == pytest.approx(cascade[field])
    same = cli(*limits, *cascading, "--against", "old/team.json", "--json").json["against"]
    assert same["is_recommended"] and same["lead"] == pytest.approx(0, abs=1e-9)
