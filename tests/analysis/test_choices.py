"""The cheaper choices beside a recommendation, and the one figure that each team shows."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from heterobust_select import import_files, select_team, write_report
from heterobust_select.report.terminal import show_selection
from heterobust_select.report.text import console
from tests.helpers import cases, zoo
from tests.helpers.detector_teams import official_map

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def fitted(world, tmp_path_factory):
    """A search with learning, and its folder."""
    result = select_team(world.pool, budget=50)
    write_report(result, folder := tmp_path_factory.mktemp("choices"))
    return result, folder


def test_each_choices_file_gives_its_held_out_figure(cli, world, fitted):
    result, folder = fitted
    report = json.loads((folder / "report.json").read_text())
    ours = official_map(cli, world, folder / "team.json", report["holdout_ids"])
    assert len(report["alternatives"]) >= 3
    for row, team in zip(report["alternatives"], result.alternative_teams, strict=True):
        figure = official_map(cli, world, folder / row["team_file"], report["holdout_ids"])
        assert row["holdout_map"] == pytest.approx(figure, abs=1e-3)
        assert row["lead"] == pytest.approx(ours - figure, abs=1e-3)
        assert (team.members, team.threshold) == (row["members"], row["operating_point"]["threshold"])


def test_each_classifier_choices_file_gives_its_held_out_figure(cli, tmp_path):
    outputs = {name: zoo.probabilities(i, skill=2 - i / 10) for i, name in enumerate("abcd")}
    import_files(tmp_path / "p", zoo.truth(), outputs)
    report = cli("--pool", "./p", "--metric", "log-loss", "--out", "out", "--json").json
    held_out = np.isin(zoo.IDS, report["holdout_ids"])
    assert [len(row["members"]) for row in report["alternatives"]][-2:] == [2, 1]
    for row in report["alternatives"]:
        for name in row["members"]:
            pd.DataFrame(outputs[name], zoo.IDS, zoo.NAMES).to_csv(f"{name}.csv")
        files = [f"{name}.csv" for name in row["members"]]
        assert cli("fuse", "--team", f"out/{row['team_file']}", "--out", "fused.npy", *files).code == 0
        of_truth = np.load("fused.npy")[np.arange(zoo.IMAGES), zoo.TRUE]
        assert row["holdout_value"] == pytest.approx(-np.log(of_truth[held_out]).mean(), abs=1e-4)


def test_the_choices_get_cheaper_and_worse_down_to_one_model(fitted):
    result = fitted[0]
    *rows, single = result.recommended, *result.alternatives
    for column in ([row.cost for row in rows], [row.value for row in rows]):
        assert column == sorted(set(column), reverse=True)
    assert single.members == ["a"] and all(len(row.members) > 1 and row.value > single.value for row in rows)


def test_each_choice_is_on_the_shortlist_and_its_front_in_its_best_form(fitted):
    report = fitted[0].details
    screened = {tuple(row.members): row.value for row in report.teams}
    for choice in (report.recommended, *report.alternatives):
        (row,) = [row for row in report.shortlist if row.members == choice.members]
        assert row.pareto_cost and (row.value, row.holdout_value) == (choice.value, choice.holdout_value)
    assert all(row.value >= screened.get(tuple(row.members), 0) for row in report.shortlist)
    assert sum(row.fusion == "learned" for row in report.shortlist) >= 12


def test_held_out_truth_changes_no_choice(world, fitted, tmp_path):
    result = fitted[0]
    held_out = set(map(int, result.details.holdout_ids))
    moved = [
        {**entry, "bbox": [entry["bbox"][1], entry["bbox"][0], 30, 30]}
        if entry["image_id"] in held_out
        else entry
        for entry in world.truth["annotations"]
    ]
    pool = cases.make_pool(tmp_path / "p", {**world.truth, "annotations": moved}, world.models, world.costs)
    after = select_team(pool, budget=50)
    assert [team._deployed.record for team in after.alternative_teams] == [
        t._deployed.record for t in result.alternative_teams
    ]
    assert after.alternatives[0].holdout_value < result.alternatives[0].holdout_value / 2


@pytest.mark.parametrize(
    "limits", [{"require": "d"}, {"require": ["a", "f"]}, {"max_cost": 70}, {"min_size": 3}, {"max_cost": 5}]
)
def test_the_choices_obey_the_constraints(world, limits):
    result = select_team(world.pool, budget=30, tune=False, **limits)
    assert bool(result.alternatives) == (limits != {"max_cost": 5})
    for row in result.alternatives:
        assert set(row.members) >= set(limits.get("require", ())) and row.cost < result.recommended.cost
        assert len(row.members) == 1 or len(row.members) >= limits.get("min_size", 2)


def test_a_team_shows_one_gain_everywhere(fitted, tmp_path, capsys):
    result, folder = fitted
    show_selection(console(), result.details, 50, tmp_path)
    page = re.sub(
        '<details id="screening">.*?</details>', "", (folder / "report.html").read_text(), flags=re.DOTALL
    )
    views = [page, result._repr_html_(), capsys.readouterr().out]
    searched = {tuple(row.members): row for row in result.details.teams}
    changed = [
        (row, searched[tuple(row.members)])
        for row in (result.recommended, *result.alternatives[:-1])
        if row.tuned or row.fusion == "learned"
    ]
    assert changed
    for view in views:
        text = " ".join(re.sub("<[^>]*>", " ", view).split())
        for deployed, plain in changed:
            assert f"{deployed.gain:+.2f}" in text and f"{deployed.holdout_value:.2f}" in text
            assert plain.gain is None or f"{plain.holdout_value:.2f} {plain.gain:+.2f}" not in text


@pytest.mark.parametrize("length", [4, 38, 95])
def test_long_names_stay_apart_from_the_figures_at_80_columns(cli, tmp_path, monkeypatch, length):
    truth = cases.coco_truth(0, images=40)
    names = [f"{i}_faster-rcnn_x101".ljust(length, "x")[:length] for i in range(4)]
    cases.make_pool(tmp_path / "p", truth, cases.zoo(truth, names), dict.fromkeys(names, 1234))
    monkeypatch.setenv("COLUMNS", "80")
    lines = cli("--pool", "./p", "--holdout", 0.4).out.splitlines()
    assert max(map(len, lines)) <= 80
    figures = [line for line in lines if "±" in line]
    assert len(figures) >= 10
    if length == 4:
        assert all(any(name in line for name in names) for line in figures[:9])
    else:
        assert not any("rcnn" in line for line in figures)
    if length < 80:
        assert sum(line.count("_fa") for line in lines) == sum(line.count(n) for line in lines for n in names)


def test_a_cheaper_cascade_is_a_choice_with_its_own_file(cli, world, tmp_path):
    report = cli(
        "--pool", world.path, "--cascade", "--no-tune", "--budget", 10, "--out", "out", "--json"
    ).json
    cascades = [row for row in report["alternatives"] if row["stages"]]
    assert report["cascade"]["team"]["holdout_map"] in [row["holdout_map"] for row in cascades]
    for row in cascades:
        figure = official_map(cli, world, tmp_path / "out" / row["team_file"], report["holdout_ids"])
        assert row["holdout_map"] == pytest.approx(figure, abs=1e-3)
