"""The fastest ways to fuse and score one team with other libraries, each used as leanly as it allows."""

import contextlib
import io
import os
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
import today
from common import data
from ensemble_boxes import weighted_boxes_fusion, weighted_boxes_fusion_experimental

from heterobust_select.detection.data import is_solid
from heterobust_select.detection.storage import DetectorPool

os.environ["RAYON_NUM_THREADS"] = "1"  # the evaluators are written in Rust, and would use every core

#: One image's fused boxes in 0-1, scores and class positions.
Fused = tuple[np.ndarray, np.ndarray, np.ndarray]
_WBF_IOU = 0.55


def cleaned(inputs: today.Inputs) -> today.Inputs:
    """Clipped to the image and without empty boxes, so that no peer needs to check. This is never timed."""
    result = {}
    for image, (boxes, scores, labels) in inputs.items():
        clipped = [own.clip(0, 1) for own in boxes]
        kept = [is_solid(own) for own in clipped]
        result[image] = tuple(
            [own[rows] for own, rows in zip(column, kept, strict=True)]
            for column in (clipped, scores, labels)
        )
    return result


def _ensemble_boxes(function: Callable[..., Fused], inputs: today.Inputs) -> Callable[[], list[Fused]]:
    return lambda: [function(*columns, iou_thr=_WBF_IOU) for columns in inputs.values()]


def _supervision(inputs: today.Inputs) -> Callable[[], list[Fused]]:
    from supervision import Detections

    images = [
        [
            Detections(boxes, None, scores, labels.astype(int))
            for boxes, scores, labels in zip(*x, strict=True)
        ]
        for x in inputs.values()
    ]
    fused = lambda: (Detections.fuse(*members, threshold=_WBF_IOU) for members in images)  # noqa: E731
    return lambda: [(one.xyxy, one.confidence, one.class_id) for one in fused()]


def _libreyolo(inputs: today.Inputs) -> Callable[[], list[Fused]]:
    import torch
    from libreyolo.ops import wbf_seeded

    torch.set_num_threads(1)

    def stacked(boxes: list[np.ndarray], scores: list[np.ndarray], labels: list[np.ndarray]) -> list[Any]:
        member = np.arange(len(boxes)).repeat(list(map(len, boxes)))
        numbers = (torch.tensor(np.concatenate(own), dtype=torch.float32) for own in (boxes, scores))
        return [*numbers, torch.tensor(np.concatenate(labels), dtype=torch.int64), torch.tensor(member)]

    images = [(stacked(*columns), len(columns[0])) for columns in inputs.values()]
    return lambda: [
        tuple(own.numpy() for own in wbf_seeded(*tensors, num_models=members, iou_thr=_WBF_IOU))
        for tensors, members in images
    ]


#: ``speed.py per_team`` checks this.
FASTEST_FUSER = "LibreYOLO's wbf_seeded"
EXPERIMENTAL = "ensemble-boxes' weighted_boxes_fusion_experimental"
#: Each takes the inputs, converts them to its library's form, and returns the job to time.
FUSERS = {
    "ensemble-boxes' weighted_boxes_fusion": partial(_ensemble_boxes, weighted_boxes_fusion),
    FASTEST_FUSER: _libreyolo,
    EXPERIMENTAL: partial(_ensemble_boxes, partial(weighted_boxes_fusion_experimental, skip_checks=True)),
    "supervision's Detections.fuse": _supervision,
}


def as_results(pool: DetectorPool, images: list[int], fused: list[Fused]) -> np.ndarray:
    """Rows of image id, x, y, width, height, score and category id, which all three evaluators take."""
    image = np.repeat(images, [len(scores) for _, scores, _ in fused])
    boxes, scores, labels = map(np.concatenate, zip(*fused, strict=True))
    boxes = boxes * np.tile(pool.truth.image_sizes[image], 2)
    ids, categories = np.array(pool.truth.image_ids, int)[image], pool.truth.class_ids[labels.astype(int)]
    return np.column_stack([ids, boxes[:, :2], boxes[:, 2:] - boxes[:, :2], scores, categories])


@cache
def _like_pycocotools(library: str) -> Callable[[np.ndarray], float]:
    module = import_module(library)
    truth = module.COCO(str(data() / "coco/truth-1000.json"))

    def evaluate(results: np.ndarray) -> float:
        run = module.COCOeval(truth, truth.loadRes(results), "bbox")
        settings = run.params  # mAP needs one of the four ranges of area, and one of the three limits
        settings.areaRng, settings.areaRngLbl, settings.maxDets = [[0, 1e10]], ["all"], [100]
        run.params = settings
        run.evaluate()
        run.accumulate()
        precision = np.asarray(run.eval["precision"])
        return 100 * float(precision[precision > -1].mean())

    return evaluate


@cache
def _vernier() -> Callable[[np.ndarray], float]:
    from vernier.instance import Bbox, CocoDataset, Evaluator

    truth = CocoDataset.from_json((data() / "coco/truth-1000.json").read_bytes())
    evaluator = Evaluator(iou=Bbox(), parity_mode="strict")
    return lambda results: 100 * float(evaluator.evaluate(truth, results, num_threads=1).stats[0])


#: Each loads the truth, and returns the function to time, from results to mAP.
EVALUATORS = {
    "ultrafast-pycocotools": partial(_like_pycocotools, "ultrafast_pycocotools"),
    "hotcoco": partial(_like_pycocotools, "hotcoco"),
    "vernier": _vernier,
}


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """CPU seconds and the result, with the libraries' chatter silenced."""
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        start = time.process_time()
        result = work(*arguments)
        return time.process_time() - start, result
