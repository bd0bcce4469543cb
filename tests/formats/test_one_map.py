"""One set of predictions and of truth, in every format and with every ordinary oddity, gives one mAP."""

import gzip
import io
import json
import re

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from . import scene
from .conftest import only_map
from .scene import NAMES, POSITION, centred, changed, corners, name, per_image, results, shares, table

VOC_NAMES = {"airplane": "aeroplane", "motorcycle": "motorbike", "couch": "sofa", "tv": "tvmonitor"}
OBJECTS = scene.truth()["annotations"]


def parquet(columns):
    stream = io.BytesIO()
    pq.write_table(columns, stream)
    return stream.getvalue()


def devkit(pattern):
    return scene.text_files(
        lambda r: pattern.format(name(r)), lambda r: [r["image_id"], r["score"], *corners(r)]
    )


def wbf_cells(row):
    x1, y1, x2, y2 = shares(row, corners(row))
    return [row["image_id"], row["category_id"], row["score"], x1, x2, y1, y2]


def ultralytics():
    return changed(
        category_id=lambda r: POSITION[r["category_id"]] + 1, file_name=lambda r: f"{r['image_id']:012}.jpg"
    )


DETECTIONS = {
    "coco.json": results,
    "gzipped.json.gz": lambda: gzip.compress(scene.as_bytes(results())),
    "zipped.zip": lambda: scene.zipped({"a/m.json": results(), "__MACOSX/a/._m.json": b"\0\5"}),
    "tarred.tar": lambda: scene.tarred({"m.csv": table()}),
    "json-by-content.dat": results,
    "table-by-content.txt": table,
    "lines.jsonl": lambda: "\r\n".join(map(json.dumps, results())) + "\n\n",
    "annotations.json": lambda: scene.truth() | {"annotations": results()},
    "ultralytics.json": ultralytics,
    "ultralytics-run": lambda: {"predictions.json": ultralytics(), "curve.png": b"", "results.csv": "a"},
    "from-0.json": lambda: changed(category_id=lambda r: POSITION[r["category_id"]]),
    "from-1.json": lambda: changed(category_id=lambda r: POSITION[r["category_id"]] + 1),
    "minus-1.json": lambda: changed(category_id=lambda r: r["category_id"] - 1),
    "plus-1.json": lambda: changed(category_id=lambda r: r["category_id"] + 1),
    "float-ids.json": lambda: changed(
        category_id=lambda r: r["category_id"] * 1.0, image_id=lambda r: r["image_id"] * 1.0
    ),
    "corners.json": lambda: changed(bbox=corners),
    "centres.json": lambda: changed(bbox=centred),
    "y-first.json": lambda: changed(bbox=lambda r: [corners(r)[i] for i in (1, 0, 3, 2)]),
    "shares.json": lambda: changed(bbox=lambda r: shares(r, r["bbox"])),
    "percent.json": lambda: changed(score=lambda r: 100 * r["score"]),
    "logits.json": lambda: changed(score=lambda r: 12 * r["score"] - 6),
    "all-at-once.json": lambda: changed(
        bbox=lambda r: shares(r, corners(r)),
        score=lambda r: 100 * r["score"],
        category_id=lambda r: POSITION[r["category_id"]],
        image_id=lambda r: f"val/{r['image_id']:012}.jpg",
    ),
    "text-ids.json": lambda: changed(image_id=lambda r: str(r["image_id"])),
    "padded-ids.json": lambda: changed(image_id=lambda r: f"{r['image_id']:012}"),
    "mixed-ids.json": lambda: changed(
        image_id=lambda r: f"{r['image_id']:012}" if r["score"] > 0.4 else r["image_id"]
    ),
    "windows-paths.json": lambda: changed(image_id=lambda r: f"C:\\val\\{r['image_id']:012}.JPG"),
    "upper-names.json": lambda: changed(category_id=lambda r: name(r).upper()),
    "voc-names.json": lambda: changed(category_id=lambda r: VOC_NAMES.get(name(r), name(r))),
    "text-numbers.json": lambda: changed(score=lambda r: str(r["score"])),
    "upper-keys.json": lambda: [{key.title(): value for key, value in row.items()} for row in results()],
    "bom.json": lambda: json.dumps(results()).encode("utf-8-sig"),
    "utf-16.json": lambda: json.dumps(results()).encode("utf-16"),
    "plain.csv": table,
    "tabs.tsv": lambda: table(delimiter="\t"),
    "columns.parquet": lambda: parquet(pyarrow.csv.read_csv(io.BytesIO(table().encode()))),
    "lists.parquet": lambda: parquet(pa.Table.from_pylist(results())),
    "wbf.csv": lambda: table("img_id,label,score,x1,x2,y1,y2", wbf_cells),
    "xywh.csv": lambda: table(
        "Image,Class,Confidence,X,Y,Width,Height", lambda r: [r["image_id"], name(r), r["score"], *r["bbox"]]
    ),
    "centres-as-xy.csv": lambda: table(
        "image,class,conf,x,y,w,h", lambda r: [r["image_id"], name(r), r["score"], *centred(r)]
    ),
    "bbox.csv": lambda: table(
        "image_id,category_id,score,bbox",
        lambda r: [r["image_id"], r["category_id"], r["score"], f'"{r["bbox"]}"'],
    ),
    "bom-crlf.csv": lambda: table().replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16.tsv": lambda: table(delimiter="\t").encode("utf-16"),
    "decimal-commas.csv": lambda: table(delimiter=";").replace(".", ","),
    "titles.csv": lambda: "Results of run 7,,\nexported today\n\n" + table(),
    "empty-rows.csv": lambda: table().replace("\n", "\n,,,,,,\n\n"),
    "padded.csv": lambda: table(delimiter=" ,  "),
    "scientific.csv": lambda: table(
        cells=lambda r: [r["image_id"], *(f"{v:.8e}" for v in (r["category_id"], r["score"], *corners(r)))]
    ),
    "yolo": lambda: scene.yolo() | {"classes.txt": "person\n"},
    "yolo-crlf.zip": lambda: scene.zipped(
        {f"labels/{k}": v.replace("\n", "\r\n") for k, v in scene.yolo().items()}
    ),
    "yolo-percent": lambda: scene.yolo(changed(score=lambda r: 100 * r["score"])),
    "text": lambda: per_image(lambda r: [name(r), r["score"], *corners(r)]),
    "text-numbers": lambda: per_image(lambda r: [POSITION[r["category_id"]], r["score"], *corners(r)]),
    "text-shares": lambda: per_image(lambda r: [r["category_id"], r["score"], *shares(r, corners(r))]),
    "text-centres": lambda: per_image(lambda r: [r["category_id"], r["score"], *shares(r, centred(r))]),
    "devkit.tar.gz": lambda: gzip.compress(scene.tarred(devkit("results/comp4_det_test_{}.txt"))),
    "devkit-bare": lambda: devkit("{}.txt"),
}


@pytest.mark.parametrize("file", DETECTIONS)
def test_detections(add, put, file):
    assert 20 < scene.expected() < 80
    assert only_map(add(put(file, DETECTIONS[file]()))) == pytest.approx(scene.expected(), abs=1e-6)


def coco_with(**fields):
    return scene.truth() | {"annotations": changed(OBJECTS, **fields)}


def bare_coco():
    found = scene.truth()
    annotations = [{key: row[key] for key in ("image_id", "category_id", "bbox")} for row in OBJECTS]
    return {"images": found["images"], "categories": found["categories"], "annotations": annotations}


def truth_table():
    rows = table(
        "filename,width,height,class_id,class,xmin,ymin,xmax,ymax",
        lambda r: [
            f"{r['image_id']:012}.jpg",
            *scene.SIZES[r["image_id"]],
            r["category_id"],
            name(r),
            *corners(r),
        ],
        OBJECTS,
    )
    return rows + "000000000139.jpg,512,256,,,,,,\n"


def yolo_set(images="images/val/", labels="labels/val/", split="images/val"):
    cells = lambda r: [POSITION[r["category_id"]], *shares(r, centred(r))]  # noqa: E731
    return {
        "data.yaml": f"path: ../gone\ntrain: images/train\nval: {split}\nnames: {list(NAMES.values())}\n",
        "labels/train/000000000139.txt": "0 0.5 0.5 0.2 0.2\n",
        **per_image(cells, OBJECTS, labels),
        **{f"{images}{i:012}.jpg": scene.picture(size) for i, size in scene.SIZES.items()},
    }


def yolo_polygons():
    def cells(row):
        x1, y1, x2, y2 = shares(row, corners(row))
        return [POSITION[row["category_id"]], x1, y2, (x1 + x2) / 2, y1, x2, y2]

    return yolo_set() | per_image(cells, OBJECTS, "labels/val/")


TRUTHS = {
    "bare.json": bare_coco,
    "id-0.json": lambda: coco_with(id=lambda r: r["id"] - 1),
    "repeated-ids.json": lambda: coco_with(id=lambda r: 7),
    "text-ids.json": lambda: coco_with(image_id=lambda r: str(r["image_id"]), id=lambda r: f"a{r['id']}"),
    "floats.json": lambda: coco_with(iscrowd=lambda r: 0.0, category_id=lambda r: 1.0 * r["category_id"]),
    "utf-16.json": lambda: json.dumps(scene.truth()).encode("utf-16"),
    "official.zip": lambda: scene.zipped(
        {f"annotations/{kind}2017.json": {} for kind in ("instances_train", "captions_val")}
        | {"annotations/instances_val2017.json": scene.truth()}
    ),
    "table.csv": truth_table,
    "table.tsv": lambda: truth_table().replace(",", "\t"),
    "semicolons.csv": lambda: re.sub(r"\.(?=\d)", ",", truth_table().replace(",", ";")),
    "table.parquet": lambda: parquet(pyarrow.csv.read_csv(io.BytesIO(truth_table().encode()))),
    "yolo": yolo_set,
    "yolo.zip": lambda: scene.zipped({f"set/{key}": value for key, value in yolo_set().items()}),
    "roboflow": lambda: yolo_set("valid/images/", "valid/labels/", "../valid/images"),
    "listed": lambda: (
        yolo_set(split="val.txt") | {"val.txt": "".join(f"./images/val/{i:012}.jpg\n" for i in scene.SIZES)}
    ),
    "polygons": yolo_polygons,
}


@pytest.mark.parametrize("file", TRUTHS)
def test_truth(add, put, file):
    result = add(put("m.json", results()), truth=put(file, TRUTHS[file]()))
    assert only_map(result) == pytest.approx(scene.expected(), abs=1e-6)
    assert (result.json["images"], result.json["objects"]) == (len(scene.SIZES), len(OBJECTS))


@pytest.mark.parametrize("inner", ["data.yaml", "labels/val"])
def test_yolo_truth_by_its_parts(add, put, inner):
    result = add(put("m.csv", table()), truth=put("set", yolo_set()) / inner)
    assert only_map(result) == pytest.approx(scene.expected(), abs=1e-6)


def test_yolo_truth_without_images(add, put):
    labels = put("set", {key: value for key, value in yolo_set().items() if not key.endswith(".jpg")})
    pixels = add(put("pixels.json", results()), truth=labels)
    assert pixels.code == 2 and "--sizes" in pixels.err
    official = scene.official_map(results(), list(scene.SIZES)[1:])
    assert only_map(add(put("shares", scene.yolo()), truth=labels)) == pytest.approx(official, abs=1e-6)
    sized = add("pixels.json", "--sizes", put("sizes.json", scene.truth()), truth=labels)
    assert only_map(sized) == pytest.approx(official, abs=1e-6)


def test_voc_truth_scores_as_coco_truth_does(add, put, tmp_path):
    from heterobust_select.metrics.evaluator import Evaluator
    from heterobust_select.metrics.metric import get_metric
    from heterobust_select.pool.stored import StoredPool

    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    part = f"<part><name>hand</name>{box}</part>"
    files = {f"Annotations/{i:012}.xml": scene.voc_xml(i, part) for i in scene.SIZES}
    result = add(put("m.json", results()), truth=put("voc.zip", scene.zipped(files)))
    assert (result.json["metric"], result.json["objects"]) == ("voc07", len(OBJECTS))
    pool = StoredPool.open(tmp_path / "p")
    matches, _ = Evaluator(pool.truth, get_metric("coco")).match(pool.detections("m"))
    assert matches.map() == pytest.approx(scene.expected(), abs=1e-6)
