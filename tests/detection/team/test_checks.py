"""What a deployed team makes of input that is not what it was chosen with. Truth is never at hand."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest

from heterobust_select import InputError, Team
from heterobust_select.detection.team.teamfile import DetectorRecord, DetectorTeamRecord
from heterobust_select.teams.teamfile import ClassRecord
from tests.detection.team.mistakes import MISTAKES, READING, make_team, output


def warnings_of(team, change=None, member="a", images=range(40)):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for image in images:
            outputs = {name: output(name, image) for name in team.members}
            team.fuse(outputs | {member: change(*outputs[member])} if change else outputs)
    assert all(warning.filename == __file__ for warning in caught)
    return {str(warning.message) for warning in caught}


@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.parametrize("member", "ac")
def test_a_mistake_is_put_down_to_its_member_and_cause(mistake, member):
    change, cause = MISTAKES[mistake]
    (message,) = warnings_of(make_team(), change, member)
    assert message.startswith(f"Member '{member}'") and cause in message


@pytest.mark.parametrize("mistake", ["0-1", "percent", "logits"])
def test_some_mistakes_are_noticed_on_any_one_image(mistake):
    team = make_team("ab")
    assert warnings_of(team) == set()
    change, cause = MISTAKES[mistake]
    (message,) = warnings_of(team, change, images=[99])
    assert message.startswith("Member 'a'") and cause in message


def test_probabilities_from_a_member_that_gave_percentages():
    (message,) = warnings_of(make_team(score_scale=100.0), images=[0])
    assert "Member 'a'" in message and "0-100" in message
    assert warnings_of(make_team(score_scale=100.0), MISTAKES["percent"][0]) == set()


def test_no_alarm_for_what_is_sound():
    team, one_class = make_team("ab"), lambda b, s, c: (b[c == 1], s[c == 1], c[c == 1])
    assert warnings_of(team, one_class, images=range(150)) == set()
    # A video of one object, on whose class the members differ.
    frame = {"a": ([[9, 9, 90, 90]], [0.9], [1]), "b": ([[9, 9, 90, 90]], [0.9], [2])}
    in_units = {name: MISTAKES["0-1"][0](*output(name, 0)) for name in "ab"}
    with warnings.catch_warnings(action="error"):
        for team, outputs in ((make_team("ab"), frame), (make_team("ab"), in_units)):
            assert all(len(team.fuse(outputs)[1]) for _ in range(40))


@pytest.mark.real_data
@pytest.mark.parametrize("zoo", ["real_coco", "real_voc"])
def test_no_alarm_on_a_real_zoo(zoo, request):
    pool = request.getfixturevalue(zoo)
    truth, members, images = pool.truth, [], [{} for _ in range(120)]
    for name in pool.models:
        members.append(DetectorRecord(name=name, reading=pool.predictions_record(name).reading))
        found = pool.detections(name)
        image, label = truth.locate(found)
        for i, outputs in enumerate(images):
            names = [truth.class_names[position] for position in label[image == i]]
            outputs[name] = found.boxes[image == i], found.scores[image == i], names
    classes = list(map(ClassRecord, truth.class_ids.tolist(), truth.class_names))
    team = Team(DetectorTeamRecord(fusion="consensus", members=members, classes=classes))
    with warnings.catch_warnings(action="error"):
        assert all(len(team.fuse(outputs)[1]) for outputs in images)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ([0, 1], "from 1 to 3: 1 for cone, 2 for drum"),
        ([1.5, 1], "cannot have the label 1.5"),
        (["cones", "drum"], "Did you mean 'cone'.*class names: cone, drum, sign"),
        ([None, 1], "cannot have the label None"),
        ([{}, 1], "cannot have the label {}"),
        ([[1], [1, 2]], "one number or class name per box"),
        (np.array([[1], [1, 2]], object), r"cannot have the label \[1\]"),
    ],
)
def test_a_label_that_is_refused_comes_with_those_that_are_taken(labels, cause):
    with pytest.raises(InputError, match=f"Member 'a'.*{cause}"):
        make_team("a").fuse({"a": ([[0, 0, 9, 9]] * 2, [0.5, 0.5], labels)})


def test_a_member_without_label_numbers_asks_for_names():
    with pytest.raises(InputError, match="without label numbers, so give class names: cone, drum, sign"):
        make_team("a", labels={}).fuse({"a": output("a", 0)})


@pytest.mark.parametrize("threshold", [[0.5], np.array([0.2, 0.5]), {"cone": 0.5}, "0.5", True, np.nan, 1j])
def test_a_threshold_is_one_number(threshold):
    with pytest.raises(InputError, match="one number, 'auto' or None"):
        make_team("a").fuse({"a": output("a", 0)}, threshold=threshold)
    assert len(make_team("a").fuse({"a": output("a", 0)}, threshold=np.float32(0.5))[1]) == 3


@pytest.mark.parametrize("boxes", [[[0, 0, 9, 9], [0, 0]], [[0, 0, 9, 1e300]] * 2, [[0, 0, 9, 10**400]] * 2])
def test_boxes_that_are_no_coordinates(boxes):
    with pytest.raises(InputError, match=r"Member 'a'.*box"):
        make_team("a").fuse({"a": (boxes, [0.5, 0.5], [1, 1])})


def test_a_model_outside_the_team_is_not_taken_for_a_misspelt_member():
    with pytest.raises(InputError, match=r"not a member of this team. The members are: detr, yolov8n.$"):
        make_team(["yolov8n", "detr"]).fuse({"yolo11n": None, "detr": None})


def edited(tmp_path, place, value, team=None):
    document = inner = json.loads((team or make_team())._deployed.record.encode())
    for key in place[:-1]:
        inner = inner[key]
    inner[place[-1]] = value
    Path(tmp_path, "team.json").write_text(json.dumps(document))
    return tmp_path / "team.json"


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (("classes", 0, "name"), "pylon", "name 'cone', but 'classes' has 'pylon'"),
        (("members", 1, "reading", "labels", "2"), "drun", "'b' name 'drun', but 'classes' has 'drum'"),
        (("only",), ["C0"], "'only'.*'C0'.*cone, drum, sign"),
        (("only",), [], "lists no class"),
        (("members", 0, "weigth"), 2, "weigth"),
        (("treshold",), 0.5, "treshold"),
        (("members", 0, "reading", "scorescale"), 100, "scorescale"),
        (("classes", 0, "id"), 2, "same id"),
        (("quorum",), 10**30, "quorum"),
        (("format_version",), 0, "format_version"),
    ],
)
def test_a_team_file_that_contradicts_itself_is_refused(tmp_path, place, value, cause):
    with pytest.raises(InputError, match=f"team.json.*{cause}"):
        Team.load(edited(tmp_path, place, value))


def test_a_quorum_above_the_size_asks_for_all_members(tmp_path):
    outputs = {name: output(name, 0) for name in "abc"}
    results = [Team.load(edited(tmp_path, ("quorum",), n)).fuse(outputs)[1] for n in (1, 3, 2**63)]
    assert len(results[0]) > len(results[1]) and results[1].tolist() == results[2].tolist()


def test_a_doubtful_class_name_draws_a_warning(tmp_path):
    wider = make_team("a", labels=READING.labels | {"4": "barrel"})
    with warnings.catch_warnings(action="error"):
        Team.load(edited(tmp_path, ("threshold",), 0.5, wider))
    with pytest.warns(UserWarning, match="no member has a label for 'pylon'"):
        Team.load(edited(tmp_path, ("classes", 0, "name"), "pylon", wider))
    with pytest.warns(UserWarning, match="'classes' of 'a' name 'drun'"):
        Team.load(edited(tmp_path, ("members", 0, "classes"), ["cone", "drun"]))


def test_a_team_that_was_chosen_after_its_truth_renamed_a_class_loads(tmp_path):
    team = make_team("ab", labels=READING.labels | {"1": "pylon"})
    team.save(tmp_path / "team.json")
    outputs = {name: output(name, 0) for name in "ab"}
    for saved, own in zip(Team.load(tmp_path / "team.json").fuse(outputs), team.fuse(outputs), strict=True):
        np.testing.assert_array_equal(saved, own)
