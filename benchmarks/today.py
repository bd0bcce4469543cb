"""What people do today: ensemble-boxes image by image."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from ensemble_boxes import weighted_boxes_fusion

from heterobust_select.detection.data import Detections, from_xyxy
from heterobust_select.detection.storage import DetectorPool

Inputs = dict[int, tuple[list[np.ndarray], list[np.ndarray], list[np.ndarray]]]


def prepare(pool: DetectorPool, names: Sequence[str], images: np.ndarray | None = None) -> Inputs:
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


def fuse(pool: DetectorPool, inputs: Inputs, **options: Any) -> Detections:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about every box that it clips
        fused = [weighted_boxes_fusion(*columns, **options) for columns in inputs.values()]
    image = np.repeat(list(inputs), [len(scores) for _, scores, _ in fused])
    boxes, scores, labels = (np.concatenate(column) for column in zip(*fused, strict=True))
    truth = pool.truth
    corners, sizes = from_xyxy(boxes * np.tile(truth.image_sizes[image], 2))
    return Detections(truth.image_ids, truth.class_names, image, labels.astype(int), corners, sizes, scores)
