"""Fusing boxes that are given as arrays, outside any pool."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.boxes import from_xyxy, is_solid
from ..data.detections import Detections
from ._gather import Stack
from .methods import Fusion


class Columns(NamedTuple):
    """Boxes with their cell: ``image * classes + class``."""

    cell: np.ndarray
    boxes: np.ndarray
    raw: np.ndarray
    scores: np.ndarray


def fuse_columns(
    fusion: Fusion, members: Sequence[Columns], weights: np.ndarray, floors: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fused ``(cell, boxes, scores)``, by cell. ``weights`` are the fusion's ``class_weights``."""
    cell, boxes, raw, scores = (np.concatenate(column) for column in zip(*members, strict=True))
    member = np.repeat(np.arange(len(members)), [len(columns.raw) for columns in members])
    cells, place = np.unique(cell, return_inverse=True)
    place += member * len(cells)
    order = np.lexsort((-raw, place))
    order = order[is_solid(boxes)[order]]
    starts = np.searchsorted(place[order], np.arange(len(members) * len(cells) + 1))
    stack = Stack(boxes.take(order, axis=0), raw[order], scores[order], starts, cells % len(weights))
    batch, _ = fusion.fuse(
        stack, np.arange(len(members)), weights, floors, np.arange(len(cells)), np.empty(len(order))
    )
    n = batch.offsets[-1]
    return np.repeat(cells, batch.offsets[1:] - batch.offsets[:-1]), batch.boxes[:n].copy(), batch.scores[:n]


def as_detections(
    image_ids: Sequence[str],
    class_names: Sequence[str],
    cell: np.ndarray,
    boxes: np.ndarray,
    scores: np.ndarray,
) -> Detections:
    """Fused columns as detections: image by image, strongest first."""
    image, label = np.divmod(cell, max(len(class_names), 1))
    order = np.lexsort((-scores, image))
    return Detections(
        image_ids, class_names, image[order], label[order], *from_xyxy(boxes[order]), scores[order]
    )
