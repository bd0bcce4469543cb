"""Learned fusion in the search, in the team file and in deployment."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

from heterobust_select import InputError, Team, score_team, select_team
from heterobust_select.data.options import SplitOptions
from heterobust_select.detection.scoring import learned, task
from heterobust_select.pool.writing import changing
from heterobust_select.scoring.split import deal_folds, split_images
from heterobust_select.search.shortlist import varied
from tests.helpers import cases, naive
from tests.helpers.backends import Scripted, report_through
from tests.helpers.detector_teams import outputs_on, shifted
from tests.helpers.paths import STORED

OPTIONS = {"budget": 4, "max_size": 3}


@pytest.fixture(scope="module")
def biased(tmp_path_factory):
    truth = cases.coco_truth(5, images=240)
    models = {name: shifted(rows, 0.07) for name, rows in cases.zoo(truth, "abcd").items()}
    return truth, models, cases.make_pool(tmp_path_factory.mktemp("biased") / "p", truth, models)


@pytest.fixture(scope="module")
def result(biased):
    return select_team(biased[2], **OPTIONS)


def test_it_is_kept_where_it_wins_and_wins_on_held_out_images_too(biased, result):
    fixed = select_team(biased[2], fusion="consensus", **OPTIONS)
    assert (result.recommended.fusion, fixed.recommended.fusion) == ("learned", "consensus")
    assert result.recommended.holdout_map > fixed.recommended.holdout_map + 2
    assert result.details.finalists[0] == result.recommended
    assert {row.fusion for row in result.details.teams} == {"consensus"}


@pytest.mark.slow
def test_it_is_dropped_where_the_fixed_rule_wins_unless_the_user_insists(biased):
    def recommended(**options):
        return report_through(Scripted(lambda *_: 99.0), biased[2], **OPTIONS, **options).recommended.fusion

    assert (recommended(), recommended(fusion="learned", tune=False)) == ("consensus", "learned")


@pytest.mark.slow
@pytest.mark.parametrize(
    "option", [{"tune": False}, {"fusion": "wbf"}, {"iou": 0.6}, {"quorum": 2}, {"calibrate": False}]
)
def test_asking_for_a_fixed_rule_turns_it_off(biased, option):
    report = select_team(biased[2], budget=1, max_size=2, **option).details
    assert "learned" not in {row.fusion for row in report.finalists}


def test_fuse_and_pycocotools_give_the_held_out_figure_and_the_selection_figure_is_out_of_fold(
    cli, biased, result, tmp_path
):
    truth, models, _ = biased
    result.team.save(tmp_path / "team.json")
    files = [
        f"{name}={cases.write_json(tmp_path / f'{name}.json', models[name])}" for name in result.team.members
    ]
    assert cli("fuse", "--team", "team.json", *files, "--out", "fused.json").code == 0
    fused, held_out = (
        json.loads((tmp_path / "fused.json").read_text()),
        set(map(int, result.details.holdout_ids)),
    )
    selection = {image["id"] for image in truth["images"]} - held_out
    assert naive.coco_map(naive.pycocotools(truth, fused, held_out)) == pytest.approx(
        result.recommended.holdout_map, abs=1e-9
    )
    assert naive.coco_map(naive.pycocotools(truth, fused, selection)) > result.recommended.map

    image, team = min(held_out), pickle.loads(pickle.dumps(Team.load(tmp_path / "team.json")))
    scores = team.fuse(outputs_on(models, team.members, image))[1]
    assert scores.tolist() == [row["score"] for row in fused if row["image_id"] == image]


@pytest.mark.slow
def test_a_large_pools_way_of_saving_memory_changes_nothing(biased, result, monkeypatch):
    monkeypatch.setattr(learned, "_BOXES_AT_ONCE", 500)
    monkeypatch.setattr(learned, "_BOXES_KEPT", 0)
    monkeypatch.setattr(task, "_BOXES_OF_A_LARGE_TEAM", 0)
    monkeypatch.setattr(task, "_MOST_BOXES_AT_ONCE", 0)
    assert select_team(biased[2], jobs=4, **OPTIONS).report == result.report


@pytest.mark.slow
def test_neither_held_out_truth_nor_threads_change_the_team_file(biased, result, tmp_path):
    truth, models, _ = biased
    held_out, random = list(map(int, result.details.holdout_ids)), np.random.default_rng(0)
    objects = [
        {**row, "image_id": int(random.choice(held_out)), "category_id": 1}
        if row["image_id"] in held_out
        else row
        for row in truth["annotations"]
    ]
    after = select_team(
        cases.make_pool(tmp_path / "p", {**truth, "annotations": objects}, models), jobs=5, **OPTIONS
    )
    assert after.team._deployed.record.encode() == result.team._deployed.record.encode()
    assert [row.map for row in after.details.finalists] == [row.map for row in result.details.finalists]
    assert after.recommended.holdout_map < 5


def test_folds_keep_groups_whole_and_leave_held_out_images_out(world):
    truth = world.pool.truth
    groups = {image: str(int(i**0.5)) for i, image in enumerate(truth.image_ids)}
    split = split_images(truth, np.ones(240, bool), SplitOptions(groups=groups), 0)
    folds = deal_folds(split, 4)
    assert (folds[split.holdout] == -1).all()
    assert all(len(set(folds[split.groups == group])) == 1 for group in set(split.groups))
    assert np.ptp(np.bincount(folds[split.selection])) < 15


@pytest.mark.slow
@pytest.mark.parametrize("ranked", [{"condition": "mirror"}, {"robust": "worst"}, {"robust": "mean"}])
def test_it_is_learned_and_judged_under_the_conditions_that_are_ranked(biased, tmp_path, ranked):
    """Under the condition boxes lie too far left, so what clean images teach would do harm."""
    truth, models, _ = biased
    pool = cases.make_pool(tmp_path / "p", truth, {name: models[name] for name in "ab"})
    with changing(pool.path) as change:
        for name in "ab":
            change.add(cases.new_predictions(name, shifted(models[name], -0.14), truth, condition="mirror"))
    chosen, fixed = (select_team(pool.path, fusion=fusion, **ranked) for fusion in (None, "consensus"))
    assert chosen.recommended.map >= fixed.recommended.map
    assert chosen.recommended.holdout_map > fixed.recommended.holdout_map - (1 if "robust" in ranked else -2)


def test_each_members_loss_is_that_of_the_team_file_without_it_and_of_the_shortlist(biased, result):
    truth, models, _ = biased
    held_out, rows = set(map(int, result.details.holdout_ids)), result.details.shortlist
    assert len(result.details.leave_one_out) == 3
    for loss in result.details.leave_one_out:
        others = [name for name in result.team.members if name != loss.name]
        assert [row.holdout_map for row in rows if row.members == others] == [loss.map]
        fused = []
        for image in held_out:
            with pytest.warns(UserWarning, match=r"Fusing without \w\. The team's reported"):
                boxes, scores, labels = result.team.fuse(
                    outputs_on(models, others, image), allow_missing=True
                )
            xywh = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
            fused += [
                {"image_id": image, "category_id": label, "bbox": box, "score": score}
                for box, score, label in zip(xywh.tolist(), scores.tolist(), labels.tolist(), strict=True)
            ]
        assert naive.coco_map(naive.pycocotools(truth, fused, held_out)) == pytest.approx(loss.map, abs=0.01)


def test_too_few_objects_leave_the_rule_that_learning_starts_from(biased):
    ids = [image["id"] for image in biased[0]["images"]]
    team = select_team(biased[2], fusion="learned", holdout_ids=ids[4:], **OPTIONS).team._deployed.record
    assert not (team.learned.fit.refinement or team.learned.fit.rescoring)


@pytest.mark.slow
def test_refit_learns_again_on_all_images(biased):
    options = {"fusion": "learned", "tune": False, "require": ["a", "b"], "max_size": 2}
    refit, on_all = (
        select_team(biased[2], refit=True, **options),
        select_team(biased[2], holdout=0, **options),
    )
    assert (
        refit.team._deployed.record
        == on_all.team._deployed.record
        != select_team(biased[2], **options).team._deployed.record
    )


@pytest.mark.slow
def test_under_an_f_score_the_out_of_fold_cut_is_deployed(biased):
    chosen = select_team(biased[2], metric="f2@0.5:0.9:0.1", **OPTIONS)
    held_out = score_team(biased[2], chosen.team, metric="f2@0.5:0.9:0.1", only=chosen.details.holdout_ids)
    assert (held_out.fusion, held_out.threshold) == ("learned", chosen.operating_point.threshold)
    assert held_out.value == pytest.approx(chosen.recommended.holdout_value)


def test_with_one_member_left_it_falls_back_to_consensus_and_says_so(cli, biased, result, tmp_path):
    _, models, pool = biased
    team, names = result.team, result.team.members
    fixed = select_team(
        pool, fusion="consensus", calibrate=True, tune=False, require=names, max_size=len(names)
    ).team
    outputs = outputs_on(models, names[2:], int(result.details.holdout_ids[0]))
    with pytest.warns(UserWarning, match="consensus takes its place"):
        fused = team.fuse(outputs, allow_missing=True, threshold="auto")
    expected = fixed.fuse(outputs, allow_missing=True, threshold="auto")
    assert len(fused[0]) and all(map(np.array_equal, fused, expected))

    team.save(tmp_path / "team.json")
    files = [f"{name}={cases.write_json(tmp_path / f'{name}.json', models[name])}" for name in names[2:]]
    done = cli(
        "fuse",
        "--team",
        "team.json",
        *files,
        "--out",
        "f.json",
        "--allow-missing",
        "--threshold",
        "auto",
        "--json",
    )
    assert "consensus takes its place" in done.err and done.json["threshold"] == fixed.threshold


def test_score_learns_on_request_and_falls_back_when_the_team_is_changed(biased, result):
    pool, names = biased[2], result.team.members
    searched = select_team(pool, fusion="learned", tune=False, holdout=0, require=["a", "b"], max_size=2)
    assert score_team(pool, ["b", "a"], fusion="learned").map == searched.recommended.map
    reweighted = score_team(pool, result.team, weights=[1] * len(names))
    assert reweighted.fusion == "consensus" and "holds only for the team as it was" in reweighted.warnings[0]


def networks(content):
    return [
        content["learned"]["fit"][step]
        for step in ("refinement", "rescoring")
        if content["learned"]["fit"][step]
    ]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content.pop("learned"),
        lambda content: content.update(fusion="wbf"),
        lambda content: content.update(format_version=2),
        lambda content: networks(content)[0]["absent"].pop(),
        lambda content: networks(content)[0]["absent"][0].pop(),
        lambda content: content["members"].pop(),
        lambda content: content["members"][0].update(name="zebra"),
        lambda content: content["members"][0].update(weight=0),
        lambda content: content["learned"]["fit"].update(members=10**9),
        lambda content: content["learned"]["fit"].update(slope=-1),
        lambda content: content["learned"]["fit"].update(slop=1),
        lambda content: networks(content)[0]["units"][0].pop(),
        lambda content: networks(content)[0]["centre"].append(0),
        lambda content: networks(content)[0].update(units=[]),
        lambda content: networks(content)[0]["units"][0].__setitem__(0, 1e300),
        lambda content: networks(content)[0]["scale"].__setitem__(0, None),
    ],
)
def test_a_damaged_fit_is_refused_on_load(result, tmp_path, damage):
    content = json.loads(result.team._deployed.record.encode())
    assert content["format_version"] == 4
    damage(content)
    with pytest.raises(InputError, match=r"team\.json"):
        Team.load(cases.write_json(tmp_path / "team.json", content))


def test_deploying_a_learned_team_imports_no_training_library(result, tmp_path):
    result.team.save(tmp_path / "team.json")
    program = (
        "import sys; from heterobust_select import Team; team = Team.load(sys.argv[1]); "
        "assert len(team.fuse(dict.fromkeys(team.members, ([[0, 0, 50, 50]], [0.9], ['cat'])))[0]); "
        "print(sorted({'optuna', 'pandas', 'torch', 'sklearn', 'scipy.optimize'} & set(sys.modules)))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program, tmp_path / "team.json"], text=True) == "[]\n"
    )


def test_the_stored_version_2_team_fuses_as_when_it_was_written():
    """The file stands for those on users' disks. Never regenerate it."""
    stored = STORED / "version-2"
    expected = json.loads((stored / "learned-expected.json").read_text())
    team = Team.load(stored / "learned-team.json")
    assert team._deployed.record.learned.fit.refinement and team._deployed.record.learned.fit.rescoring
    for column, wanted in zip(team.fuse(expected["inputs"]), expected["fused"], strict=True):
        np.testing.assert_allclose(column, wanted, rtol=1e-4, atol=1e-5)


def test_after_the_leaders_each_team_brings_a_new_model():
    ranking = [(0, 1, 2), (0, 1), (0, 2), (1, 2), (0, 1, 3), (1, 2, 3), (0, 4), (0, 5)]
    assert varied(ranking) == [*ranking[:5], (0, 4)]
