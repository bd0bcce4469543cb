"""A small zoo of rotated boxes, in COCO's form. Its polygons serve as masks too."""

import contextlib
import io
import json

import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

WIDTH, HEIGHT = 160, 120
CLASSES = {1: "car", 2: "ship"}
MODELS = ("a", "b", "c")


def corners_of(x, y, width, height, degrees):
    """Turned clockwise, as an image is shown."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    offsets = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * [width / 2, height / 2]
    return offsets @ [[cos, sin], [-sin, cos]] + [x, y]


def rle_of(corners, size=(HEIGHT, WIDTH)):
    rle = coco_mask.frPyObjects([np.ravel(corners).tolist()], *size)[0]
    return {"size": list(size), "counts": rle["counts"].decode()}


def bitmap_of(corners):
    return coco_mask.decode(rle_of(corners)).astype(bool)


def _row(image, label, box, **more):
    corners = corners_of(*box)
    low, high = corners.min(axis=0), corners.max(axis=0)
    bbox = [*low.tolist(), *(high - low).tolist()]
    polygon = [corners.ravel().tolist()]
    return {
        "image_id": image,
        "category_id": label,
        "bbox": bbox,
        "segmentation": polygon,
        "xywha": box,
    } | more


def zoo(images=12, seed=0):
    """The truth, and each model's results. Every row also has ``xywha``, with the angle in degrees."""
    random, objects, results = np.random.default_rng(seed), [], {name: [] for name in MODELS}

    def any_box():
        return random.uniform([30, 30, 25, 10, -90], [WIDTH - 30, HEIGHT - 30, 50, 20, 90])

    for image in range(1, images + 1):
        for _ in range(3):
            box, label = any_box(), int(random.integers(1, 3))
            area = box[2] * box[3]
            objects.append(_row(image, label, box.tolist(), id=len(objects) + 1, area=area, iscrowd=0))
            for rows in results.values():
                if random.random() < 0.85:
                    found = box + random.normal(0, [1, 1, 2, 1, 4])
                    rows.append(_row(image, label, found.tolist(), score=random.uniform(0.3, 1)))
        for rows in results.values():
            rows.append(
                _row(image, int(random.integers(1, 3)), any_box().tolist(), score=random.uniform(0, 0.6))
            )
    truth = {
        "images": [
            {"id": i, "file_name": f"{i}.png", "width": WIDTH, "height": HEIGHT} for i in range(1, images + 1)
        ],
        "categories": [{"id": number, "name": name} for number, name in CLASSES.items()],
        "annotations": objects,
    }
    return truth, results


def as_rle(rows):
    return [row | {"segmentation": rle_of(row["segmentation"])} for row in rows]


def write_json(path, content):
    path.write_text(json.dumps(content))
    return path


def write_zoo(folder, shape, images=12):
    """The files of the truth and of each model."""
    truth, results = zoo(images)
    files = {
        name: write_json(folder / f"{name}.json", as_rle(rows) if shape == "masks" else rows)
        for name, rows in results.items()
    }
    return write_json(folder / "truth.json", truth), files


def output_of(rows, image, shape):
    """One image's part of some results, as ``Team.fuse`` takes it."""
    rows = [row for row in rows if row["image_id"] == image]
    corners = [np.reshape(row["segmentation"], (4, 2)) for row in rows]
    outlines = np.array(list(map(bitmap_of, corners)) if shape == "masks" else corners)
    return outlines, [row["score"] for row in rows], [row["category_id"] for row in rows]


class _ShapelyEval(COCOeval):
    def computeIoU(self, image, category):
        from shapely import Polygon

        found = sorted(self._dts[image, category], key=lambda row: -row["score"])[:100]
        a, b = (
            [Polygon(np.reshape(row["segmentation"], (4, 2))) for row in rows]
            for rows in (found, self._gts[image, category])
        )
        return np.array([[(one & other).area / (one | other).area for other in b] for one in a])


def outside_map(truth, rows, shape, images=None):
    """By pycocotools, with shapely's IoU for rotated boxes."""
    truth, rows = json.loads(json.dumps([truth, rows]))  # pycocotools changes them
    with contextlib.redirect_stdout(io.StringIO()):
        index = COCO()
        index.dataset = truth | {"info": {}}
        index.createIndex()
        found = index.loadRes(rows)
        run = COCOeval(index, found, "segm") if shape == "masks" else _ShapelyEval(index, found, "bbox")
        if images is not None:
            run.params.imgIds = list(map(int, images))
        run.evaluate()
        run.accumulate()
    precision = run.eval["precision"][:, :, :, 0, -1]
    return 100 * precision[precision > -1].mean()
