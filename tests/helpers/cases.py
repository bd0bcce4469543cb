"""Seeded truth and detections as COCO documents, and pools made of them."""

import json

import numpy as np

from heterobust_select.detection.data import BoxTruth, Detections, Reading, from_xywh
from heterobust_select.detection.storage import NewDetections
from heterobust_select.pool.stored import StoredPool
from heterobust_select.pool.writing import changing

CLASSES = {1: "cat", 3: "dog", 7: "bird"}


def coco_truth(seed, images=40, objects=4, crowds=0.05, span=200):
    random = np.random.default_rng([seed, 0])
    ids = (5 * random.permutation(images) + 1).tolist()  # not in order, and not in their order as text
    annotations = []
    for image in ids:
        for _ in range(random.poisson(objects)):
            box = [*random.integers(0, span, 2).tolist(), *random.integers(10, 80, 2).tolist()]
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image,
                    "category_id": int(random.choice(list(CLASSES))),
                    "bbox": box,
                    "area": box[2] * box[3],
                    "iscrowd": int(random.random() < crowds),
                }
            )
    return {
        "images": [
            {"id": i, "file_name": f"{i}.jpg", "width": span + 100, "height": span + 100} for i in ids
        ],
        "categories": [{"id": i, "name": name} for i, name in CLASSES.items()],
        "annotations": annotations,
    }


def coco_results(truth, seed, recall=0.75, noise=0.07, alarms=3, digits=2, score_digits=4, power=1.0):
    random, rows = np.random.default_rng([seed, 1]), []

    def add(image, label, box, score):
        box, score = np.round(box, digits).tolist(), round(float(score) ** power, score_digits)
        rows.append({"image_id": image, "category_id": int(label), "bbox": box, "score": score})

    for entry in truth["annotations"]:
        box = np.array(entry["bbox"], float)
        for repeat in range(random.binomial(1, recall) * random.geometric(0.7)):
            moved = box + (1 + repeat) * noise * np.tile(box[2:], 2) * random.normal(size=4)
            add(entry["image_id"], entry["category_id"], moved, random.uniform(0.25, 1) / (1 + 2 * repeat))
    for image in truth["images"]:
        for _ in range(random.poisson(alarms)):
            box = [*random.uniform(0, image["width"] - 100, 2), *random.uniform(10, 80, 2)]
            add(image["id"], random.choice(list(CLASSES)), box, 0.01 + 0.6 * random.random() ** 2)
    return [rows[i] for i in random.permutation(len(rows))]


def as_truth(document, voc=False):
    """With ``voc``, crowds become difficult objects."""
    ids, rows = [image["id"] for image in document["images"]], document["annotations"]
    classes = {entry["id"]: entry["name"] for entry in document["categories"]}
    flags = np.array([row["iscrowd"] for row in rows], bool)
    return BoxTruth(
        "voc07" if voc else "coco",
        [str(i) for i in ids],
        [image["file_name"] for image in document["images"]],
        np.array(list(classes)),
        list(classes.values()),
        np.array([row["id"] for row in rows]),
        np.array([ids.index(row["image_id"]) for row in rows]),
        np.array([list(classes).index(row["category_id"]) for row in rows]),
        np.array([[image["width"], image["height"]] for image in document["images"]]),
        *from_xywh([row["bbox"] for row in rows]),
        np.array([row["area"] for row in rows]),
        flags & (not voc),
        flags & voc,
    )


def as_detections(rows):
    ids, image = np.unique([row["image_id"] for row in rows], return_inverse=True)
    label = [list(CLASSES).index(row["category_id"]) for row in rows]
    boxes, scores = from_xywh([row["bbox"] for row in rows]), [row["score"] for row in rows]
    return Detections([str(i) for i in ids], list(CLASSES.values()), image, label, *boxes, scores)


def new_predictions(name, rows, truth, **fields):
    reading = Reading(format="coco", box_format="xywh", labels={str(i): text for i, text in CLASSES.items()})
    fields = {"coverage": [str(image["id"]) for image in truth["images"]], **fields}
    return NewDetections(
        model=name, detections=as_detections(rows), exact=True, source="test", reading=reading, **fields
    )


def make_pool(folder, truth, models, costs=None):
    with changing(folder) as change:
        change.set_truth(as_truth(truth), "test")
        for name, rows in models.items():
            change.add(new_predictions(name, rows, truth, cost=costs and costs[name]))
    return StoredPool.open(folder)


def zoo(truth, names="abcdef"):
    """Models that get worse down the list, each with its own scale of scores."""
    return {
        name: coco_results(
            truth, i, 0.85 - 0.3 * i / len(names), 0.05 + 0.06 * i / len(names), power=1 + i % 3 / 2
        )
        for i, name in enumerate(names)
    }


def write_json(path, document):
    path.write_text(json.dumps(document))
    return path
