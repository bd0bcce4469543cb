"""Fusing one image's masks or rotated boxes, from each library's results."""

import pickle

import numpy as np
import pytest

from heterobust_select import InputError, fuse_boxes
from tests.helpers.shapes import HEIGHT, WIDTH, bitmap_of, corners_of

SHAPES = ["masks", "rotated"]
FUSIONS = ["consensus", "strongest", "wbf", "nms"]
CORNERS = np.array([corners_of(50, 50, 40, 20, 30), corners_of(120, 90, 30, 10, -70)])
BITMAPS = np.array(list(map(bitmap_of, CORNERS)))
SCORES, LABELS = np.array([0.9, 0.6]), np.array([0, 1])


def as_shape(boxes, shape):
    """Upright boxes of whole pixels."""
    corners = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
    return np.array(list(map(bitmap_of, corners))) if shape == "masks" else corners


def upright_outputs():
    random = np.random.default_rng(0)
    objects = np.tile(random.integers(5, 70, (12, 2)), 2) + np.array([0, 0, 30, 30])
    labels = random.integers(0, 2, 12)
    return [(objects + random.integers(-4, 5, (12, 4)), random.random(12), labels) for _ in range(3)]


@pytest.mark.parametrize("shape", SHAPES)
def test_nms_of_upright_outlines_is_that_of_their_boxes(shape):
    outputs = upright_outputs()
    expected = fuse_boxes(outputs, fusion="nms", iou=0.41)
    fused = fuse_boxes(
        [(as_shape(o[0], shape), *o[1:]) for o in outputs], fusion="nms", iou=0.41, shape=shape
    )
    assert all(map(np.array_equal, (*fused, fused.sources), (*expected, expected.sources)))


@pytest.mark.parametrize("quorum", [1, 3])
def test_consensus_of_upright_rotated_boxes_is_that_of_their_boxes(quorum):
    outputs = upright_outputs()
    expected = fuse_boxes(outputs, quorum=quorum)
    fused = fuse_boxes([(as_shape(o[0], "rotated"), *o[1:]) for o in outputs], quorum=quorum, shape="rotated")
    assert fused.boxes == pytest.approx(expected.boxes) and fused.scores == pytest.approx(expected.scores)
    assert np.array_equal(fused.sources, expected.sources)


@pytest.mark.parametrize(
    ("fusion", "left", "scores"),
    [
        ("consensus", 12, [0.6, 0.5 / 3 * 4 / 22, 0]),
        ("strongest", 10, [0.6, 0.5 / 3 * 8 / 24, 0.6 / 3 * 4 / 22]),
        ("wbf", 12, [0.6]),
        ("nms", 10, [0.7]),
    ],
)
def test_three_masks_become_their_vote_or_the_strongest(fusion, left, scores):
    masks = as_shape(np.array([[x, 0, x + 20, 10] for x in (10, 12, 14)]), "masks")
    outputs = [([mask], [score], [0]) for mask, score in zip(masks, (0.7, 0.6, 0.5), strict=True)]
    fused = fuse_boxes(outputs, fusion=fusion, shape="masks")
    assert np.array_equal(fused.masks[0], as_shape(np.array([[left, 0, left + 20, 10]]), "masks")[0])
    assert fused.boxes[0].tolist() == [left, 0, left + 20, 10] and fused.corners is None
    assert fused.scores == pytest.approx(scores)


def test_boxes_that_cross_at_a_right_angle_stay_apart():
    outputs = [([corners_of(50, 50, 60, 10, angle)], [0.8], [0]) for angle in (45, -45)]
    assert fuse_boxes(outputs, shape="rotated").scores.tolist() == [0.4, 0.4]


def _gives_them_back(output, shape):
    fused = pickle.loads(pickle.dumps(fuse_boxes([output, ([], [], [])], shape=shape)))
    return np.array_equal(fused.masks, BITMAPS) if shape == "masks" else np.allclose(fused.corners, CORNERS)


@pytest.mark.parametrize("shape", SHAPES)
def test_dicts_supervision_and_a_fused_result_are_taken(shape):
    supervision = pytest.importorskip("supervision")
    given = {"masks": 0.8 * BITMAPS[:, None]} if shape == "masks" else {"corners": CORNERS}
    output = given | {"scores": SCORES, "labels": LABELS}
    fused = fuse_boxes([output], shape=shape)
    assert isinstance(fused.to_supervision(), supervision.Detections)
    assert all(_gives_them_back(one, shape) for one in (output, fused, fused.to_supervision()))


@pytest.mark.torch
def test_ultralytics_results_are_taken_at_the_size_of_their_image(ultralytics):
    import torch

    def results(**given):
        return ultralytics.engine.results.Results(np.zeros((HEIGHT, WIDTH, 3)), "", {0: "a", 1: "b"}, **given)

    boxes = torch.tensor([[0, 0, 9, 9, 0.9, 0], [0, 0, 9, 9, 0.6, 1]])
    letterboxed = np.pad(BITMAPS.repeat(2, 1).repeat(2, 2), ((0, 0), (8, 8), (0, 0)))
    for masks in (BITMAPS, letterboxed):
        assert _gives_them_back(results(boxes=boxes, masks=torch.tensor(masks, dtype=torch.uint8)), "masks")
    obb = torch.tensor([[50, 50, 40, 20, np.radians(30), 0.9, 0]])
    (corners,) = fuse_boxes([results(obb=obb)], shape="rotated").corners
    assert np.sort(corners, axis=0) == pytest.approx(np.sort(CORNERS[0], axis=0), abs=1e-4)
    assert len(fuse_boxes([results(boxes=boxes[:0])], shape="masks").masks) == 0
    with pytest.raises(InputError, match="has not one for each detection"):
        fuse_boxes([results(boxes=boxes)], shape="masks")


@pytest.mark.parametrize("fusion", FUSIONS)
@pytest.mark.parametrize("shape", SHAPES)
def test_nothing_fuses_to_nothing(shape, fusion):
    fused = fuse_boxes([([], [], [])] * 2, fusion=fusion, shape=shape)
    assert len(fused.masks if shape == "masks" else fused.corners) == len(fused.sources) == 0


@pytest.mark.parametrize(
    ("outlines", "options", "message"),
    [
        (BITMAPS[:, :50], {"shape": "masks"}, "masks of 160 x 120 and of 160 x 50"),
        (BITMAPS[:1], {"shape": "masks"}, "shapes"),
        (8.0 * BITMAPS - 4, {"shape": "masks"}, "not logits"),
        (CORNERS, {"shape": "masks"}, "not logits or coordinates"),
        (np.ones((2, 4)), {"shape": "masks"}, r"must be \(N, height, width\)"),
        (np.ones((2, 4)), {"shape": "rotated"}, r"must be \(N, 4, 2\)"),
        (CORNERS[:, [0, 2, 1, 3]], {"shape": "rotated"}, "cross"),
        (CORNERS * np.nan, {"shape": "rotated"}, "NaN"),
        (CORNERS, {"shape": "rotated", "fusion": "soft-nms"}, "does not apply to rotated boxes"),
        (np.ones((2, 4)), {"fusion": "strongest"}, "does not apply to upright boxes"),
    ],
)
def test_what_does_not_fit_is_refused(outlines, options, message):
    first = BITMAPS if options.get("shape") == "masks" else CORNERS
    with pytest.raises(InputError, match=message):
        fuse_boxes([(first, SCORES, LABELS), (outlines, SCORES, LABELS)], **options)
