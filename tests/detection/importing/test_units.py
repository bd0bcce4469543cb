"""Numbers are not taken for something else."""

import io
import json

import numpy as np
import pytest
from PIL import Image

from heterobust_select import Pool, import_files, score_team, select_team
from heterobust_select.data.errors import InputError
from heterobust_select.detection.data import Detections, Reading, from_xyxy
from heterobust_select.detection.formats.image_sizes import read_image_sizes
from heterobust_select.detection.formats.truth import read_truth
from heterobust_select.detection.storage import NewDetections
from heterobust_select.files.metadata import read_costs, read_groups
from heterobust_select.inference.images import ImageFile, decode_image
from heterobust_select.pool.stored import StoredPool
from heterobust_select.pool.writing import changing
from tests.helpers import scene
from tests.helpers.replies import only_map, refused, right, said
from tests.helpers.scene import POSITION, SIZES, centred, changed, corners, per_image, results, shares


def resized(how, rows=None, layout=lambda r: r["bbox"], divisor=1):
    """The rows in the pixels of a model's input, worked out box by box."""
    kind, _, size = how.partition(":")
    across, down = (int(side) for side in (size.split("x") * 2)[:2])

    def box(row):
        (width, height), (x, y, w, h) = SIZES[row["image_id"]], row["bbox"]
        fx, fy = across / width, down / height
        if kind != "stretch":
            fx = fy = max(fx, fy) if kind == "shortest" else min(fx, fy)
        dx, dy = ((across - fx * width) / 2, (down - fy * height) / 2) if kind == "letterbox" else (0, 0)
        return [value / divisor for value in layout({"bbox": [x * fx + dx, y * fy + dy, w * fx, h * fy]})]

    return changed(rows, bbox=box)


@pytest.mark.slow
@pytest.mark.parametrize("layout", [lambda r: r["bbox"], corners], ids=["xywh", "xyxy"])
@pytest.mark.parametrize(
    "how",
    [
        "stretch:640",
        "letterbox:640",
        "longest:640",
        "letterbox:512",
        "stretch:300",
        "longest:1024",
        "shortest:800",
    ],
)
def test_a_resized_input_is_noticed_and_undone(add, put, how, layout):
    result = add(put("m.json", resized(how, layout=layout)))
    assert said(result, f"--resized {how} ") and "near zero" not in result.err
    assert right(add("m.json", "--replace", "--resized", how))


def test_shares_of_a_padded_input(add, put):
    assert said(add(put("m.json", resized("letterbox:640", divisor=640))), "--resized letterbox:")
    assert right(add("m.json", "--replace", "--resized", "letterbox:640"))


def test_resizing_needs_sizes_and_a_known_kind(add, put):
    file = put("m.json", resized("stretch:640x384"))
    assert said(add(f"wide={put('w.json', resized('stretch:1280x736'))}"), "--resized stretch:1280x736 ")
    assert right(add(file, "--resized", "stretch:640x384"))
    refused(add("n=m.json", "--resized", "crop:640"), "letterbox:640")
    refused(
        add(
            "n=m.json",
            "--resized",
            "stretch:640",
            truth=put("t.csv", "image,label,x,y,w,h\n146,dog,9,9,9,9\n"),
        ),
        "--sizes",
    )


def test_fuse_undoes_the_resizing_too(add, cli, put, tmp_path):
    add(put("a.json", resized("letterbox:640")), "--resized", "letterbox:640")
    add(put("b.json", results(2)))
    select_team("./p", min_size=2, require=["a", "b"], tune=False).team.save(tmp_path / "team.json")
    assert [
        "resized" in m["reading"] for m in json.loads((tmp_path / "team.json").read_text())["members"]
    ] == [True, False]
    fuse = ("fuse", "--team", "team.json", "a.json", "b.json", "--out", "out.json")
    refused(cli(*fuse), "--sizes")
    assert cli(*fuse, "--sizes", "truth.json").code == 0
    fused = json.loads((tmp_path / "out.json").read_text())
    assert scene.official_map(fused) == pytest.approx(score_team("./p", tmp_path / "team.json").map)


def yolo_lines(last):
    return per_image(lambda r: [POSITION[r["category_id"]], *shares(r, centred(r)), last(r)])


@pytest.mark.parametrize("step", [1, 7])
def test_track_ids_are_not_scores(add, put, step):
    ids = iter(range(1, 9999, step))
    refused(add(put("m", yolo_lines(lambda r: next(ids)))), "track ids", "save_conf")


def test_whole_percentages_are_scores(add, put):
    rounded = changed(score=lambda r: round(r["score"], 1))
    expected = scene.official_map(sorted(rounded, key=lambda r: r["image_id"]))
    assert only_map(add(put("m", yolo_lines(lambda r: round(100 * round(r["score"], 1)))))) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    "heading", ["fps", "FPS (T4)", "img/s", "Throughput", "frames per second", "mAP", "Hz"]
)
def test_a_rate_is_not_a_cost(put, heading):
    with pytest.raises(InputError, match="is not a cost"):
        read_costs(put("c.csv", f"model,{heading}\na,30\n"))


@pytest.mark.parametrize("header", ["ms/img", "Speed (ms)", "cost per sample", "GFLOPs", "params"])
def test_other_headings_are_costs(put, header):
    assert read_costs(put("c.csv", f"model,{header}\nyolo\u00a0n,30\n")) == {"yolo n": 30}


def test_a_dot_that_may_group_thousands(put):
    header = "image;label;x1;y1;x2;y2\n1;cat;900;800;1.200;1.100\n"
    with pytest.raises(InputError, match=r"line 2, column 'x2'.*1\.2 or as 1200"):
        read_truth(put("t.csv", header))
    with pytest.raises(InputError, match="two ways"):
        read_costs(put("c.csv", "model;cost\na;900\nb;1.200\n"))
    assert read_truth(put("t.csv", header + "1;cat;1,5;2;30;40\n")).boxes[0].tolist() == [
        900,
        800,
        1200,
        1100,
    ]
    assert read_truth(put("t.csv", "image;label;x;y;w;h\n1;cat;9;8;1.200;31.125\n")).sizes.tolist() == [
        [1.2, 31.125]
    ]


def test_inverted_truth_is_noticed(add, put):
    truth = scene.truth()
    truth["annotations"][4]["bbox"][2] = -5
    assert said(add(truth=put("t.json", truth)), "The truth: 1 inverted box")


def voc(first):
    """One object on the pixels that are 10 to 29, if counted from 0."""
    box = f"<xmin>{10 + first}</xmin><ymin>{10 + first}</ymin><xmax>30</xmax><ymax>30</ymax>"
    size = "<size><width>100</width><height>100</height></size>"
    return f"<annotation>{size}<object><name>cat</name><bndbox>{box}</bndbox></object></annotation>"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_boxes_in_shares_meet_voc_pixels_exactly(put):
    def ious():
        return pool.correctness().iou.tolist()

    pool = Pool.create(None, put("1.xml", voc(1)))
    pool.add("devkit", put("a.csv", "image,label,score,x1,y1,x2,y2\n1,cat,.9,11,11,30,30\n"))
    pool.add("shares", put("b.csv", "image,label,score,x1,y1,x2,y2\n1,cat,.9,.1,.1,.3,.3\n"))
    assert ious() == pytest.approx([1, 1])
    import_files(pool, put("t.csv", "image,label,x1,y1,x2,y2\n1,cat,10,10,30,30\n"))
    assert ious() == pytest.approx([19**2 / 20**2, 1])
    import_files(pool, put("1.xml", voc(1)))
    assert ious() == pytest.approx([1, 1])


def test_a_model_that_was_run_meets_voc_pixels_exactly(put):
    pool = Pool.create(None, put("1.xml", voc(1)))
    found = Detections(["1"], ["cat"], [0], [0], *from_xyxy([10, 10, 30, 30]), [0.9])
    run = {"coverage": ["1"], "exact": True, "source": "", "reading": Reading(), "runner": {"spec": "m.py:f"}}
    with changing(pool.path) as change:
        change.add(NewDetections(model="m", detections=found, **run))
    assert pool.correctness().iou.tolist() == [1]


def test_voc_truth_that_counts_from_zero_is_left_alone(add, put):
    rows = put("m.csv", "image,label,score,x1,y1,x2,y2\n1,cat,.9,0,0,.3,.3\n")
    add(rows, truth=put("1.xml", voc(-10)))
    assert StoredPool.open("./p").matched("m").iou.tolist() == pytest.approx([1])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_an_image_is_measured_as_it_is_decoded(put, kind, orientation):
    exif, stream = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.new("RGB", (64, 48)).save(stream, kind, exif=exif)
    path = put(f"images/a.{kind.lower()}", stream.getvalue())
    (measured,) = read_image_sizes(path.parent).sizes.values()
    decoded = np.shape(decode_image(ImageFile("a", "a", str(path))))[1::-1]
    assert measured == decoded == ((48, 64) if orientation > 4 else (64, 48))


@pytest.mark.parametrize("other", ["ward\u00a0é", "ward  é", "ward e\u0301", "\u200bward é", "Ward É"])
def test_spellings_of_one_group_are_one_group(put, other):
    groups = read_groups(put("g.csv", f"image_id,group\n1,ward é\n2,{other}\n3,ward e\n"))
    assert groups == {"1": "ward é", "2": "ward é", "3": "ward e"}
