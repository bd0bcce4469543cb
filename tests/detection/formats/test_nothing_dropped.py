"""Every part of an input is used, refused, or named in the summary."""

import pytest

from heterobust_select.data.errors import InputError
from heterobust_select.detection.formats.truth import read_truth
from tests.helpers import scene
from tests.helpers.replies import only_map, refused, right, said
from tests.helpers.samples import OBJECTS, coco_with, devkit, yolo_set
from tests.helpers.scene import POSITION, centred, changed, corners, name, per_image, results, table

BOX = "0 0.5 0.5 0.2 0.2"


def skipped(read):
    return [name for entry in read["skipped"] for name in entry["names"]]


@pytest.mark.parametrize("label", ["train", "test", "log", "names"])
def test_a_class_file_is_judged_by_its_content(add, put, label):
    truth = scene.truth()
    truth["categories"] = changed(
        truth["categories"], name=lambda c: {7: "tram", 18: label}.get(c["id"], c["name"])
    )
    files = {key.replace("dog", label): text for key, text in devkit("{}.txt").items()}
    others = {"val.txt": "a/1.jpg\na/2.jpg\n", "notes.txt": "run on Monday\n", "plot.pdf": ""}
    result = add(put("m", files | others), truth=put("t.json", truth))
    assert right(result) and sorted(skipped(result.json["models"][0])) == sorted(others)


def test_label_files_of_images_with_the_names_of_lists(put):
    images = ["test", "train.1", "classes.v2", "a"]
    truth = read_truth(put("t", {f"{image}.txt": BOX for image in images} | {"classes.txt": "cat\n"}))
    assert (sorted(truth.image_ids), truth.class_names) == (sorted(images), ["cat"])


def turned(column, angle):
    cells = lambda r: [r["image_id"], name(r), r["score"], *centred(r), angle]  # noqa: E731
    return table(f"image_id,label,score,cx,cy,w,h,{column}", cells)


@pytest.mark.parametrize(
    ("file", "content"),
    [
        *(("m.csv", turned(column, 1.57)) for column in ("angle", "Rotation (deg)", "theta", "angle_rad")),
        ("m.json", changed(angle=lambda r: 30)),
        ("m.json", changed(bbox=lambda r: [*centred(r), 30])),
        (
            "m.json",
            [
                {k.replace("bbox", "rbox"): v for k, v in r.items()}
                for r in changed(bbox=lambda r: [*centred(r), 1])
            ],
        ),
    ],
    ids=range(7),
)
def test_rotated_detections_are_refused(add, put, file, content):
    refused(add(put(file, content)), file, "rotated")


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("t.json", coco_with(attributes=lambda r: {"rotation": 12.5 * (r["id"] == 9)})),
        ("t.json", coco_with(bbox=lambda r: [*centred(r), 30], bbox_mode=lambda r: 4)),
        ("t.xml", scene.voc_xml(146, "<robndbox><angle>1</angle></robndbox>")),
        (
            "t.xml",
            scene.voc_xml(
                146, "<attributes><attribute><name>rotation</name><value>9</value></attribute></attributes>"
            ),
        ),
    ],
    ids=range(4),
)
def test_rotated_truth_is_refused(add, put, file, content):
    refused(add(truth=put(file, content)), file, "rotated")


def test_an_angle_of_zero_is_upright_and_a_doubtful_one_is_noticed(add, put):
    assert right(
        add(
            put("a.csv", turned("angle", 0.0)),
            truth=put("t.json", coco_with(attributes=lambda r: {"rotation": 0.0})),
        )
    )
    result = add(put("b.csv", turned("camera_yaw", 45)))
    assert right(result) and said(result, "'camera_yaw' is not used")


def test_four_corners_give_their_upright_box(add, put):
    def diamond(r):
        (x1, y1, x2, y2), (x, y) = corners(r), centred(r)[:2]
        return [r["image_id"], name(r), r["score"], x1, y, x, y1, x2, y, x, y2]

    result = add(put("m.csv", table("image,label,score,x1,y1,x2,y2,x3,y3,x4,y4", diamond)))
    assert right(result) and said(result, "upright boxes around them")


def clips(header, rows, scored):
    """The scene's images as frames 0-7 of three clips."""
    position = {image: divmod(i, 8) for i, image in enumerate(scene.SIZES)}

    def cells(r):
        clip, frame = position[r["image_id"]]
        return [f"clip{clip}.mp4", frame, name(r), *corners(r), *([r["score"]] if scored else [])]

    return table(f"{header},label,x1,y1,x2,y2" + ",score" * scored, cells, rows)


@pytest.mark.parametrize(
    "header", ["video,frame", "sequence_id,image_id", "file,frame_number", "camera,file_name"]
)
def test_every_column_that_identifies_an_image_is_used(add, put, header):
    truth = put("t.csv", clips(header, OBJECTS, False) + "clip0.mp4,0,,,,,\n")
    result = add(put("m.csv", clips(header, results(), True)), truth=truth)
    assert right(result) and result.json["truth"]["used"]["image"] == header.replace(",", ", ")


def test_a_frame_that_the_truth_lacks_is_not_taken_for_another_clips(add, put):
    result = add(
        put("m.csv", clips("video,frame", results(), True)),
        truth=put("t.csv", clips("video,frame", OBJECTS, False)),
    )
    assert only_map(result) == pytest.approx(scene.official_map(results(), list(scene.SIZES)[1:]))
    assert said(result, "lacks 1 image", "a table row with only the image")


def test_one_clip_keeps_its_frame_numbers_and_folds_by_clip_are_joined(add, put):
    assert read_truth(put("one.csv", clips("video,frame", OBJECTS[:3], False))).image_ids == ["1"]
    header, *lines = clips("video,frame", results(), True).splitlines(keepends=True)
    for clip in range(3):
        put(f"m{clip}.csv", header + "".join(line for line in lines if line.startswith(f"clip{clip}")))
    truth = put("t.csv", clips("video,frame", OBJECTS, False) + "clip0.mp4,0,,,,,\n")
    assert right(add("m=m?.csv", truth=truth))


def test_an_unknown_column_that_may_name_the_clip_is_noticed(add, put):
    assert said(add(truth=put("t.csv", clips("drive,frame", OBJECTS, False))), "'drive' is not used")


@pytest.mark.parametrize(("column", "spelling"), [("name", "{}"), ("name", "{}.jpg"), ("photo", "{}.jpg")])
def test_an_id_that_numbers_the_boxes_is_not_the_image(add, put, column, spelling):
    numbers = iter(range(999))
    cells = lambda r: [spelling.format(r["image_id"]), name(r), r["score"], *corners(r), next(numbers)]  # noqa: E731
    result = add(put("m.csv", table(f"{column},class,score,x1,y1,x2,y2,id", cells)))
    assert right(result) and skipped(result.json["models"][0]) == ["id"]


def test_columns_that_contradict_or_mix_are_not_passed_over(add, put):
    rows = "1,a.jpg,x,cat,9,9,20,20\n1,{}.jpg,y,cat,9,9,20,20\n"
    header = "image_id,file_name,annotator,label,x1,y1,x2,y2\n"
    refused(add(truth=put("t.csv", header + rows.format("b"))), "'a.jpg' and 'b.jpg'")
    assert said(add(truth=put("t.csv", header + rows.format("a"))), "'annotator' has several values")


@pytest.mark.parametrize("field", ["category_name", "class_name", "label"])
@pytest.mark.parametrize(
    "number", [lambda r: 99 - r["category_id"], lambda r: r["category_id"] + 1], ids=range(2)
)
def test_a_rows_own_class_name_outranks_its_number(add, put, field, number):
    result = add(put("m.json", changed(category_id=number, **{field: name})))
    assert right(result) and not result.json["notices"]


def test_names_that_the_truth_lacks_leave_the_numbers_to_count(add, put):
    assert right(add(put("m.json", changed(category_name=lambda r: f"Klasse {r['category_id']}"))))


@pytest.mark.parametrize(
    "fields",
    [
        {"bbox": corners, "bbox_mode": lambda r: 0},
        {"bbox": corners, "bbox_mode": lambda r: "BoxMode.XYXY_ABS", "area": lambda r: None},
        {"bbox": lambda r: r["bbox"] if r["id"] % 2 else corners(r), "bbox_mode": lambda r: r["id"] % 2},
        {"bbox": centred, "bbox_format": lambda r: "cxcywh"},
    ],
    ids=range(4),
)
def test_truth_that_states_its_layout(add, put, fields):
    result = add(put("m.json", results()), truth=put("t.json", coco_with(**fields)))
    assert right(result) and not result.json["notices"]


def test_truth_in_corners_that_does_not_say_so_is_noticed(add, cli, put):
    truth = put("t.json", coco_with(bbox=corners))
    assert said(add(truth=truth), "The truth:", "--box-format xyxy")
    assert not add("--box-format", "xyxy", truth=truth).json["notices"]
    assert right(cli("import", "--pool", "./p", "--json", put("m.json", results())))


def test_federated_labels_are_noticed(add, put):
    truth = scene.truth() | {"images": changed(scene.truth()["images"], neg_category_ids=lambda r: [1])}
    assert said(add(truth=put("t.json", truth)), "neg_category_ids", "not honoured")


@pytest.mark.parametrize("file", ["t.json", "t.csv"])
def test_the_ignore_flag(add, put, file):
    flag = lambda r: int(r["id"] % 3 == 0)  # noqa: E731
    rows = table(
        "image_id,label,x,y,w,h,ignore", lambda r: [r["image_id"], name(r), *r["bbox"], flag(r)], OBJECTS
    )
    truth = put(file, rows + "139,,,,,,\n" if file == "t.csv" else coco_with(ignore=flag))
    result = add(put("m.json", results()), truth=truth)
    assert right(result) and said(result, "--ignore-flag")
    as_crowds = scene.official_map(results(), labelled=coco_with(iscrowd=flag))
    assert only_map(add("--ignore-flag", truth=truth)) == pytest.approx(as_crowds) != scene.expected()


@pytest.mark.parametrize("rows", [{3: '"see'}, {3: '"a', 9: 'b"'}, {len(results()) - 1: '"x'}], ids=range(3))
@pytest.mark.parametrize("last", [True, False])
def test_a_quote_that_swallows_rows_is_refused(add, put, rows, last):
    notes = ("note", *(rows.get(i, "ok") for i in range(1, len(results()) + 1)))
    lines = [f"{a},{b}" if last else f"{b},{a}" for a, b in zip(table().splitlines(), notes, strict=True)]
    refused(add(put("m.csv", "\n".join(lines))), f"line {min(rows) + 1}", "quote")


def test_a_note_of_several_lines_is_one_cell(add, put):
    assert right(
        add(
            put(
                "m.csv",
                table().replace("\n", ',"two\nlines, here"\n').replace('"two\nlines, here"', "note", 1),
            )
        )
    )


@pytest.mark.parametrize(("a", "b"), [("A", "a"), ("-", "_"), ("sofa", "couch"), ("no hat", "nohat")])
def test_classes_that_the_truth_keeps_apart_stay_apart(add, put, a, b):
    def rows(first, second, score=""):
        header = "image,label,x1,y1,x2,y2" + (score and ",score")
        return f"{header}\n1,{first},9,9,30,30{score}\n1,{second},50,50,90,90{score}\n"

    result = add(
        put("right.csv", rows(a, b, ",.5")),
        put("swapped.csv", rows(b, a, ",.5")),
        truth=put("t.csv", rows(a, b)),
    )
    assert [model["map"] for model in result.json["models"]] == pytest.approx([100, 0])


def test_classes_that_look_the_same_are_one(put):
    rows = "".join(f"1,{label},9,9,30,30\n" for label in ("caf\u00e9 cup", "cafe\u0301\u00a0cup\u200b"))
    assert read_truth(put("t.csv", "image,label,x1,y1,x2,y2\n" + rows)).class_names == ["caf\u00e9 cup"]


def with_settings(files, old, new):
    return files | {"data.yaml": files["data.yaml"].replace(old, new)}


ROBOFLOW = yolo_set("val/images/", "val/labels/", "val/images")
LISTED = yolo_set("val/images/", "val/labels/", "val.txt") | {
    "val.txt": "".join(f"./val/images/{i:012}.jpg\n" for i in scene.SIZES)
}
BACKUP = {"backup/val/labels/000000000146.txt": BOX, "backup/val.txt": "1.jpg\n"}
DATA_SETS = {
    "validation": with_settings(yolo_set(), "val:", "validation:"),
    "backup": ROBOFLOW | BACKUP,
    "backup of a list": LISTED | BACKUP,
    "repeated lines": {k: v * 2 if k.endswith(".txt") else v for k, v in yolo_set().items()},
    "nc": yolo_set() | {"data.yaml": "val: images/val\nnc: 80\n"},
}


@pytest.mark.parametrize("kind", DATA_SETS)
def test_data_sets_are_read_as_ultralytics_reads_them(add, put, kind):
    rows = changed(category_id=lambda r: POSITION[r["category_id"]])
    result = add(put("m.json", rows), truth=put("set", DATA_SETS[kind]) / "data.yaml")
    assert right(result) and result.json["objects"] == len(OBJECTS)
    assert any("train" in name for name in skipped(result.json["truth"]))


def test_a_path_from_the_working_folder(add, put):
    put("data/set", {k: v for k, v in yolo_set().items() if k != "data.yaml"})
    config = put("configs/set.yaml", yolo_set()["data.yaml"].replace("../gone", "data/set"))
    assert right(add(put("m.csv", table()), truth=config))


def test_the_summary_is_printed(cli, put):
    rows = "Run 7\n" + table(
        "image_id,label,score,x1,y1,x2,y2,ms", lambda r: [r["image_id"], name(r), r["score"], *corners(r), 3]
    )
    out = " ".join(
        cli(
            "import", "--pool", "./p", "--truth", put("t.json", scene.truth()), put("m.csv", rows)
        ).out.split()
    )
    assert (
        "box: x1, y1, x2, y2" in out
        and "columns that are not used: ms" in out
        and "titles and comments: line 1" in out
    )


def test_a_damaged_label_file_is_not_taken_for_a_note(put):
    with pytest.raises(InputError, match=r"2\.txt, line 1"):
        read_truth(put("t", per_image(lambda r: [0, 0.5, 0.5, 0.1, 0.1]) | {"2.txt": "0 0.5 0."}))
