"""One seeded set of truth and predictions, and plain writers that owe nothing to the readers."""

import contextlib
import io
import json
import random
import tarfile
import zipfile
from functools import cache

from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from heterobust_select.detection.importing.infer_labels import COCO_CLASSES

NAMES = COCO_CLASSES
POSITION = {class_id: i for i, class_id in enumerate(NAMES)}
USED = (1, 4, 5, 10, 18, 44, 63, 72, 90)
SIZES = {139 + 7 * i: [(512, 256), (256, 512), (512, 512)][i % 3] for i in range(24)}


def _box(rng, width, height):
    w, h = rng.randint(80, 400) / 4, rng.randint(80, 400) / 4
    return [rng.randint(0, int(width - w)), rng.randint(0, int(height - h)), w, h]


def truth():
    rng = random.Random(0)
    annotations = [
        {"image_id": image, "category_id": rng.choice(USED), "bbox": _box(rng, *size), "iscrowd": 0}
        for image, size in list(SIZES.items())[1:]
        for _ in range(rng.randint(2, 5))
    ]
    for number, annotation in enumerate(annotations, 1):
        annotation.update(id=number, area=annotation["bbox"][2] * annotation["bbox"][3])
    return {
        "info": {},
        "images": [
            {"id": i, "file_name": f"{i:012}.jpg", "width": w, "height": h} for i, (w, h) in SIZES.items()
        ],
        "categories": [{"id": i, "name": name} for i, name in NAMES.items()],
        "annotations": annotations,
    }


def results(seed=1):
    """Most objects are found, a little off, among false positives. Quarter pixels keep all sums exact."""
    rng, rows = random.Random(seed), []
    for found in truth()["annotations"]:
        if rng.random() < 0.85:
            box = [value + rng.randint(-12, 12) / 4 for value in found["bbox"]]
            rows.append((found["image_id"], found["category_id"], box, rng.uniform(0.2, 1)))
    for image, size in SIZES.items():
        rows += [(image, rng.choice(USED), _box(rng, *size), rng.uniform(0.01, 0.5)) for _ in range(3)]
    return [{"image_id": i, "category_id": c, "bbox": b, "score": round(s, 6)} for i, c, b, s in rows]


def official_map(rows, images=None, labelled=None):
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = labelled or truth()
        coco.createIndex()
        evaluation = COCOeval(coco, coco.loadRes([dict(row) for row in rows]), "bbox")
        evaluation.params.catIds = sorted({a["category_id"] for a in coco.dataset["annotations"]})
        evaluation.params.imgIds = images or evaluation.params.imgIds
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return 100 * evaluation.stats[0]


@cache
def expected():
    return official_map(results())


def corners(row):
    x, y, w, h = row["bbox"]
    return [x, y, x + w, y + h]


def centred(row):
    x, y, w, h = row["bbox"]
    return [x + w / 2, y + h / 2, w, h]


def shares(row, box):
    return [value / side for value, side in zip(box, SIZES[row["image_id"]] * 2, strict=True)]


def name(row):
    return NAMES[row["category_id"]]


def changed(rows=None, **fields):
    """The rows, with each named field set by a function of the row."""
    return [row | {field: make(row) for field, make in fields.items()} for row in rows or results()]


def table(header="image_id,label,score,x1,y1,x2,y2", cells=None, rows=None, delimiter=","):
    cells = cells or (lambda r: [r["image_id"], name(r), r["score"], *corners(r)])
    lines = [header.split(","), *map(cells, rows or results())]
    return "".join(delimiter.join(map(str, line)) + "\n" for line in lines)


def text_files(file_of, cells, rows=None):
    files = {}
    for row in rows or results():
        files[file_of(row)] = files.get(file_of(row), "") + " ".join(map(str, cells(row))) + "\n"
    return files


def per_image(cells, rows=None, folder=""):
    return text_files(lambda row: f"{folder}{row['image_id']:012}.txt", cells, rows)


def yolo(rows=None):
    return per_image(lambda r: [POSITION[r["category_id"]], *shares(r, centred(r)), r["score"]], rows)


def voc_xml(image, extra=""):
    objects = "".join(
        f"<object><name>{name(row)}</name><difficult>0</difficult>{extra}<bndbox>"
        + "".join(
            f"<{t}>{v}</{t}>" for t, v in zip(("xmin", "ymin", "xmax", "ymax"), corners(row), strict=True)
        )
        + "</bndbox></object>"
        for row in truth()["annotations"]
        if row["image_id"] == image
    )
    size = "<size><width>{}</width><height>{}</height></size>".format(*SIZES[image])
    return f"<annotation><filename>{image:012}.jpg</filename>{size}{objects}</annotation>"


def picture(size, kind="JPEG", **options):
    stream = io.BytesIO()
    Image.new("L", size).save(stream, kind, **options)
    return stream.getvalue()


def as_bytes(content):
    if isinstance(content, list | dict):
        content = json.dumps(content)
    return content.encode() if isinstance(content, str) else content


def zipped(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in files.items():
            archive.writestr(zipfile.ZipInfo(member), as_bytes(content), zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def tarred(files):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for member, content in files.items():
            info = tarfile.TarInfo(member)
            info.size = len(as_bytes(content))
            archive.addfile(info, io.BytesIO(as_bytes(content)))
    return stream.getvalue()


def save(path, content):
    """A path without an extension becomes a folder of the files in ``content``."""
    if not path.suffix:
        for member, inner in content.items():
            save(path / member, inner)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(as_bytes(content))
    return path
