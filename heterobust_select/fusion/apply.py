"""Fusing boxes that are given as arrays, outside any pool."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.boxes import from_xyxy, is_solid
from ..data.detections import Detections
from ._gather import Choice, Stack, Trace
from .methods import Fusion

#: For numbers below this, such as one image's classes, counting is several times faster than np.unique.
_MOST_COUNTED = 4096

#: Stands for a row that does not exist.
NO_ROW = -1

#: One image of one model: class positions, boxes and scaled scores.
Part = tuple[np.ndarray, np.ndarray, np.ndarray]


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
    stack, cells, order, _ = _stacked(members, len(weights))
    choice = Choice(np.arange(len(members)), weights, floors, np.arange(len(cells)))
    batch, _ = fusion.fuse(stack, choice, np.empty(len(order)))
    n = batch.offsets[-1]
    return cells.repeat(batch.offsets[1:] - batch.offsets[:-1]), batch.boxes[:n].copy(), batch.scores[:n]


def trace_columns(
    fusion: Fusion, members: Sequence[Columns], weights: np.ndarray, floors: np.ndarray
) -> np.ndarray:
    """(boxes, members) for each box of ``fuse_columns``, the strongest row of each member in it, or -1."""
    stack, cells, order, member = _stacked(members, len(weights))
    settings = Choice(np.arange(len(members)), weights, floors, np.arange(len(cells))), np.empty(len(order))
    # Gathering row numbers in place of boxes tells which row lands where in the batch.
    numbered = stack._replace(boxes=np.repeat(order.astype(np.float64), 4).reshape(-1, 4))
    batch, _ = fusion.gather(numbered, *settings)
    rows = batch.boxes[: batch.offsets[-1], 0].astype(np.int64)
    trace = Trace(np.full(len(rows), NO_ROW), np.full(len(rows), NO_ROW))
    batch, _ = fusion.fuse(stack, *settings, trace)

    member = member[rows]
    rows -= np.cumsum([0, *(len(columns.raw) for columns in members)])[member]
    sources = np.full((batch.offsets[-1], len(members)), NO_ROW)
    for outputs in trace:
        used = outputs != NO_ROW
        places, first = np.unique((outputs * len(members) + member)[used], return_index=True)
        sources.put(places, rows[used][first])
    return sources


def distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct whole numbers, sorted, and each value's position among them."""
    if not (len(values) and values[values.argmin()] >= 0 and values[values.argmax()] < _MOST_COUNTED):
        return np.unique(values, return_inverse=True)
    counts = np.bincount(values)
    (found,) = counts.nonzero()
    counts[found] = np.arange(len(found))
    return found, counts[values]


def _stacked(members: Sequence[Columns], classes: int) -> tuple[Stack, np.ndarray, np.ndarray, np.ndarray]:
    """The stack, its cells, and of the members' joined rows, those that it holds and each one's member."""
    cell, boxes, raw, scores = (np.concatenate(column) for column in zip(*members, strict=True))
    member = np.arange(len(members)).repeat([len(columns.raw) for columns in members])
    cells, place = distinct(cell)
    place += member * len(cells)
    order = np.lexsort((-raw, place))
    order = order[is_solid(boxes)[order]]
    starts = place[order].searchsorted(np.arange(len(members) * len(cells) + 1))
    stack = Stack(boxes.take(order, axis=0), raw[order], scores[order], starts, cells % classes)
    return stack, cells, order, member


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
