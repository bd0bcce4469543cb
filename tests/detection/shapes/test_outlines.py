"""What each shape supplies, against shapely, pycocotools and plain bitmaps."""

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from shapely import Polygon

from heterobust_select.detection.metrics.known import pairs_within
from heterobust_select.detection.shapes.kinds import OUTLINES
from heterobust_select.detection.shapes.masks import Masks
from heterobust_select.detection.shapes.rotated import RotatedBoxes
from heterobust_select.files.arrow import table_of
from tests.helpers.shapes import HEIGHT, WIDTH, bitmap_of, corners_of

CORNERS = [corners_of(50, 50, 40, 20, 30), corners_of(55, 50, 40, 20, 40), corners_of(120, 90, 30, 10, -70)]


@pytest.fixture(params=list(OUTLINES))
def outlines(request):
    given = np.array(list(map(bitmap_of, CORNERS)) if request.param == "masks" else CORNERS)
    return OUTLINES[request.param].from_array(given)


def test_rows_survive_taking_joining_and_storing(outlines):
    joined = outlines.join([outlines.take(np.array([2])), outlines.join([]), outlines.take(np.array([0, 1]))])
    stored = outlines.from_table(table_of(joined.columns()))
    assert np.array_equal(stored.as_array(), outlines.as_array()[[2, 0, 1]])
    assert np.array_equal(stored.boxes, outlines.boxes[[2, 0, 1]])
    assert len(outlines.from_table(table_of(outlines.join([]).columns())).areas) == 0


def test_a_group_of_one_or_without_weight_keeps_its_leader(outlines):
    merged = outlines.merged(np.array([0, 0, 1]), np.array([0.0, 0.0, 0.7]), np.array([1, 2]))
    assert np.array_equal(merged.as_array(), outlines.as_array()[1:])


def test_a_quarter_turn_moves_the_boxes_and_keeps_the_areas(outlines):
    turned = outlines.transformed(np.array([[0, -1, HEIGHT], [1, 0, 0]]), (HEIGHT, WIDTH))
    x1, y1, x2, y2 = outlines.boxes.T
    assert turned.boxes == pytest.approx(np.column_stack([HEIGHT - y2, x1, HEIGHT - y1, x2]))
    assert turned.areas == pytest.approx(outlines.areas)


def test_what_is_drawn_lies_on_the_outline(outlines):
    (points,) = outlines.polygons(0)
    drawn, true = Polygon(points), Polygon(CORNERS[0])
    assert (drawn & true).area / (drawn | true).area > 0.95


def _pair(kind, random):
    box = random.uniform([0, 0, 5, 5, -180], [4000, 4000, 200, 200, 180])
    if random.random() < 0.3:
        box = np.append(box[:4].round(), 90 * random.integers(4))
    a = corners_of(*box)
    if kind == "equal":
        b = np.roll(a, random.integers(4), axis=0)
    elif kind == "touching":
        b = a + (a[1] - a[0]) + random.choice([0, 0.5, 1]) * (a[3] - a[0])
    elif kind == "nested":
        b = a[0] + (a - a[0]) * random.uniform(0.1, 1) if random.random() < 0.5 else (a + box[:2]) / 2
    elif kind == "thin":
        a, b = (corners_of(*box[:3], 0.01, box[4] + turn) for turn in (0, random.choice([0.001, 1, 90])))
    elif kind == "concave":
        b = a + random.normal(0, 3, 2)
        a[0], b[1] = (a[2] + box[:2]) / 2, (b[3] + b.mean(axis=0)) / 2
    else:
        b = corners_of(*box + random.normal(0, [20, 20, 1, 1, 60]))
    return a, b[:: random.choice([1, -1])]


@pytest.mark.parametrize("kind", ["any", "equal", "touching", "nested", "thin", "concave"])
def test_rotated_iou_is_shapelys(kind):
    random = np.random.default_rng(0)
    a, b = np.array([_pair(kind, random) for _ in range(500)]).transpose(1, 0, 2, 3)
    shapes = [(Polygon(one), Polygon(other)) for one, other in zip(a, b, strict=True)]
    shared = np.array([(one & other).area for one, other in shapes])
    expected = shared / ([one.area + other.area for one, other in shapes] - shared)
    rows = np.arange(len(a))
    for first, second in ((a, b), (b, a)):
        assert np.abs(RotatedBoxes(first).ious(rows, RotatedBoxes(second), rows) - expected).max() < 1e-9


def test_rotated_boxes_are_averaged_across_the_turn_of_the_angle():
    same_way = [corners_of(50, 50, 40, 20, 88), corners_of(54, 50, 10, 60, 4)[::-1]]  # 88 and 94 degrees
    merged = RotatedBoxes(np.array(same_way)).merged(np.array([0, 0]), np.array([0.75, 0.25]), np.array([0]))
    assert merged.corners[0] == pytest.approx(corners_of(51, 50, 45, 17.5, 89.5))


def _bitmaps():
    random = np.random.default_rng(0)
    bitmaps = random.random((40, 9, 7)) < random.random((40, 1, 1))
    bitmaps[0], bitmaps[1] = False, True
    return bitmaps


def test_masks_are_measured_and_written_as_pycocotools_does_it():
    bitmaps = _bitmaps()
    masks, rles = (
        Masks.from_array(bitmaps),
        coco_mask.encode(np.asfortranarray(bitmaps.transpose(1, 2, 0), np.uint8)),
    )
    rows, others = np.indices((40, 40)).reshape(2, -1)
    assert np.array_equal(masks.ious(rows, masks, others), coco_mask.iou(rles, rles, [0] * 40).ravel())
    assert np.array_equal(masks.boxes[:, :2], coco_mask.toBbox(rles)[:, :2])
    assert np.array_equal(masks.boxes[:, 2:] - masks.boxes[:, :2], coco_mask.toBbox(rles)[:, 2:])
    assert [rle["counts"] for rle in masks.segmentations()] == [rle["counts"].decode() for rle in rles]
    assert np.array_equal(Masks.from_table(table_of(masks.columns())).as_array(), bitmaps)


def test_a_pixel_needs_half_of_the_weight():
    bitmaps, weights = _bitmaps(), np.random.default_rng(1).random(40)
    group = np.arange(40) % 8
    leaders = np.array([np.where(group == g, weights, 0).argmax() for g in range(8)])
    voted = Masks.from_array(bitmaps).merged(group, weights, leaders).as_array()
    for g in range(8):
        assert np.array_equal(voted[g], np.average(bitmaps[group == g], 0, weights[group == g]) >= 0.5)


def test_a_mask_with_a_hole_is_drawn_with_two_lines():
    ring = np.ones((1, 9, 9), bool)
    ring[0, 3:6, 3:6] = False
    assert sorted(Polygon(points).bounds for points in Masks.from_array(ring).polygons(0)) == [
        (0, 0, 9, 9),
        (3, 3, 6, 6),
    ]


def test_no_overlap_is_missed_in_a_crowded_cell():
    boxes = np.random.default_rng(0).uniform([0, 0, 20, 5, -90], [150, 150, 60, 30, 90], (700, 5))
    outlines = RotatedBoxes(np.array([corners_of(*box) for box in boxes]))
    later, earlier = np.tril_indices(700, -1)
    wanted = outlines.ious(later, outlines, earlier) >= 0.1
    found = pairs_within(outlines, np.zeros(700, np.int64), 0.1)
    assert np.array_equal(found[:2], [later[wanted], earlier[wanted]])
