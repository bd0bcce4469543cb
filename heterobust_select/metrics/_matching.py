"""Matching detections to objects, cell by cell, at every IoU threshold at once.

A detection's outcome is two bit masks with one bit per threshold: ``hit`` (a true positive) and
``ignored`` (neither true nor false).
"""

from typing import NamedTuple

import numpy as np

from ..kernels.compiling import helper, kernel
from ..kernels.overlap import (
    Box,
    BoxIndex,
    box_at,
    clear,
    disregard_area,
    find_overlaps,
    high,
    intersection,
    low,
    put,
)
from ..kernels.sorting import sort_falling

#: pycocotools ignores what has an area below 0 or above this.
LARGEST_AREA = 1e10


class Objects(NamedTuple):
    """The truth's objects, sorted by cell."""

    boxes: np.ndarray  # (N, 4)
    area: np.ndarray  # (N,) as the metric's IoU counts it
    ignored: np.ndarray  # (N,)
    crowd: np.ndarray  # (N,) may be matched any number of times


class Outcome(NamedTuple):
    """What matching writes."""

    hit: np.ndarray  # per detection
    ignored: np.ndarray  # per detection
    found_by: np.ndarray  # per object: the detection matched at the first threshold. Empty if not wanted
    found_iou: np.ndarray  # per object: its IoU


class MatchScratch(NamedTuple):
    """Scratch memory."""

    keys: np.ndarray  # to sort the detections of a cell
    rows: np.ndarray  # the same
    overlaps: np.ndarray  # the objects of a cell
    taken: np.ndarray  # the same: thresholds at which each is matched already


@helper
def _measured(boxes: np.ndarray, sizes: np.ndarray, row: int, voc: bool) -> tuple[Box, float]:
    """A detection's corners and area, rounded exactly as the metric's reference rounds them."""
    x1, y1, x2, y2 = box_at(boxes, row)
    if voc:
        return (x1, y1, x2, y2), (x2 - x1 + 1) * (y2 - y1 + 1)
    width, height = (sizes[row, 0], sizes[row, 1]) if len(sizes) else (x2 - x1, y2 - y1)
    return (x1, y1, x1 + width, y1 + height), width * height


@helper
def _padded(box: Box, voc: bool) -> Box:
    """VOC's boxes include their last pixel."""
    return box[0], box[1], box[2] + voc, box[3] + voc


@helper
def _overlap(box: Box, own_area: float, objects: Objects, row: int, voc: bool) -> float:
    other = box_at(objects.boxes, row)
    if voc:
        width = low(box[2], other[2]) - high(box[0], other[0]) + 1
        shared = high(width, 0.0) * high(low(box[3], other[3]) - high(box[1], other[1]) + 1, 0.0)
    else:
        shared = intersection(box, other)
    return shared / (own_area if objects.crowd[row] else own_area + objects.area[row] - shared)


@helper
def _claim_coco(
    row: int, near: int, first: int, objects: Objects, thresholds: np.ndarray, index: BoxIndex,
    room: MatchScratch, out: Outcome,
) -> None:  # fmt: skip
    """At each threshold take the free object with the largest IoU, ignored objects last."""
    unmatched = (1 << len(thresholds)) - 1
    for _ in range(near):
        best = -1
        for k in range(near):
            if room.overlaps[k] >= thresholds[0]:
                if best < 0:
                    best = k
                    continue
                this, that = (
                    objects.ignored[first + index.found[k]],
                    objects.ignored[first + index.found[best]],
                )
                if this < that or (this == that and room.overlaps[k] >= room.overlaps[best]):
                    best = k
        if best < 0:
            return
        slot, overlap = index.found[best], room.overlaps[best]
        room.overlaps[best] = 0.0
        reached = 0
        for t in range(len(thresholds)):
            reached += overlap >= thresholds[t]
        won = ((1 << reached) - 1) & unmatched & ~room.taken[slot]
        unmatched &= ~won
        if not objects.crowd[first + slot]:
            room.taken[slot] |= won
        if objects.ignored[first + slot]:
            out.ignored[row] |= won
        else:
            out.hit[row] |= won
            out.ignored[row] &= ~won
        if len(out.found_by) and won & 1 and out.found_by[first + slot] < 0:
            out.found_by[first + slot], out.found_iou[first + slot] = row, overlap


@helper
def _claim_voc(
    row: int,
    near: int,
    first: int,
    objects: Objects,
    threshold: float,
    index: BoxIndex,
    room: MatchScratch,
    out: Outcome,
) -> None:
    """Only the object with the largest IoU counts, even if it is taken."""
    best = 0
    for k in range(1, near):
        if room.overlaps[k] > room.overlaps[best]:
            best = k
    slot = index.found[best]
    if room.overlaps[best] < threshold:
        return
    if objects.ignored[first + slot]:
        out.ignored[row] = 1
    elif not room.taken[slot]:
        out.hit[row] = 1
    if len(out.found_by) and not room.taken[slot]:
        out.found_by[first + slot], out.found_iou[first + slot] = row, room.overlaps[best]
    room.taken[slot] = 1


@kernel
def match_cells(
    boxes: np.ndarray,
    sizes: np.ndarray,
    scores: np.ndarray,
    offsets: np.ndarray,
    spans: np.ndarray,
    objects: Objects,
    thresholds: np.ndarray,
    voc: bool,
    max_dets: int,
    index: BoxIndex,
    room: MatchScratch,
    out: Outcome,
) -> None:
    """Cell c holds detections ``offsets[c]:offsets[c + 1]``, in any order, and objects
    ``spans[c, 0]:spans[c, 1]``. ``sizes`` may be empty, and is then taken from the corners."""
    everywhere = (1 << len(thresholds)) - 1
    for row in range(offsets[0], offsets[-1]):
        own_area = _measured(boxes, sizes, row, False)[1]
        out.hit[row] = 0
        out.ignored[row] = 0 if voc or 0 <= own_area <= LARGEST_AREA else everywhere
    for cell in range(len(spans)):
        start, end, first, last = offsets[cell], offsets[cell + 1], spans[cell, 0], spans[cell, 1]
        n = end - start
        if n == 0 or (first == last and n <= max_dets):
            continue
        for k in range(n):
            room.keys[k], room.rows[k] = scores[start + k], start + k
        ranked = n > max_dets
        if ranked:
            sort_falling(room.keys, room.rows, n)
            for k in range(max_dets, n):
                out.ignored[room.rows[k]] = everywhere
            n = max_dets

        clear(index, objects.boxes, first, last)
        for slot in range(last - first):
            put(index, slot, _padded(box_at(objects.boxes, first + slot), voc))
            room.taken[slot] = 0
            if objects.crowd[first + slot]:
                disregard_area(index, slot)

        # Most detections are near no object, and their order does not matter.
        near_objects = 0
        for k in range(n):
            row = room.rows[k]
            room.keys[near_objects], room.rows[near_objects] = room.keys[k], row
            near_objects += (
                find_overlaps(index, last - first, _padded(box_at(boxes, row), voc), thresholds[0]) > 0
            )
        if not ranked:
            sort_falling(room.keys, room.rows, near_objects)

        for k in range(near_objects):
            row = room.rows[k]
            near = find_overlaps(index, last - first, _padded(box_at(boxes, row), voc), thresholds[0])
            box, own_area = _measured(boxes, sizes, row, voc)
            for j in range(near):
                room.overlaps[j] = _overlap(box, own_area, objects, first + index.found[j], voc)
            if voc:
                _claim_voc(row, near, first, objects, thresholds[0], index, room, out)
            else:
                _claim_coco(row, near, first, objects, thresholds, index, room, out)
