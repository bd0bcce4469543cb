"""Applying a learned fusion, and refusing a damaged one."""

from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest

from heterobust_select.detection.data import is_solid
from heterobust_select.detection.fusion.learned import apply as candidates
from heterobust_select.detection.fusion.learned import apply as learned
from heterobust_select.detection.fusion.learned.apply import LearnedFusion
from heterobust_select.detection.fusion.learned.record import LARGEST_WEIGHT, LearnedRecord, NetworkRecord
from heterobust_select.detection.fusion.methods import CellBoxes
from tests.detection.fusion import naive_learned

CLASSES = 3


def random_network(random, features, size):
    scale = np.ones(features)
    scale[28:30] = 0.01  # where the re-scoring has pixels
    return NetworkRecord(
        centre=tuple(random.normal(0, 0.3, features).tolist()),
        scale=tuple(scale.tolist()),
        units=tuple(map(tuple, random.uniform(-size, size, (6, features + 2)).tolist())),
    )


def random_record(seed, members, size=0.4):
    random = np.random.default_rng(seed)
    return LearnedRecord(
        members=members,
        refinement=random_network(random, 10 + 3 * members, size),
        rescoring=random_network(random, 30 + 6 * members, size),
        slope=0.9,
        bias=0.2,
    )


def random_team(seed, members, images=4, boxes=25, places=6, span=200):
    """Columns, weights and floors. Boxes crowd around a few places, and some members abstain."""
    random, team = np.random.default_rng(seed), []
    corners = random.uniform(0, span, (images, places, 2))
    centres = np.concatenate([corners, corners + random.uniform(20, 90, corners.shape)], axis=2)
    for _ in range(members):
        image, place = random.integers(0, (images, places), (images * boxes, 2)).T
        label = np.where(random.random(len(image)) < 0.7, place, place + 1) % CLASSES
        scores = random.uniform(0.05, 0.99, len(image)) ** 3
        found = centres[image, place] + random.normal(0, 5, (len(image), 4))
        team.append(CellBoxes(image * CLASSES + label, found, 4 * scores - 1, scores))
    weights = random.uniform(0.2, 1, (CLASSES, members))
    weights[0, 1::2] = 0
    floors = np.where(np.arange(members) == 2, -0.5, -np.inf)
    return team, weights / weights.sum(axis=1, keepdims=True), floors


def on_image(team, image):
    """As a deployed team sees it: the cell is the class."""
    parts = [own.take(np.flatnonzero(own.cell // CLASSES == image)) for own in team]
    return [part._replace(cell=part.cell % CLASSES) for part in parts]


def twin_inputs(team, weights, floors):
    return [
        naive_learned.Input(member, label, tuple(box), raw, score, weights[label, member])
        for member, columns in enumerate(team)
        for label, box, raw, score in zip(*columns[:4], strict=True)
        if weights[label, member] > 0 and raw >= floors[member] and box[2] > box[0] and box[3] > box[1]
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("members", "options"),
    [
        (1, {}),
        (2, {}),
        (4, {}),
        (64, {"boxes": 2}),
        (3, {"images": 1, "boxes": 190, "places": 60, "span": 900}),
    ],
)
@pytest.mark.parametrize("fitted", [True, False])
def test_it_equals_the_slow_twin(members, options, fitted):
    record = random_record(members, members) if fitted else LearnedRecord(members=members)
    team, weights, floors = random_team(members, members, **options)
    cell, boxes, _, scores, _ = LearnedFusion(record).fuse(team, weights, floors)
    for image in range(options.get("images", 4)):
        inputs = twin_inputs(on_image(team, image), weights, floors)
        expected, here = naive_learned.fuse(msgspec.to_builtins(record), inputs), cell // CLASSES == image
        assert (cell[here] % CLASSES).tolist() == [each.label for each in expected] != []
        np.testing.assert_allclose(boxes[here], [each.box for each in expected], atol=1e-3)
        np.testing.assert_allclose(scores[here], [each.score for each in expected], rtol=1e-3)


def test_an_image_gives_the_same_numbers_alone_in_blocks_and_on_threads(monkeypatch):
    team, weights, floors = random_team(0, 4, images=30)
    fusion = LearnedFusion(random_record(0, 4))
    whole = fusion.fuse(team, weights, floors)
    with ThreadPoolExecutor(4) as executor:
        alone = list(executor.map(lambda i: fusion.fuse(on_image(team, i), weights, floors), range(30)))
    alone = [(cell + image * CLASSES, *rest) for image, (cell, *rest) in enumerate(alone)]
    monkeypatch.setattr(candidates, "BLOCK_BOXES", 250)
    monkeypatch.setattr(learned, "BLOCK_BOXES", 250)
    monkeypatch.setattr(candidates, "FEATURES_AT_ONCE", 3000)
    for other in (CellBoxes.join(alone), fusion.fuse(team, weights, floors)):
        for ours, theirs in zip(whole[:4], other[:4], strict=True):
            np.testing.assert_array_equal(ours, theirs)


def test_sources_name_the_rows_behind_each_box(monkeypatch):
    monkeypatch.setattr(candidates, "BLOCK_BOXES", 50)
    team, weights, floors = random_team(1, 3, images=3)
    record = random_record(1, 3)
    inputs = [twin_inputs(on_image(team, image), weights, floors) for image in range(3)]
    expected = [box for own in inputs for box in naive_learned.fuse(msgspec.to_builtins(record), own)]
    for rows, candidate in zip(LearnedFusion(record).sources(team, weights, floors), expected, strict=True):
        behind = [(member, tuple(team[member].boxes[row])) for member, row in enumerate(rows) if row >= 0]
        entries = [candidate.own] if candidate.own else candidate.group
        assert behind == [(entry.member, entry.box) for entry in entries]


@pytest.mark.parametrize("size", [0.4, LARGEST_WEIGHT])
@pytest.mark.parametrize(("factor", "shift"), [(1, 0), (1e-170, 0), (1e300, 0), (0.01, 9e14), (1, -500)])
def test_output_is_sound_for_extreme_weights_boxes_and_scores(size, factor, shift):
    team, weights, floors = random_team(2, 3)
    team = [own._replace(boxes=own.boxes * factor + shift, raw=own.raw * 1e300) for own in team]
    team[0].boxes[:5] = 0, 0, 10, 10
    team[1] = team[1]._replace(scores=team[1].scores.round())
    _, boxes, _, scores, _ = LearnedFusion(random_record(2, 3, size)).fuse(team, weights, floors)
    assert len(scores) and np.isfinite(boxes).all() and is_solid(boxes).all()
    assert scores.min() >= 0 and scores.max() <= 1


def test_no_boxes_give_no_boxes():
    team, weights, floors = random_team(0, 2, boxes=0)
    fusion = LearnedFusion(random_record(0, 2))
    assert [values.shape for values in fusion.fuse(team, weights, floors)[:4]] == [(0,), (0, 4), (0,), (0,)]
    assert fusion.sources(team, weights, floors).shape == (0, 2)


def test_a_record_survives_json():
    record = random_record(0, 2)
    assert msgspec.json.decode(msgspec.json.encode(record), type=LearnedRecord) == record


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["members"], 3, "a team of 3"),
        (["members"], 0, "must have members"),
        (["members"], 10**9, "where a team of"),
        (["slope"], 0.0, "not positive"),
        (["slope"], float("inf"), "not a number"),
        (["bias"], float("nan"), "not a number"),
        (["rescoring", "units"], [], "1 to 256"),
        (["rescoring", "units"], [[0.0] * 44] * 257, "1 to 256"),
        (["rescoring", "units", 2], [1.0], "length"),
        (["rescoring", "scale"], [1.0], "length"),
        (["refinement", "centre"], [], "length"),
        (["refinement", "units", 1, 3], 1e30, "a weight"),
        (["refinement", "units", 1, 3], float("nan"), "a weight"),
        (["refinement", "scale", 0], -1e300, "a centre or scale"),
    ],
)
def test_a_damaged_record_is_refused(path, value, message):
    document = inner = msgspec.json.decode(msgspec.json.encode(random_record(0, 2)))
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value
    with pytest.raises(msgspec.ValidationError, match=message):
        msgspec.convert(document, LearnedRecord)


def test_a_team_of_another_size_is_refused():
    with pytest.raises(ValueError, match="team of 2, not of 3"):
        LearnedFusion(random_record(0, 2)).fuse(*random_team(0, 3))
