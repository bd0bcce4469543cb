"""A notice or refusal names the real cause, once, with advice that works."""

import pytest

from heterobust_select.data.errors import InputError
from heterobust_select.files.metadata import read_groups
from tests.helpers import scene
from tests.helpers.replies import only_map, refused, right, said
from tests.helpers.samples import devkit
from tests.helpers.scene import SIZES, changed, corners, name, per_image, results, table

IMAGES = list(SIZES)


def test_silence_on_images_without_objects_is_no_fault(add, put):
    truth = scene.truth()
    truth["images"] += [{"id": i} for i in range(1000, 1100)]
    assert not add(put("m.json", results()), truth=put("t.json", truth)).json["notices"]


def test_models_with_one_cause_share_one_notice(add, cli, put):
    def weak(seed):
        rows = [row for row in results(seed) if row["score"] > 0.3 and row["image_id"] != IMAGES[seed]]
        return put(f"m{seed}.json", changed(rows, bbox=corners))

    notices = add(*map(weak, (1, 2, 3))).json["notices"]
    assert len(notices) == 3 and all(name in notice for name in ("m1", "m2", "m3") for notice in notices)
    assert "of 23 images" in notices[2] and "mentioned" not in notices[2]
    assert cli("info", "--pool", "./p", "--json").json["problems"][:3] == notices


def folds(put, model, seed):
    parts = [[row for row in results(seed) if row["image_id"] in IMAGES[k::3]] for k in range(3)]
    return [put(f"oof/fold{k}_{model}.csv", table(rows=rows)) for k, rows in enumerate(parts)]


def test_folds_imported_apart_are_named_as_parts_of_one_model(add, put):
    notices = add(*folds(put, "yolo", 1), *folds(put, "detr", 2)).json["notices"]
    assert len(notices) == 2 and "fold0_yolo, fold1_yolo, fold2_yolo look like parts" in notices[1]
    assert "'NAME=fold*_yolo.csv'" in notices[1]
    assert right(add("m=oof/fold*_yolo.csv"))


def test_class_files_of_two_models_in_one_folder(add, put):
    folder = put("results", devkit("comp4_det_test_{}.txt") | devkit("other_{}.txt"))
    files = sorted(folder.glob("comp4*"))
    refused(add(folder), "pattern in quotes")
    (notice,) = (
        notice for notice in add(*files).json["notices"] if "cut at" not in notice and "are cut" not in notice
    )
    assert "parts of one model" in notice and "comp4_det_test_*.txt" in notice
    assert right(add("m=results/comp4_det_test_*.txt"))
    assert right(add(*(f"n={file}" for file in files)))


def test_runs_on_the_same_images_are_fused_on_request(add, put):
    moved = [changed(bbox=lambda r, d=d: [r["bbox"][0] + d, *r["bbox"][1:]]) for d in (-1, 1)]
    files = [f"m={put(f'{i}.json', rows)}" for i, rows in enumerate(moved)]
    refused(add(*files), "--fuse-overlaps")
    result = add(*files, "--fuse-overlaps")
    assert result.json["models"][0]["detections"] == len(results())
    assert only_map(result) == pytest.approx(scene.expected(), abs=0.3)


KITTI = per_image(
    lambda r: [name(r).replace(" ", ""), 0, 0, -1.5, *corners(r), 1.5, 1.6, 3.9, 1, 1.7, 20, -1.5]
)
VISDRONE = {
    k: v.replace(" ", ",") for k, v in per_image(lambda r: [*map(int, r["bbox"]), 1, 4, 0, 0]).items()
}
MOT = "".join(f"{r['image_id']},1,{','.join(map(str, r['bbox']))},1,1,1\n" for r in results())
UNKNOWN = {
    "kitti": KITTI,
    "visdrone": VISDRONE,
    "mot": {"gt.txt": MOT},
    "mot.txt": MOT,
    "labelme": {f"{i}.json": {"shapes": [{"label": "a", "points": [[1, 2], [3, 4]]}]} for i in IMAGES},
    "studio.json": [{"id": 1, "data": {"image": "a.jpg"}, "annotations": []}],
    "by-image.json": {"a.jpg": [[1, 2, 3, 4, 0.5, 1]]},
    "wrapped.json": {"predictions": results()},
    "lists.json": [[1, 2, 3, 4, 0.5, 1]],
    "val.odgt": '{"ID": "a", "gtboxes": []}\n{"ID": "b", "gtboxes": []}',
    "cells.csv": "image_id,annotations\na,\"[{'x': 1, 'y': 2, 'width': 3, 'height': 4}]\"\n",
}


@pytest.mark.parametrize("file", UNKNOWN)
def test_a_format_that_is_not_read_says_so_and_gives_a_way_in(add, put, file):
    path = put(file, UNKNOWN[file])
    for result in (add(path), add(truth=path)):
        refused(result, file, "format is not known", "DataFrame")


@pytest.mark.parametrize("file", ["t.csv", "t.json"])
def test_predictions_given_as_truth_are_noticed(add, put, file):
    content = table() if file == "t.csv" else scene.truth() | {"annotations": results()}
    assert said(add(truth=put(file, content)), "The truth: its boxes have scores")


def test_a_missing_column_is_named(add, put):
    refused(add(put("m.csv", table().replace("image_id", "shot"))), "a column for the image", "shot")
    with pytest.raises(InputError, match=r"with the column group\. Its columns are: image_id, a, b"):
        read_groups(put("g.csv", "image_id,a,b\n1,2,3\n"))
    with pytest.raises(InputError, match=r"with the column image_id\."):
        read_groups(put("g.csv", "x,y,group\n1,2,3\n"))


def test_truth_of_boxes_only_names_the_way_to_add_empty_images(add, put):
    rows = table(
        "image_id,label,x,y,w,h", lambda r: [r["image_id"], name(r), *r["bbox"]], scene.truth()["annotations"]
    )
    assert said(
        add(put("m.json", changed(category_id=name)), truth=put("t.csv", rows)),
        "a table row with only the image",
    )
    assert right(add(truth=put("t.csv", rows + "139,,,,,\n")))
