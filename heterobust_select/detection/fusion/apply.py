"""Fusing boxes that are given as arrays, outside any pool."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...teams.team import Fusion
from ..data import Detections, ImageBoxes, from_xyxy, is_solid
from .gather import Stack, TeamCells, Trace
from .methods import fuse_cells, gather

#: For numbers below this, such as one image's classes, counting is several times faster than np.unique.
_MOST_COUNTED = 4096

#: Stands for a row that does not exist.
NO_ROW = -1


class CellBoxes(NamedTuple):
    """Boxes with their cell, ``image * classes + class``, and their scores before and after calibration."""

    cell: np.ndarray
    boxes: np.ndarray
    raw: np.ndarray
    scores: np.ndarray

    @classmethod
    def of_image(cls, found: ImageBoxes) -> "CellBoxes":
        """Uncalibrated. On one image, a class's position is its cell."""
        return cls(found.labels, found.boxes, found.scores, found.scores)


class FusedCells(NamedTuple):
    """Fused boxes, sorted by their cell."""

    cell: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray

    def of_image(self) -> ImageBoxes:
        return ImageBoxes(self.boxes, self.scores, self.cell)


def fuse_columns(
    fusion: Fusion, members: Sequence[CellBoxes], weights: np.ndarray, floors: np.ndarray
) -> FusedCells:
    """``weights`` are the fusion's ``class_weights``."""
    stack, cells, order, _ = _stacked(members, len(weights))
    choice = TeamCells(np.arange(len(members)), weights, floors, np.arange(len(cells)))
    batch, _ = fuse_cells(fusion, stack, choice, np.empty(len(order)))
    n = batch.offsets[-1]
    cell = cells.repeat(batch.offsets[1:] - batch.offsets[:-1])
    return FusedCells(cell, batch.boxes[:n].copy(), batch.scores[:n])


def trace_columns(
    fusion: Fusion, members: Sequence[CellBoxes], weights: np.ndarray, floors: np.ndarray
) -> np.ndarray:
    """(boxes, members) for each box of ``fuse_columns``, the strongest row of each member in it, or -1."""
    stack, cells, order, member = _stacked(members, len(weights))
    settings = (
        TeamCells(np.arange(len(members)), weights, floors, np.arange(len(cells))),
        np.empty(len(order)),
    )
    # Gathering row numbers in place of boxes tells which row lands where in the batch.
    numbered = stack._replace(boxes=np.repeat(order.astype(np.float64), 4).reshape(-1, 4))
    batch, _ = gather(fusion, numbered, *settings)
    rows = batch.boxes[: batch.offsets[-1], 0].astype(np.int64)
    trace = Trace(np.full(len(rows), NO_ROW), np.full(len(rows), NO_ROW))
    batch, _ = fuse_cells(fusion, stack, *settings, trace)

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


def _stacked(members: Sequence[CellBoxes], classes: int) -> tuple[Stack, np.ndarray, np.ndarray, np.ndarray]:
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


def as_detections(image_ids: Sequence[str], class_names: Sequence[str], fused: FusedCells) -> Detections:
    """Image by image, strongest first."""
    image, label = np.divmod(fused.cell, max(len(class_names), 1))
    order = np.lexsort((-fused.scores, image))
    boxes, sizes = from_xyxy(fused.boxes[order])
    return Detections(image_ids, class_names, image[order], label[order], boxes, sizes, fused.scores[order])
