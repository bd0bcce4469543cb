"""pycocotools' own summary, for those who want its 12 figures."""

import contextlib
import io
from typing import Any

import numpy as np

from ..data.detections import Detections
from ..data.truth import Truth
from .evaluator import Evaluator

OFFICIAL = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl")


def official_figures(evaluator: Evaluator, output: Detections, images: np.ndarray) -> dict[str, float | None]:
    """In points, on the images of a mask. None where no object has the size in question."""
    from pycocotools.cocoeval import COCOeval

    truth = evaluator.truth
    image, label = truth.locate(output)
    rows = label >= 0
    # A difficult object is ignored, and matches only once. To pycocotools, that is a negative area.
    objects = {"area": np.where(truth.difficult, -1.0, truth.area), "iscrowd": truth.crowd.astype(int)}
    results = {"area": output.sizes[rows].prod(axis=1), "score": output.scores[rows]}
    with contextlib.redirect_stdout(io.StringIO()):
        run = COCOeval(
            _coco_index(truth, truth.image, truth.label, truth.boxes, truth.sizes, objects),
            _coco_index(truth, image[rows], label[rows], output.boxes[rows], output.sizes[rows], results),
            "bbox",
        )
        run.params.imgIds = np.flatnonzero(images).tolist()
        run.params.catIds = np.flatnonzero(evaluator.classes).tolist()
        run.evaluate()
        run.accumulate()
        run.summarize()
    return {name: None if v < 0 else 100 * float(v) for name, v in zip(OFFICIAL, run.stats, strict=True)}


def _coco_index(
    truth: Truth,
    image: np.ndarray,
    label: np.ndarray,
    boxes: np.ndarray,
    sizes: np.ndarray,
    extra: dict[str, Any],
) -> Any:
    """A pycocotools index, built directly: ``loadRes`` fails on an empty list, and id 0 reads as no match."""
    from pycocotools.coco import COCO

    columns = {"id": np.arange(len(image)) + 1, "image_id": image, "category_id": label, **extra}
    columns["bbox"] = np.hstack([boxes[:, :2], sizes])
    index = COCO()
    index.dataset = {
        "images": [{"id": i} for i in range(len(truth.image_ids))],
        "categories": [{"id": c} for c in range(len(truth.class_names))],
        "annotations": [
            dict(zip(columns, row, strict=True))
            for row in zip(*(c.tolist() for c in columns.values()), strict=True)
        ],
    }
    index.createIndex()
    return index
