import json
import os
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from msgspec.structs import replace

from heterobust_select import InputError, Team, select_team
from heterobust_select.api.importing import import_files
from tests.helpers import cases
from tests.helpers.detector_teams import assert_same, on_image


@pytest.fixture(scope="module")
def team(world):
    return select_team(world.pool, require=["a", "b", "c"], max_size=3, calibrate=True, tune=False).team


@pytest.fixture(scope="module")
def images(world):
    return [{name: on_image(world.models[name], i["id"]) for name in "abc"} for i in world.truth["images"]]


def test_one_image_at_a_time_equals_all_at_once(world, team, images):
    whole = team._deployed.combine({name: world.pool.detections(name) for name in team.members})
    for image, outputs in zip(world.truth["images"][:30], images, strict=False):
        rows = whole.image == whole.image_ids.index(str(image["id"]))
        labels = np.array(list(cases.CLASSES))[whole.label[rows]]
        assert_same(team.fuse(outputs), (whole.boxes[rows], whole.scores[rows], labels))


def test_saving_pickling_and_threads_change_nothing(team, images, tmp_path):
    team.save(tmp_path / "team.json")
    expected = [team.fuse(outputs) for outputs in images]
    for copy in (Team.load(tmp_path / "team.json"), pickle.loads(pickle.dumps(team))):
        with ThreadPoolExecutor(8) as threads:
            for result, wanted in zip(threads.map(copy.fuse, images * 2), expected * 2, strict=True):
                assert_same(result, wanted)


@pytest.mark.torch
def test_names_lists_and_tensors_are_taken(team, images):
    outputs = images[0]
    named = {
        m: (b.tolist(), s.tolist(), [cases.CLASSES[i].upper() for i in c]) for m, (b, s, c) in outputs.items()
    }
    assert_same(team.fuse(named), team.fuse(outputs))
    torch = pytest.importorskip("torch")
    tensors = {
        m: (torch.tensor(b, requires_grad=True), torch.tensor(s), torch.tensor(c))
        for m, (b, s, c) in outputs.items()
    }
    assert_same(team.fuse(tensors), team.fuse(outputs))


def test_a_member_with_its_own_numbering_fuses_the_same(world, team, images, tmp_path):
    position = {label: i for i, label in enumerate(cases.CLASSES)}
    models = {
        **world.models,
        "b": [{**row, "category_id": position[row["category_id"]]} for row in world.models["b"]],
    }
    files = [cases.write_json(tmp_path / f"{name}.json", models[name]) for name in "abc"]
    import_files(tmp_path / "p", cases.write_json(tmp_path / "truth.json", world.truth), files)
    other = select_team(tmp_path / "p", min_size=3, calibrate=True, tune=False).team
    for outputs in images[:20]:
        boxes, scores, labels = outputs["b"]
        assert_same(
            other.fuse({**outputs, "b": (boxes, scores, [position[c] for c in labels])}), team.fuse(outputs)
        )
    with pytest.raises(InputError, match="'b' cannot have the label 7"):
        other.fuse({**images[0], "b": ([[0, 0, 5, 5]], [0.5], [7])})


def test_empty_and_missing_members(team, images):
    nothing = (np.empty((0, 4)), np.empty(0), np.empty(0))
    assert [part.shape for part in team.fuse(dict.fromkeys("abc", nothing))] == [(0, 4), (0,), (0,)]
    two = {name: images[0][name] for name in "ab"}
    with pytest.raises(InputError, match="No output was given for c"):
        team.fuse(two)
    # A silent member votes against every box; a missing one has no vote.
    assert team.fuse({**two, "c": ([], [], [])})[1] == pytest.approx(
        team.fuse(two, allow_missing=True)[1] * 2 / 3
    )


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (([[0, 0, 1, np.nan]], [0.5], [1]), "NaN"),
        (([[0, 0, 1]], [0.5], [1]), "shapes"),
        (([[0, 0, 1, 1]], [0.5, 0.2], [1]), "shapes"),
        (([[0, 0, 1, 1]], [0.5], [2]), "cannot have the label 2"),
        (([[0, 0, 1, 1]], [0.5], ["cow"]), "cannot have the label 'cow'"),
        (([[0, 0, 1, 1]], [0.5]), "expected"),
    ],
)
def test_bad_output_names_the_member(team, images, output, cause):
    with pytest.raises(InputError, match=f"'c'.*{cause}"):
        team.fuse({**images[0], "c": output})


def test_the_operating_threshold_leaves_about_one_box_per_object(world, team, images):
    objects = len(world.truth["annotations"])
    assert sum(len(team.fuse(outputs, threshold="auto")[1]) for outputs in images) == pytest.approx(
        objects, rel=0.15
    )
    assert sum(len(team.fuse(outputs)[1]) for outputs in images) > 3 * objects


def test_inputs_cut_too_high_draw_one_warning(team, images):
    def warned(cut):
        fresh = Team(team._deployed.record)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for outputs in images:
                fresh.fuse({**outputs, "a": [column[outputs["a"][1] >= cut] for column in outputs["a"]]})
        return [str(warning.message) for warning in caught]

    assert warned(0) == []
    (message,) = warned(0.25)
    assert "'a': its scores seem to be cut at 0.25" in message


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 99}, "Upgrade"),
        ({"fusion": "magic"}, "Unknown fusion"),
        ({"members": []}, "members"),
    ],
)
def test_a_bad_team_file_is_refused(team, tmp_path, change, cause):
    path = cases.write_json(tmp_path / "team.json", json.loads(team._deployed.record.encode()) | change)
    with pytest.raises(InputError, match=cause):
        Team.load(path)


@pytest.mark.slow
def test_deploying_is_light_and_needs_no_writable_folder(team, tmp_path):
    team.save(tmp_path / "team.json")
    script = f"""
import sys
from heterobust_select import Team
team = Team.load({str(tmp_path / "team.json")!r})
print(len(team.fuse(dict.fromkeys("abc", ([[0, 0, 9, 9]], [0.9], [1])))[1]))
print([name for name in ("optuna", "pandas", "torch", "pyarrow", "matplotlib") if name in sys.modules])
"""
    unwritable = str(tmp_path / "team.json" / "cache")  # not even root can make a folder inside a file
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"NUMBA_CACHE_DIR": unwritable},
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == ["3", "[]"], done.stderr


def test_a_team_displays_its_members_as_text(team):
    members = [
        replace(team._deployed.record.members[0], name="<b>", weight=0.25),
        *team._deployed.record.members[1:],
    ]
    page = Team(replace(team._deployed.record, members=members))._repr_html_()
    assert "<td>&lt;b&gt;</td><td>0.25</td>" in page and "consensus" in page
