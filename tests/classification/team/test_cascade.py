"""Cascades of classifiers."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import accuracy_score, f1_score, log_loss

from heterobust_select import InputError, Team, fuse_files, select_team
from heterobust_select.classification.team.team import ClassifierTeam
from tests.helpers.classifier_cascades import OPTIONS, OUTPUTS, given, make_pool
from tests.helpers.paths import STORED
from tests.helpers.zoo import IDS, NAMES, TRUE


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    return make_pool(tmp_path_factory.mktemp("cascade") / "pool")


@pytest.fixture(scope="module")
def result(pool):
    return select_team(pool, **OPTIONS)


def table(name, rows, with_ids=True):
    frame = pd.DataFrame(OUTPUTS[name], columns=NAMES)
    (frame.assign(image_id=IDS) if with_ids else frame).iloc[rows].to_csv(f"{name}.csv", index=False)
    return f"{name}.csv"


def test_the_least_confident_images_go_on(result):
    team, held_out = result.team, np.isin(IDS, result.details.holdout_ids)
    ((first,), second), cut = team.stages, team._deployed.record.cascade.cut
    (slope,) = [member.calibration.slope for member in team._deployed.record.members if member.name == first]
    calibrated = softmax(slope * np.log(OUTPUTS[first]), axis=1)
    going_on = team.goes_on(given([first]))
    assert going_on.tolist() == (1 - calibrated.max(axis=1) > cut).tolist()
    assert result.recommended.cost == pytest.approx(1 + len(second) * going_on[~held_out].mean())
    assert result.recommended.holdout_cost == pytest.approx(1 + len(second) * going_on[held_out].mean())
    assert 1.55 < result.recommended.cost <= 1.6

    easy = given([first], ~going_on)
    assert (team.needs({}), team.needs(given([first])), team.needs(easy)) == ([first], second, [])
    np.testing.assert_allclose(team.fuse(easy).probabilities, calibrated[~going_on], atol=1e-6)


@pytest.mark.parametrize("rows", [slice(0, 1), slice(None)], ids=["one", "batch"])
def test_the_needs_loop_fuses_the_first_stage_once_and_never_gives_a_stale_answer(result, monkeypatch, rows):
    team, fusions, fuse = pickle.loads(pickle.dumps(result.team)), [], ClassifierTeam._fuse
    expected = result.team.fuse(given(team.members, rows)).probabilities
    monkeypatch.setattr(
        ClassifierTeam, "_fuse", lambda own, read: fusions.append(list(read)) or fuse(own, read)
    )
    outputs = {}
    while names := team.needs(outputs):
        outputs |= {name: values.copy() for name, values in given(names, rows).items()}
    team.fuse(outputs).probabilities[:] = 0
    np.testing.assert_array_equal(team.fuse(outputs).probabilities, expected)
    assert fusions.count(team.stages[0]) == 1
    for values in outputs.values():
        values[:] = np.roll(values, 1, axis=1)
    np.testing.assert_allclose(team.fuse(outputs).probabilities, np.roll(expected, 1, axis=1), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "independent"),
    [
        ({}, lambda true, fused: 100 * accuracy_score(true, fused.argmax(axis=1))),
        ({"metric": "log-loss"}, lambda true, fused: log_loss(true, fused / fused.sum(axis=1)[:, None])),
        ({"metric": "log-loss", "max_cost": 2.7, "fusion": "learned"}, log_loss),
        ({"metric": "log-loss", "tune": False, "calibrate": False}, log_loss),
        (
            {"metric": "macro-f1", "max_cost": 2.7, "fusion": "vote"},
            lambda true, fused: 100 * f1_score(true, fused.argmax(axis=1), average="macro"),
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:The y_p")
def test_the_deployed_cascade_gives_the_held_out_figure(pool, tmp_path, options, independent):
    result = select_team(pool, **OPTIONS | options)
    result.team.save(tmp_path / "team.json")
    team, held_out = Team.load(tmp_path / "team.json"), np.isin(IDS, result.details.holdout_ids)
    first, second = team.stages
    whole = team.fuse(given(team.members)).probabilities
    partial = team.fuse(given(first) | given(second, team.goes_on(given(first)))).probabilities
    np.testing.assert_array_equal(whole, partial)
    figure = independent(TRUE[held_out], whole[held_out].astype(float))
    assert figure == pytest.approx(result.recommended.holdout_value, abs=1e-5)


@pytest.mark.parametrize("with_ids", [True, False])
@pytest.mark.parametrize("partial", [True, False])
def test_fuse_takes_second_stage_files_of_all_images_or_of_those_that_go_on(cli, result, with_ids, partial):
    team = result.team
    first = {name: table(name, slice(None)) for name in team.stages[0]}
    assert fuse_files(team, first, "ids.txt", needs=True).images == len(IDS)
    rows = [IDS.index(image) for image in Path("ids.txt").read_text().split()]
    assert rows == np.flatnonzero(team.goes_on(given(team.stages[0]))).tolist()

    order = (rows if partial else list(range(len(IDS))))[:: -1 if with_ids else 1]
    done = fuse_files(
        team, first | {name: table(name, order, with_ids) for name in team.stages[1]}, "out.csv"
    )
    written = pd.read_csv("out.csv")
    assert done.going_on == len(rows) and written["image_id"].tolist() == IDS
    np.testing.assert_allclose(written["confidence"], team.fuse(given(team.members)).confidence, atol=1e-5)


def test_second_stage_ids_are_never_taken_for_the_first_stages_row_numbers(cli, result):
    team, (first, second) = result.team, result.team.stages
    expected, rows = team.fuse(given(team.members)), np.flatnonzero(team.goes_on(given(first)))
    files = {name: table(name, slice(None), with_ids=False) for name in first}

    def fuse_numbered(ids, rows):
        for name in second:
            pd.DataFrame(OUTPUTS[name][rows], columns=NAMES).assign(image_id=ids).to_csv(
                f"{name}.csv", index=False
            )
        fuse_files(team, files | {name: f"{name}.csv" for name in second}, "out.csv")
        np.testing.assert_allclose(pd.read_csv("out.csv")["confidence"], expected.confidence, atol=1e-5)

    fuse_numbered(np.arange(len(IDS)) + 1, slice(None))
    fuse_numbered(IDS, slice(None))
    fuse_numbered(rows[::-1], rows[::-1])
    with pytest.raises(InputError, match="on other images"):
        fuse_numbered(np.arange(len(IDS) - 1) + 1, slice(-1))


def test_where_no_image_goes_on_the_second_stages_file_may_be_empty(cli, result):
    team, (first, second) = result.team, result.team.stages
    easy = np.flatnonzero(~team.goes_on(given(first)))
    files = {name: table(name, easy) for name in first} | {name: table(name, []) for name in second}
    assert fuse_files(team, files, "out.csv").going_on == 0
    with pytest.raises(InputError, match=f"given for {first[0]}, of the first stage"):
        fuse_files(team, {name: files[name] for name in second}, "ids.txt", needs=True)


def test_a_pair_without_costs_has_a_cascade_though_half_its_cost_buys_one_model(pool):
    assert 1.45 < select_team(pool, cascade=True, max_size=2).details.cascade.team.cost <= 1.5


def test_a_second_stage_that_is_missing_or_on_other_images_is_refused(cli, result):
    team, (first, second) = result.team, result.team.stages
    rows = np.flatnonzero(team.goes_on(given(first)))
    with pytest.raises(InputError, match=f"in doubt about {len(rows)} of 300 images"):
        team.fuse(given(first))
    with pytest.warns(UserWarning, match="the first stage answers"):
        labels = team.fuse(given(first), allow_missing=True).labels
    assert labels.tolist() == OUTPUTS[first[0]].argmax(axis=1).tolist()
    with pytest.raises(InputError, match=f"or for each of the {len(rows)} that go on"):
        team.fuse(given(first) | given(second, rows[1:]))

    files = {name: table(name, slice(None)) for name in first}
    with pytest.raises(InputError, match="in doubt about"):
        fuse_files(team, files, "out.csv")
    with pytest.raises(InputError, match=f"it lacks {IDS[rows[0]]}"):
        fuse_files(team, files | {name: table(name, rows[1:]) for name in second}, "out.csv")
    assert not Path("out.csv").exists()


def test_with_some_classes_the_cost_is_that_of_their_images(pool):
    result = select_team(pool, **OPTIONS, classes=NAMES[:3])
    chosen_on, (first, second) = ~np.isin(IDS, result.details.holdout_ids) & (TRUE < 3), result.team.stages
    share = result.team.goes_on(given(first, chosen_on)).mean()
    assert result.recommended.cost == pytest.approx(1 + len(second) * share)
    again = select_team(pool, **OPTIONS, classes=NAMES[:3], against=result)
    assert again.against.cost == pytest.approx(result.recommended.cost)


def test_scrambled_held_out_truth_changes_nothing_that_is_chosen(result, tmp_path):
    scrambled = np.where(np.isin(IDS, result.details.holdout_ids), (TRUE + 1) % len(NAMES), TRUE)
    after = select_team(make_pool(tmp_path / "pool", scrambled), **OPTIONS)
    assert (
        after.team._deployed.record == result.team._deployed.record and after.recommended.holdout_value < 20
    )


def test_with_labels_alone_the_first_stage_needs_two_members_to_be_in_doubt(tmp_path):
    labels = {name: np.array(NAMES)[values.argmax(axis=1)] for name, values in OUTPUTS.items()}
    pool = make_pool(tmp_path / "pool", outputs=labels)
    assert select_team(pool, **OPTIONS).details.cascade is None
    summary = select_team(pool, cascade=True, max_cost=2.8).details.cascade
    assert len(summary.team.stages[0]) == 2 and summary.share > 0


def test_the_stored_cascade_gives_what_it_gave():
    team = Team.load(STORED / "version-3/classifier-cascade-team.json")
    expected = json.loads((STORED / "version-3/expected.json").read_text())["classification"]
    outputs = {name: np.array(values) for name, values in expected["outputs"].items()}
    assert team.goes_on(outputs).tolist() == expected["goes_on"] and len(set(expected["goes_on"])) == 2
    np.testing.assert_allclose(team.fuse(outputs).probabilities, expected["probabilities"], atol=1e-6)


@pytest.mark.parametrize(("more", "cause"), [({}, "are for boxes"), ({"cascade": True}, "has no cascades")])
def test_the_papers_protocol_is_refused(pool, more, cause):
    with pytest.raises(InputError, match=cause):
        select_team(pool, paper=True, **more)


def test_a_second_stage_that_is_not_needed_is_still_checked(result):
    team = result.team
    first, second = team.stages
    easy = ~team.goes_on(given(first))
    assert team.fuse(given([*first, *second], easy)).names == team.fuse(given(first, easy)).names
    with pytest.raises(InputError, match="Give one for each of the first stage's"):
        team.fuse(given(first, easy) | given(second))


def test_a_cascade_with_a_fixed_rule_warns_of_a_missing_first_stage(pool):
    team = select_team(pool, **OPTIONS | {"fusion": "average"}).team
    first, second = team.stages
    with pytest.warns(UserWarning, match=f"Fusing without {first[0]}"):
        team.fuse(given(second), allow_missing=True)
