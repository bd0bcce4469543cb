"""A cascade keeps its first stage's answer from ``needs`` for ``fuse``, and never gives a stale one."""

import numpy as np
import pytest

from heterobust_select import Team, select_team
from heterobust_select.detection.team.team import DetectorTeam
from tests.helpers import cases
from tests.helpers.detector_cascades import COSTS, OPTIONS, zoo_of
from tests.helpers.detector_teams import assert_same, outputs_on

TRUTH = cases.coco_truth(3, images=240, objects=2.5)
MODELS = zoo_of(TRUTH)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def team_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("needs")
    team = select_team(cases.make_pool(folder / "p", TRUTH, MODELS, COSTS), **OPTIONS, tune=False).team
    assert len(team.stages[0]) == 2
    team.save(folder / "team.json")
    return folder / "team.json"


@pytest.fixture
def team(team_file):
    """One that has seen no image."""
    return Team.load(team_file)


@pytest.fixture(scope="module")
def images(team_file):
    """The easy and the hard ones among those on which each member of the first stage finds something."""
    team, found = Team.load(team_file), {"easy": [], "hard": []}
    for image in (entry["id"] for entry in TRUTH["images"]):
        outputs = arrays(team.stages[0], image)
        if all(len(scores) for _, scores, _ in outputs.values()):
            found["hard" if team.needs(outputs) else "easy"].append(image)
    return found


@pytest.fixture
def fusions(monkeypatch):
    """The members of each fusion that is carried out."""
    calls, fuse = [], DetectorTeam._fuse

    def noting(team, *arguments):
        calls.append(list(team.members))
        return fuse(team, *arguments)

    monkeypatch.setattr(DetectorTeam, "_fuse", noting)
    return calls


def arrays(names, image):
    return {name: tuple(map(np.array, own)) for name, own in outputs_on(MODELS, names, image).items()}


def needs_loop(team, image):
    outputs = {}
    while names := team.needs(outputs):
        outputs |= arrays(names, image)
    return outputs


@pytest.mark.parametrize("kind", ["easy", "hard"])
def test_each_stage_that_runs_is_fused_once(team, images, fusions, kind):
    for image in images[kind][:5]:
        fusions.clear()
        team.fuse(needs_loop(team, image))
        assert fusions == ([team.stages[0]] if kind == "easy" else [team.stages[0], team.members])


@pytest.mark.parametrize("column", ["boxes", "scores", "labels"])
def test_arrays_that_are_filled_again_after_needs_count_as_they_are_now(team, team_file, images, column):
    image = images["easy"][0]
    outputs = needs_loop(team, image)
    stale = Team.load(team_file).fuse(outputs)
    for boxes, scores, labels in outputs.values():
        if column == "boxes":
            boxes += 7
        elif column == "scores":
            scores *= 0.9
        else:
            labels[:] = np.where(labels == 1, 3, 1)
    outputs |= arrays(team.stages[1], image)  # The change may send the image on.
    fused = team.fuse(outputs)
    assert_same(fused, Team.load(team_file).fuse(outputs))
    assert not np.array_equal(getattr(fused, column), getattr(stale, column))


def test_arrays_that_are_filled_again_do_not_change_what_was_kept(team, team_file, images):
    image = images["easy"][0]
    expected = Team.load(team_file).fuse(arrays(team.stages[0], image))
    for output in needs_loop(team, image).values():
        for column in output:
            column[:] = 1
    fused = team.fuse(arrays(team.stages[0], image))
    assert_same((*fused, fused.sources), (*expected, expected.sources))


def test_changing_a_result_does_not_change_the_next(team, team_file, images):
    outputs = needs_loop(team, images["easy"][0])
    expected, changed = Team.load(team_file).fuse(outputs), team.fuse(outputs)
    assert len(changed.scores)
    for column in (*changed, changed.sources):
        column[:] = 0
    fused = team.fuse(outputs)
    assert_same((*fused, fused.sources), (*expected, expected.sources))


def test_many_images_may_lie_between_needs_and_fuse(team, team_file, images):
    """More than the team keeps."""
    first = arrays(team.stages[0], images["easy"][0])
    moved = [{name: (b + shift, s, c) for name, (b, s, c) in first.items()} for shift in range(300)]
    assert not any(map(team.needs, moved))
    fresh = Team.load(team_file)
    for outputs in moved[::23]:
        assert_same(team.fuse(outputs), fresh.fuse(outputs))
