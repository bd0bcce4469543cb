"""What people do today: ensemble-boxes image by image, then a COCO evaluator."""

import contextlib
import io
import time
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np
from common import data
from ensemble_boxes import weighted_boxes_fusion

from heterobust_select.data.boxes import from_xyxy
from heterobust_select.data.detections import Detections
from heterobust_select.pool.stored import StoredPool

EVALUATORS = ("pycocotools", "ultrafast_pycocotools", "hotcoco")

Inputs = dict[int, tuple[list[np.ndarray], list[np.ndarray], list[np.ndarray]]]


def prepare(pool: StoredPool, names: Sequence[str], images: np.ndarray | None = None) -> Inputs:
    """Per image, the members' boxes in 0-1, scores and labels. This is never timed."""
    truth = pool.truth
    inputs: Inputs = {i: ([], [], []) for i in range(len(truth.image_ids)) if images is None or images[i]}
    for name in names:
        found = pool.detections(name)
        image, label = truth.locate(found)
        order = np.argsort(image, kind="stable")
        starts = np.searchsorted(image[order], np.arange(len(truth.image_ids) + 1))
        for i, (boxes, scores, labels) in inputs.items():
            rows = order[starts[i] : starts[i + 1]]
            boxes.append(found.boxes[rows] / np.tile(truth.image_sizes[i], 2))
            scores.append(found.scores[rows])
            labels.append(label[rows])
    return inputs


def fuse(pool: StoredPool, inputs: Inputs, **options: Any) -> Detections:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about every box that it clips
        fused = [weighted_boxes_fusion(*columns, **options) for columns in inputs.values()]
    image = np.repeat(list(inputs), [len(scores) for _, scores, _ in fused])
    boxes, scores, labels = (np.concatenate(column) for column in zip(*fused, strict=True))
    boxes = from_xyxy(boxes * np.tile(pool.truth.image_sizes[image], 2))
    return Detections(pool.truth.image_ids, pool.truth.class_names, image, labels.astype(int), *boxes, scores)


def evaluate(library: str, pool: StoredPool, found: Detections) -> tuple[float, float]:
    """mAP on the 1,000 COCO images, and the seconds it took. Loading the truth is not timed."""
    reference = library == "pycocotools"
    coco = import_module("pycocotools.coco" if reference else library).COCO
    cocoeval = import_module("pycocotools.cocoeval" if reference else library).COCOeval
    image, label = pool.truth.locate(found)
    columns = (
        np.array(pool.truth.image_ids, int)[image].tolist(),
        pool.truth.class_ids[label].tolist(),
        np.hstack([found.boxes[:, :2], found.sizes]).tolist(),
        found.scores.tolist(),
    )
    keys = ("image_id", "category_id", "bbox", "score")
    results = [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]
    with contextlib.redirect_stdout(io.StringIO()):
        truth = coco(str(data() / "coco/truth-1000.json"))
        start = time.perf_counter()
        run = cocoeval(truth, truth.loadRes(results), "bbox")
        run.evaluate()
        run.accumulate()
        run.summarize()
        return 100 * float(run.stats[0]), time.perf_counter() - start
