"""Every form of the same masks or rotated boxes gives the same mAP, and what is wrong is said."""

import json

import numpy as np
import pandas as pd
import pytest

from heterobust_select import InputError, Pool, import_files, score_team
from tests.helpers.shapes import CLASSES, HEIGHT, WIDTH, as_rle, outside_map, rle_of, write_json, zoo

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TRUTH, RESULTS = zoo()
ROWS, OBJECTS = RESULTS["a"], TRUTH["annotations"]
SIZES = pd.DataFrame(TRUTH["images"]).rename(columns={"id": "image_id"})
CORNER_NAMES = ["x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"]
FACTORS = {
    "degrees-clockwise": 1,
    "degrees-counterclockwise": -1,
    "radians-clockwise": np.pi / 180,
    "radians-counterclockwise": -np.pi / 180,
}


@pytest.fixture
def read(tmp_path):
    def run(model, shape, truth=TRUTH, **options):
        truth = write_json(tmp_path / "truth.json", truth) if isinstance(truth, dict) else truth
        model = write_json(tmp_path / "a.json", model) if isinstance(model, list) else model
        return import_files(tmp_path / "pool", truth, {"a": model}, shape=shape, **options)

    return run


def is_right(imported, shape):
    expected = outside_map(TRUTH, as_rle(ROWS) if shape == "masks" else ROWS, shape)
    return 20 < expected < 90 and imported.models[0].map == pytest.approx(expected, abs=1e-6)


def text_files(folder, rows, name, line, header=""):
    folder.mkdir()
    for key in set(map(name, rows)):
        lines = (" ".join(map(str, line(row))) + "\n" for row in rows if name(row) == key)
        (folder / f"{key}.txt").write_text(header + "".join(lines))
    return folder


def yolo_files(folder, rows):
    def line(row):
        shares = np.reshape(row["segmentation"], (-1, 2)) / [WIDTH, HEIGHT]
        return [row["category_id"] - 1, *shares.ravel(), *([row["score"]] if "score" in row else [])]

    return text_files(folder, rows, lambda row: row["image_id"], line)


def task1_files(folder):
    return text_files(
        folder,
        ROWS,
        lambda row: f"Task1_{CLASSES[row['category_id']]}",
        lambda row: [row["image_id"], row["score"], *row["segmentation"][0]],
    )


def dota_labels(folder, difficult=()):
    return text_files(
        folder,
        OBJECTS,
        lambda row: row["image_id"],
        lambda row: [*row["segmentation"][0], CLASSES[row["category_id"]], int(row["id"] in difficult)],
        "imagesource:GoogleEarth\ngsd:0.146\n",
    )


def table(rows, names, numbers):
    frame = pd.DataFrame(list(map(numbers, rows)), columns=names)
    given = pd.DataFrame(rows).filter(["image_id", "score"])
    return frame.assign(**given, label=[CLASSES[row["category_id"]] for row in rows])


def angle_table(rows, factor, names=("cx", "cy", "w", "h", "angle")):
    return table(rows, names, lambda row: [*row["xywha"][:4], factor * row["xywha"][4]])


def without(rows, *keys):
    return [{key: value for key, value in row.items() if key not in keys} for row in rows]


@pytest.mark.parametrize(
    ("shape", "make"),
    [
        ("masks", lambda _: as_rle(ROWS)),
        ("masks", lambda _: without(as_rle(ROWS), "bbox")),
        ("masks", lambda _: ROWS),
        ("masks", lambda folder: yolo_files(folder, ROWS)),
        ("rotated", lambda _: ROWS),
        (
            "rotated",
            lambda _: without([r | {"poly": r["segmentation"][0]} for r in ROWS], "bbox", "segmentation"),
        ),
        ("rotated", lambda _: without([r | {"bbox": r["xywha"]} for r in ROWS], "segmentation")),
        ("rotated", lambda folder: yolo_files(folder, ROWS)),
        ("rotated", task1_files),
        ("rotated", lambda _: table(ROWS, CORNER_NAMES, lambda row: row["segmentation"][0])),
        ("rotated", lambda _: table(ROWS, ["rbox"], lambda row: [row["xywha"]])),
    ],
)
def test_every_form_of_a_model_scores_alike(read, tmp_path, shape, make):
    assert is_right(read(make(tmp_path / "model"), shape), shape)


@pytest.mark.parametrize("shape", ["masks", "rotated"])
@pytest.mark.parametrize("form", ["yolo", "dota", "table"])
def test_every_form_of_the_truth_scores_alike(read, tmp_path, shape, form):
    truth = {
        "yolo": lambda: yolo_files(tmp_path / "labels", OBJECTS),
        "dota": lambda: dota_labels(tmp_path / "labelTxt"),
        "table": lambda: table(OBJECTS, CORNER_NAMES, lambda row: row["segmentation"][0]),
    }[form]()
    assert is_right(read(yolo_files(tmp_path / "model", ROWS), shape, truth, sizes=SIZES), shape)


def test_rotated_boxes_in_shares_need_no_sizes_but_masks_do(read, tmp_path):
    truth, model = yolo_files(tmp_path / "labels", OBJECTS), yolo_files(tmp_path / "model", ROWS)
    with pytest.raises(InputError, match="sizes"):
        read(model, "masks", truth)
    assert is_right(read(model, "rotated", truth), "rotated")


def test_crowds_in_uncompressed_rle_count_as_in_pycocotools(read, tmp_path):
    half = {"size": [HEIGHT, WIDTH], "counts": [0, HEIGHT * WIDTH // 2, HEIGHT * WIDTH // 2]}
    crowds = [row | {"id": 1000 + row["id"], "iscrowd": 1, "segmentation": half} for row in OBJECTS[::2]]
    truth = TRUTH | {"annotations": OBJECTS + crowds}
    expected = outside_map(truth, as_rle(ROWS), "masks")
    assert expected != outside_map(TRUTH, as_rle(ROWS), "masks")
    assert read(ROWS, "masks", truth).models[0].map == pytest.approx(expected, abs=1e-9)
    assert score_team(tmp_path / "pool", ["a"], official=True).official["AP"] == pytest.approx(expected)


def test_dotas_difficult_objects_count_neither_way(read, tmp_path):
    read(task1_files(tmp_path / "model"), "rotated", dota_labels(tmp_path / "labelTxt", difficult=(1, 2)))
    assert Pool.open(tmp_path / "pool").correctness()["ignored"].sum() == 2
    with pytest.raises(InputError, match="does not score rotated boxes"):
        score_team(tmp_path / "pool", ["a"], official=True)


@pytest.mark.parametrize("angle", FACTORS)
@pytest.mark.parametrize("names", [("cx", "cy", "w", "h", "angle"), ("x", "y", "w", "h", "theta")])
def test_the_truth_shows_how_an_angle_is_meant(read, angle, names):
    imported = read(angle_table(ROWS, FACTORS[angle], names), "rotated")
    assert is_right(imported, "rotated")
    assert f"angles are {angle}" in imported.models[0].read_as


def test_an_angle_that_the_truth_cannot_settle_is_asked_for(read):
    with pytest.raises(InputError, match=r"does not show how its angles are meant.*angle"):
        read(angle_table(ROWS[:1], 1), "rotated")
    assert read(angle_table(ROWS[:1], 1), "rotated", angle="degrees-clockwise").models[0].map > 0


def test_a_named_angle_that_fits_worse_gets_a_notice(read):
    imported = read(angle_table(ROWS, 1), "rotated", angle="degrees-counterclockwise")
    assert any("better with --angle degrees-clockwise" in text for text in imported.notices)


def test_the_truths_own_angle_is_asked_for(read):
    truth, model = angle_table(OBJECTS, -1), table(ROWS, CORNER_NAMES, lambda row: row["segmentation"][0])
    with pytest.raises(InputError, match="angle"):
        read(model, "rotated", truth)
    assert is_right(read(model, "rotated", truth, angle="degrees-counterclockwise"), "rotated")


def test_a_model_that_is_a_quarter_turn_wrong_scores_nothing(read):
    turned = [row | {"xywha": [*row["xywha"][:4], row["xywha"][4] + 90]} for row in OBJECTS]
    model = angle_table(turned, 1).assign(score=0.9)
    assert read(model, "rotated", angle="degrees-clockwise").models[0].map < 1


def with_first(segmentation):
    return [ROWS[0] | {"segmentation": segmentation}, *ROWS[1:]]


GOOD = rle_of(ROWS[0]["segmentation"])


@pytest.mark.parametrize(
    ("shape", "model", "message"),
    [
        ("masks", with_first(rle_of([0, 0, 9, 0, 9, 9], (64, 64))), "row 1.*64 x 64 pixels.*has 160 x 120"),
        (
            "masks",
            with_first(GOOD | {"size": [WIDTH, HEIGHT]}),
            "120 x 160 pixels.*height and then the width",
        ),
        ("masks", with_first(GOOD | {"counts": GOOD["counts"][:-4]}), "row 1.*RLE is broken"),
        ("masks", with_first(GOOD | {"counts": GOOD["counts"] + "99"}), "RLE is broken"),
        ("masks", with_first(GOOD | {"counts": "ü ~"}), "RLE is broken"),
        ("masks", with_first(GOOD | {"counts": "o" * 50}), "RLE is broken"),
        ("masks", with_first(GOOD | {"counts": [5, -1, 7]}), "RLE is broken"),
        ("masks", with_first(GOOD | {"counts": [5, 7]}), "RLE is broken"),
        ("masks", with_first({"counts": "0"}), "has the size None"),
        ("masks", with_first([[0, 0, 9, 0, 9]]), "odd number"),
        ("masks", with_first([[0, 0, 1e9, 0, 9, 9]]), "far outside"),
        ("masks", with_first([]), "row 1.*has no masks"),
        ("masks", without(ROWS, "segmentation"), "has no masks"),
        ("masks", angle_table(ROWS, 1), "has rotated boxes, and no masks"),
        ("rotated", as_rle(ROWS), "is a mask or a polygon"),
        ("rotated", with_first([[0, 0, 9, 0, 9, 9]]), "is a mask or a polygon"),
        ("rotated", table(ROWS, list("xywh"), lambda row: row["bbox"]), "has no rotated boxes"),
        ("rotated", angle_table(ROWS, 1, ("cx", "cy", "w", "h", "yaw")), "columns angle=NAME"),
        ("boxes", angle_table(ROWS, 1), "shape rotated"),
        ("mask", ROWS, "masks"),
    ],
)
def test_what_is_wrong_is_refused(read, shape, model, message):
    with pytest.raises(InputError, match=message):
        read(model, shape)


def test_a_column_can_be_named_as_the_angle(read):
    model = angle_table(ROWS, 1, ("cx", "cy", "w", "h", "yaw"))
    assert is_right(read(model, "rotated", columns="angle=yaw"), "rotated")


@pytest.mark.parametrize("shape", ["masks", "rotated"])
def test_sides_that_cross_get_a_notice(read, shape):
    crossed = np.reshape(ROWS[0]["segmentation"], (4, 2))[[0, 2, 1, 3]].reshape(1, 8).tolist()
    imported = read(with_first(crossed), shape)
    assert any("cross" in text and "row 1" in text for text in imported.notices)
    assert shape == "masks" or is_right(imported, shape)


def test_without_the_flag_boxes_are_upright_and_the_flag_is_named(read, tmp_path):
    for model, truth in (
        (task1_files(tmp_path / "model"), TRUTH),
        (ROWS, dota_labels(tmp_path / "labelTxt")),
    ):
        with pytest.raises(InputError, match="shape rotated"):
            read(model, None, truth)
    assert any("shape masks" in text for text in read(as_rle(ROWS), None).notices)
    assert Pool.open(tmp_path / "pool").shape == "boxes"
    assert json.loads((tmp_path / "pool/manifest.json").read_text())["format_version"] == 1


def test_a_pool_keeps_its_shape(read, tmp_path):
    read(ROWS, "masks")
    assert is_right(read(ROWS, None, replace=True), "masks")
    assert json.loads((tmp_path / "pool/manifest.json").read_text())["format_version"] == 3
    with pytest.raises(InputError, match="has shape masks, and a pool has one shape"):
        read(ROWS, "rotated", replace=True)
    larger = TRUTH | {"images": [image | {"width": 200} for image in TRUTH["images"]]}
    with pytest.raises(InputError, match="'a', image 1: its mask has 160 x 120 pixels"):
        import_files(tmp_path / "pool", write_json(tmp_path / "larger.json", larger))


@pytest.mark.parametrize("shape", ["masks", "rotated"])
def test_a_model_without_detections_can_join_a_team(read, tmp_path, shape):
    alone = read(ROWS, shape).models[0].map
    Pool.open(tmp_path / "pool").add("nothing", write_json(tmp_path / "nothing.json", []))
    assert score_team(tmp_path / "pool", ["a", "nothing"]).map == pytest.approx(alone)
