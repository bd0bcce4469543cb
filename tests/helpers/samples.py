"""The scene's predictions and truth, and one segmenter's output, in every format."""

import gzip
import io
import json
import random
import re

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from PIL import Image
from pycocotools import mask as coco_mask

from tests.helpers import scene
from tests.helpers.scene import (
    NAMES,
    POSITION,
    centred,
    changed,
    corners,
    name,
    per_image,
    results,
    shares,
    table,
)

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


def outline(row, points):
    """A polygon that touches each side of the box. It has four corners, and more on its last edge."""
    x1, y1, x2, y2 = shares(row, corners(row))
    x, y = (x1 + x2) / 2, (y1 + y2) / 2
    edge = [(x + (x1 - x) * k / (points - 3), y2 + (y - y2) * k / (points - 3)) for k in range(points - 3)]
    return [value for point in [(x1, y), (x, y1), (x2, y), *edge] for value in point]


def pose(row, points, visibility=()):
    x, y, w, h = shares(row, centred(row))
    rng = random.Random(str(row))
    spots = [(x + w * rng.uniform(-0.4, 0.4), y + h * rng.uniform(-0.4, 0.4)) for _ in range(points)]
    return [x, y, w, h, *(value for spot in spots for value in (*spot, *visibility))]


#: What follows the class in each of Ultralytics' tasks.
TASKS = {
    "boxes": lambda r: shares(r, centred(r)),
    "segments": lambda r: outline(r, 4 + int(r["bbox"][0]) % 9),
    "resampled": lambda r: outline(r, 28),
    "obb": lambda r: outline(r, 4),
    "pose": lambda r: pose(r, 17, [0.9]),
    "pose-2d": lambda r: pose(r, 4),
    "pose-of-2": lambda r: pose(r, 2, [0.5]),
}


def task_lines(task, rows, scored=True, tracked=False, folder=""):
    def cells(r):
        track = [1 + int(r["bbox"][1])] if tracked else []
        return [POSITION[r["category_id"]], *TASKS[task](r), *([r["score"]] if scored else []), *track]

    return per_image(cells, rows, folder)


def kaggle(cells, header="image_id,PredictionString"):
    strings = {
        i: " ".join(str(v) for r in results() if r["image_id"] == i for v in cells(r)) for i in scene.SIZES
    }
    return header + "\n" + "".join(f"{image},{text}\n" for image, text in strings.items())


def image_json(document):
    return {
        f"{i:012}.json": document([r for r in results() if r["image_id"] == i]) for i in (*scene.SIZES, 9)
    }


def mmdet(rows):
    labels = [POSITION[r["category_id"]] for r in rows]
    return {"labels": labels, "scores": [r["score"] for r in rows], "bboxes": list(map(corners, rows))}


def nested(row):
    box = dict(zip(("x1", "y1", "x2", "y2"), corners(row), strict=True))
    return {"name": name(row), "confidence": row["score"], "box": box}


DETECTIONS = {
    **{f"yolo-{task}": lambda task=task: task_lines(task, results()) for task in TASKS},
    **{f"tracked-{task}": lambda task=task: task_lines(task, results(), tracked=True) for task in TASKS},
    "empty-masks": lambda: {k: v + "0 0.3\n" for k, v in task_lines("segments", results()).items()},
    "kaggle.csv": lambda: kaggle(lambda r: [r["category_id"], r["score"], *corners(r)]),
    "kaggle-names.csv": lambda: kaggle(
        lambda r: [name(r).replace(" ", "_"), r["score"], *r["bbox"]], "Id,PredictionString"
    ),
    "kaggle-score-first.csv": lambda: kaggle(
        lambda r: [r["score"], r["category_id"], *corners(r)], "StudyUID,prediction_string"
    ),
    "mmdet": lambda: image_json(mmdet),
    "to-json": lambda: image_json(lambda rows: list(map(nested, rows))),
    "nested.json": lambda: [nested(r) | {"image": r["image_id"]} for r in results()],
    "frame-index.csv": lambda: table().replace("image_id", "frame_index"),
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
    "utf-32.json": lambda: json.dumps(results()).encode("utf-32"),
    "indented-lines.jsonl": lambda: "".join(json.dumps(row, indent=1) for row in results()),
    "plain.csv": table,
    "cp1252.csv": lambda: ("Résultats à évaluer\n" + table()).encode("cp1252"),
    "utf-32.csv": lambda: table().encode("utf-32"),
    "carriage-returns.csv": lambda: table().replace("\n", "\r"),
    "trailing-commas.csv": lambda: re.sub(r"(?<=5)\n", ",,\n", table()),
    "joined.csv": lambda: table(rows=results()[:9]) + "# second half\n" + table(rows=results()[9:]),
    "padded-quotes.csv": lambda: re.sub(r"([^,\n]+)", r' "\1" ', table()),
    "spaces.txt": lambda: re.sub(r",", "   ", table()).replace("traffic light", '"traffic light"'),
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


def task_truth(task, settings="", **options):
    files = yolo_set() | task_lines(task, OBJECTS, scored=False, folder="labels/val/", **options)
    return files | {"data.yaml": files["data.yaml"] + settings}


def named_text(box):
    return per_image(lambda r: [name(r), *box(r)], OBJECTS) | {"000000000139.txt": ""}


TRUTHS = {
    **{f"yolo-{task}": lambda task=task: task_truth(task) for task in TASKS},
    "kpt-shape": lambda: task_truth("pose-2d", "kpt_shape: [4, 2]"),
    "tracks": lambda: task_truth("boxes", tracked=True),
    "tracked-segments": lambda: task_truth("segments", tracked=True),
    "named-corners": lambda: named_text(corners),
    "named-xywh": lambda: named_text(lambda r: r["bbox"]),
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


# Half the size of its image: two dogs, one person, and a speck.
LABELS = np.zeros((32, 48), np.uint8)
LABELS[2:10, 2:12], LABELS[20:30, 30:40], LABELS[12:30, 4:10], LABELS[0:2, 44:46] = 2, 2, 1, 1
SCORES = np.where(np.arange(3)[:, None, None] == LABELS, 0.8, 0.1)
BOXES = [("dog", 4, 4, 24, 20), ("dog", 60, 40, 80, 60), ("person", 8, 24, 20, 60)]
TRUTH = "image,width,height,label,x1,y1,x2,y2\n" + "".join(
    f"{image},96,64,{','.join(map(str, box))}\n"
    for image, box in [*(("7.jpg", box) for box in BOXES), ("8.jpg", ("cup", 1, 1, 9, 9))]
)


def npy(values):
    stream = io.BytesIO()
    np.save(stream, values)
    return stream.getvalue()


def png(values, palette=False):
    stream, image = io.BytesIO(), Image.fromarray(values)
    if palette:
        image.putpalette(list(range(256))[::-1] * 3)
    image.save(stream, "PNG")
    return stream.getvalue()


def rle(mask):
    encoded = coco_mask.encode(np.asfortranarray(mask.astype(np.uint8)))
    return {"size": encoded["size"], "counts": encoded["counts"].decode()}


MAPS = {
    "probabilities": ({"7.npy": npy(SCORES)}, 0.8),
    "bytes": ({"7.npz": scene.zipped({"scores.npy": npy(np.uint8(SCORES * 255))})}, 0.8),
    "logits": ({"7.npy": npy(np.log(SCORES, dtype=np.float32) + 3)}, 0.8),
    "channels-last": ({"7.npy": npy(SCORES.transpose(1, 2, 0))}, 0.8),
    "batch": ({"7.npy": npy(SCORES[None].astype(np.float16))}, 0.8),
    "by-image.npz": (scene.zipped({"7.npy": npy(SCORES), "9.npy": npy(SCORES[:1].repeat(3, 0))}), 0.8),
    "archive.tar.gz": (gzip.compress(scene.tarred({"maps/7.npy": npy(SCORES)})), 0.8),
    "label-array": ({"7.npy": npy(LABELS.astype(np.int64))}, 1),
    "grey": ({"7.png": png(LABELS)}, 1),
    "palette-with-void": (
        {"7.png": png(np.where(np.arange(48) == 20, 255, LABELS).astype(np.uint8), True)},
        1,
    ),
    "rle.json": ([{"image_id": 7, "category_id": c, "segmentation": rle(c == LABELS)} for c in range(3)], 1),
}
