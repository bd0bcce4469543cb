"""What ``Team.fuse`` and ``fuse_boxes`` take and give: other libraries' types, folds, names and sources."""

import copy
import pickle
import warnings

import numpy as np
import pytest
from ensemble_boxes import weighted_boxes_fusion

from heterobust_select import InputError, fuse_boxes, select_team
from heterobust_select.detection.data import Detections, Reading
from heterobust_select.detection.fusion.methods import METHODS
from heterobust_select.detection.team.members import fuse_folds
from tests.helpers import naive
from tests.helpers.detector_teams import NAMES, assert_same, in_order, on_image, outputs_of, team_of, twin

#: The models number their classes otherwise than the team, and know one more.
NOTHING = [], [], []
OWN = ["cow", "Dog", "cat"]
BOX, FAR = [10, 10, 50, 50], [100, 100, 150, 150]


def by_member(outputs):
    return {f"m{i:02d}": output for i, output in enumerate(outputs)}


def triples(n, seed=0, members=2):
    """``n`` boxes each, in float32 as the libraries hold them, with the team's label numbers."""
    outputs = outputs_of(np.random.default_rng(seed), members, 101)
    return [(b[:n].astype("f4"), s[:n].astype("f4"), (c[:n] == "dog").astype(int)) for b, s, c in outputs]


def numbered_team(fusion="consensus", members=2):
    reading = Reading(labels={"0": "cat", "1": "dog", "9": None})
    return team_of(fusion, [1] * members, reading=[reading] * members)


ON_TORCH = ["ultralytics", "torchvision", "transformers"]


@pytest.fixture(params=["supervision", *(pytest.param(name, marks=pytest.mark.torch) for name in ON_TORCH)])
def native(request):
    """Turns a triple into a library's own output. Those that carry names get the model's own numbers."""
    if request.param == "supervision":
        sv = pytest.importorskip("supervision")
        return lambda b, s, c: sv.Detections(b, None, s, 2 - c, data={"class_name": np.array(OWN)[2 - c]})
    torch = pytest.importorskip("torch")
    if request.param == "ultralytics":
        results = request.getfixturevalue("ultralytics").engine.results.Results
        image, names = np.zeros((300, 300, 3), np.uint8), dict(enumerate(OWN))
        return lambda b, s, c: results(image, "", names, boxes=torch.tensor(np.column_stack([b, s, 2 - c])))
    if request.param == "torchvision":
        return lambda *triple: through_torchvision(*map(torch.tensor, triple))
    return lambda *triple: through_transformers(torch, *map(torch.tensor, triple))


def through_torchvision(boxes, scores, labels):
    transform = pytest.importorskip("torchvision.models.detection.transform")
    last_step = transform.GeneralizedRCNNTransform(9, 9, [0] * 3, [1] * 3).eval().postprocess
    return last_step([{"boxes": boxes, "labels": labels, "scores": scores}], [(9, 9)], [(9, 9)])[0]


def through_transformers(torch, boxes, scores, labels):
    detr = pytest.importorskip("transformers.models.detr")
    chances = torch.zeros(len(scores), 3, dtype=torch.float64)
    chances[torch.arange(len(scores)), labels], chances[:, 2] = scores.double(), 1 - scores.double()
    centred = torch.cat([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]], 1) / 512
    raw = detr.modeling_detr.DetrObjectDetectionOutput(logits=chances.log()[None], pred_boxes=centred[None])
    return detr.DetrImageProcessor().post_process_object_detection(raw, 0, [(512, 512)])[0]


@pytest.mark.filterwarnings("error::UserWarning:tests")
@pytest.mark.parametrize("n", [0, 1, 3, 20])
def test_each_librarys_type_gives_the_triples_result(native, n):
    outputs, team = triples(n), numbered_team()
    expected, natives = team.fuse(by_member(outputs)), [native(*output) for output in outputs]
    for fused in (team.fuse(by_member(natives)), team.fuse(by_member([own] for own in natives))):
        assert fused.names == expected.names and len(fused.names) >= n
        for ours, theirs in zip(fused, expected, strict=True):
            assert ours == pytest.approx(theirs, abs=1e-4)
    assert fuse_boxes(natives).boxes == pytest.approx(fuse_boxes(outputs).boxes, abs=1e-4)


def test_a_transformers_pipelines_rows_are_taken():
    row = {"score": 0.5, "label": "dog", "box": dict(zip(["xmin", "ymin", "xmax", "ymax"], BOX, strict=True))}
    team = numbered_team()
    assert_same(
        team.fuse(by_member([[row] * 3, []])),
        team.fuse(by_member([([BOX] * 3, [0.5] * 3, [1] * 3), NOTHING])),
    )


def test_names_that_the_team_lacks_are_passed_over_and_doubtful_ones_are_told(ultralytics):
    def results(*names):
        rows = np.array([[*BOX, 0.9, 0], [*FAR, 0.8, 1]])
        return ultralytics.engine.results.Results(np.zeros((9, 9, 3)), "", dict(enumerate(names)), boxes=rows)

    with warnings.catch_warnings(action="error"):
        assert numbered_team(members=1).fuse({"m00": results(*OWN)}).names == ["dog"]
    with pytest.warns(UserWarning, match="'m00'.*such as 'kitten'") as caught:
        assert numbered_team(members=1).fuse({"m00": results("kitten", "dog")}).sources.tolist() == [[1]]
    assert caught[0].filename == __file__
    with pytest.raises(InputError, match=r"none of its classes \(class0, class1\)"):
        numbered_team(members=1).fuse({"m00": results("class0", "class1")})


def test_the_result_is_a_tuple_that_survives_pickling_and_the_reuse_of_its_input():
    outputs = [(b.astype(float), s.astype(float), c) for b, s, c in triples(20)]
    expected, fused = (numbered_team().fuse(by_member(outputs)) for _ in range(2))
    assert expected.sources.shape == (len(expected.scores), 2)
    for output in outputs:
        for column in output:
            column[:] = 0
    for same in (fused, pickle.loads(pickle.dumps(fused)), copy.deepcopy(fused)):
        assert isinstance(same, tuple) and len(same) == 3
        assert_same((*same, same.sources), (*expected, expected.sources))
        assert same.names == [NAMES[label] for label in same[2]]


def test_to_supervision_keeps_names_and_sources_through_its_filters():
    sv = pytest.importorskip("supervision")
    fused = numbered_team().fuse(by_member(triples(20)))
    dogs, rows = fused.to_supervision()[fused.labels == 1], fused.labels == 1
    assert isinstance(dogs, sv.Detections) and set(dogs.data["class_name"]) == {"dog"}
    assert_same((dogs.xyxy, dogs.confidence, dogs.class_id), (column[rows] for column in fused))
    assert_same([dogs.data["sources"]], [fused.sources[rows]])
    assert len(fuse_boxes([NOTHING, NOTHING]).to_supervision()) == 0


@pytest.mark.slow
@pytest.mark.parametrize("fusion", METHODS)
@pytest.mark.parametrize("seed", range(4))
def test_a_box_is_the_weighted_mean_of_its_sources(fusion, seed):
    """Each member has one box per object, so that no box of a WBF cluster goes unnamed."""
    random, weights = np.random.default_rng(seed), np.array([1, 2, 0.5, 1])
    objects = np.array([[x, y, x + 60, y + 60] for x in (0, 99, 199) for y in (0, 99, 199)])
    outputs = []
    for _ in weights:
        seen = random.permutation(9)[: random.integers(3, 9)]
        boxes, labels = objects[seen] + random.uniform(-3, 3, (len(seen), 4)), seen % 2
        boxes[-1, 2], labels[1] = boxes[-1, 0], 9  # an empty box, and a label that is passed over
        outputs.append((boxes, random.uniform(0.05, 1, len(seen)), labels))
    reading = Reading(labels={"0": "cat", "1": "dog", "9": None})
    team = team_of(fusion, weights, reading=[reading] * 4, floor=[None, 0.3, None, None])
    given = by_member(outputs)
    for present, cut in ((given, None), (given, 0.2), ({k: given[k] for k in ("m01", "m03")}, None)):
        fused = team.fuse(present, threshold=cut, allow_missing=True)
        assert fused.sources.shape == (len(fused.scores), 4)
        for box, label, rows in zip(fused.boxes, fused.labels, fused.sources, strict=True):
            behind = [(m, *(column[row] for column in outputs[m])) for m, row in enumerate(rows) if row >= 0]
            member, boxes, scores, labels = map(np.array, zip(*behind, strict=True))
            assert box == pytest.approx(np.average(boxes, 0, weights[member] * scores))
            assert set(labels) == {label}
    assert (team.fuse(given).sources >= 0).sum(axis=1).max() > 1 or "nms" in fusion


def test_of_one_members_boxes_in_a_cluster_the_strongest_is_the_source():
    fused = fuse_boxes([([FAR, BOX, BOX], [0.1, 0.5, 0.9], [0] * 3), ([BOX], [0.7], [0])], fusion="wbf")
    assert fused.sources.tolist() == [[2, 0], [0, -1]]


def test_the_sources_of_a_learned_fusion_lie_under_its_boxes(world):
    team = select_team(world.pool, require=["a", "b"], max_size=2, fusion="learned", tune=False).team
    assert team._deployed.record.learned
    for image in world.truth["images"][:5]:
        outputs = [on_image(world.models[name], image["id"]) for name in "ab"]
        fused = team.fuse(dict(zip("ab", outputs, strict=True)), threshold=0.01)
        assert (fused.sources.max(axis=1) >= 0).all()
        for box, member in np.argwhere(fused.sources >= 0):
            boxes, _, labels = (column[fused.sources[box, member]] for column in outputs[member])
            assert labels == fused.labels[box] and naive.iou(boxes, fused.boxes[box]) > 0.4


@pytest.mark.parametrize("folds", [2, 3, 4])
@pytest.mark.parametrize("n", [3, 20])
def test_a_list_of_folds_is_fused_as_their_files_are(folds, n):
    (other, *parts), team = triples(n, members=folds + 1), numbered_team()
    files = [Detections(["1"], NAMES, [0] * n, c, b, b[:, 2:] - b[:, :2], s) for b, s, c in parts]
    joined = fuse_folds(files)
    fused = team.fuse({"m00": [[column.tolist() for column in part] for part in parts], "m01": other})
    expected = team.fuse({"m00": (joined.boxes, joined.scores, joined.label), "m01": other})
    assert_same(fused, expected)
    rows = fused.sources[:, 0]
    assert_same([rows >= 0], [expected.sources[:, 0] >= 0])
    assert_same([np.concatenate([c for _, _, c in parts])[rows[rows >= 0]]], [fused.labels[rows >= 0]])


def test_the_source_of_folds_is_their_strongest_row():
    folds = [([FAR, BOX], [0.9, 0.4], [9, 0]), ([], [], []), ([FAR, BOX], [0.3, 0.8], [0, 0])]
    assert numbered_team(members=1).fuse({"m00": folds}).sources.tolist() == [[3], [2]]


def test_needs_lists_the_members_still_to_run():
    team = numbered_team(members=3)
    assert (team.needs({}), team.needs({"m01": NOTHING})) == (team.members, ["m00", "m02"])
    assert team.needs(dict.fromkeys(team.members, NOTHING)) == []
    with pytest.raises(InputError, match="Unknown member 'x'"):
        team.needs({"x": None})


@pytest.mark.parametrize("seed", range(8))
def test_fuse_boxes_with_wbf_equals_ensemble_boxes(seed):
    random = np.random.default_rng(seed)
    outputs, weights = triples(40, seed, members=1 + seed % 4), random.uniform(0.5, 3, 1 + seed % 4).tolist()
    boxes, scores, labels = zip(*outputs, strict=True)
    theirs = weighted_boxes_fusion([b / 512 for b in boxes], scores, labels, weights, 0.6, 0.1)
    ours = fuse_boxes(outputs, fusion="wbf", weights=weights, iou=0.6, floors=0.1)
    assert in_order(np.column_stack([ours.labels, ours.scores, ours.boxes / 512])) == pytest.approx(
        in_order(np.column_stack(theirs[::-1])), abs=1e-5
    )


@pytest.mark.parametrize("fusion", METHODS)
def test_fuse_boxes_equals_each_fusions_twin(fusion):
    outputs, weights = outputs_of(np.random.default_rng(1), 3, 30), [2, 1, 1.5]
    boxes, scores, labels = fused = fuse_boxes(outputs, fusion=fusion, weights=weights, iou=0.5)
    assert labels.tolist() == fused.names
    rows = np.column_stack([labels == "dog", scores, boxes])
    assert in_order(rows) == pytest.approx(twin(fusion, outputs, weights, 0.5))


def test_models_with_other_classes_are_united_by_name_and_abstain(ultralytics):
    first, second = ([BOX, FAR], [0.8, 0.6], [0, 1]), ([BOX, FAR], [0.4, 0.5], [1, 0])
    classes = [["person", "car", "bus"], {0: "helmet", 1: "Person"}]
    results = [
        ultralytics.engine.results.Results(np.zeros((9, 9, 3)), "", names, boxes=np.column_stack(output))
        for output, names in zip((first, second), (dict(enumerate(classes[0])), classes[1]), strict=True)
    ]
    named = (*second[:2], ["Person", "helmet"])
    for outputs, given in (([first, second], classes), (results, None), ([first, named], classes)):
        fused = fuse_boxes(outputs, fusion="wbf", weights=[3, 1], classes=given)
        assert (fused.names, fused.labels.tolist()) == (["person", "car", "helmet"], [0, 1, 3])
        assert fused.scores == pytest.approx([0.7, 0.6, 0.5])
        assert fused.sources.tolist() == [[0, 0], [1, -1], [-1, 1]]
    with pytest.warns(UserWarning, match="Output 2 has label numbers") as caught:
        assert fuse_boxes([results[0], first], fusion="wbf").names == ["person", "car"]
    assert caught[0].filename == __file__
    with pytest.raises(InputError, match="Output 3 has label numbers"):
        fuse_boxes([*results, first])


@pytest.mark.parametrize(
    ("outputs", "keywords", "cause"),
    [
        ([], {}, "1 to 64"),
        ([([BOX], [90], [0])], {}, "Output 1 has scores from 90"),
        ([([BOX], [1], [0.5])], {}, "whole number"),
        ([([BOX], [1], [None])], {}, "neither"),
        ([NOTHING, None], {}, "Output 2: None is no output"),
        ([NOTHING, {"boxes": [BOX], "labels": [0]}], {}, "Output 2.*lacks scores"),
        ([([BOX], [1], [2])], {"classes": [["cat"]]}, "label 2 is not among"),
        ([NOTHING], {"weights": [1, 2]}, "2 numbers for 1 output"),
        ([NOTHING], {"weights": [0]}, "above 0"),
        ([NOTHING], {"fusion": "learned"}, "select_team"),
        ([NOTHING], {"threshold": np.nan}, "NaN"),
    ],
)
def test_fuse_boxes_names_what_is_wrong(outputs, keywords, cause):
    with pytest.raises(InputError, match=cause):
        fuse_boxes(outputs, **keywords)
