"""Matching detections to objects, cell by cell, at every IoU threshold at once.

A detection's outcome is two bit masks with one bit per threshold: ``hit`` (a true positive) and
``ignored`` (neither true nor false).
"""

from typing import NamedTuple

import numpy as np

from ...kernels.compiling import helper, kernel, signed, unsigned
from ...kernels.intrinsics import lowest_bit
from ...kernels.sorting import cut_for, sort_falling
from .known import Known
from .overlap import (
    Box,
    BoxIndex,
    box_at,
    clear,
    disregard_area,
    find_overlaps,
    high,
    intersection,
    low,
    may_overlap,
    put,
)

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


class Matcher(NamedTuple):
    """The truth and the metric's rules, with scratch memory."""

    objects: Objects
    thresholds: np.ndarray
    voc: bool
    max_dets: int
    box_index: BoxIndex
    workspace: MatchScratch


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
    workspace: MatchScratch, out: Outcome,
) -> None:  # fmt: skip
    """At each threshold take the free object with the largest IoU, ignored objects last."""
    unmatched = (1 << len(thresholds)) - 1
    for _ in range(near):
        best, overlap, is_ignored = -1, 0.0, True
        for k in range(near):
            this, ignored = workspace.overlaps[k], objects.ignored[unsigned(first + index.found[k])]
            ahead = (this >= thresholds[0]) & (
                (ignored < is_ignored) | ((ignored == is_ignored) & (this >= overlap))
            )
            best, overlap, is_ignored = (k, this, ignored) if ahead else (best, overlap, is_ignored)
        if best < 0:
            return
        slot = index.found[unsigned(best)]
        workspace.overlaps[unsigned(best)] = 0.0
        free = unmatched & ~workspace.taken[unsigned(slot)]
        # Most often a stronger detection has taken the object at all thresholds that this one reaches.
        if not free or overlap < thresholds[unsigned(lowest_bit(free))]:
            continue
        reached = 0
        for t in range(len(thresholds)):
            reached += overlap >= thresholds[t]
        won = ((1 << reached) - 1) & free
        unmatched &= ~won
        if not objects.crowd[first + slot]:
            workspace.taken[slot] |= won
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
    workspace: MatchScratch,
    out: Outcome,
) -> None:
    """Only the object with the largest IoU counts, even if it is taken."""
    best = 0
    for k in range(1, near):
        if workspace.overlaps[k] > workspace.overlaps[best]:
            best = k
    slot = index.found[best]
    if workspace.overlaps[best] < threshold:
        return
    if objects.ignored[first + slot]:
        out.ignored[row] = 1
    elif not workspace.taken[slot]:
        out.hit[row] = 1
    if len(out.found_by) and not workspace.taken[slot]:
        out.found_by[first + slot], out.found_iou[first + slot] = row, workspace.overlaps[best]
    workspace.taken[slot] = 1


@helper
def _strongest(
    scores: np.ndarray,
    start: int,
    end: int,
    most: int,
    everywhere: int,
    workspace: MatchScratch,
    out: Outcome,
) -> int:
    """List in ``workspace.rows`` the ``most`` strongest rows of ``start:end``, rising, and ignore the others.
    Among equals, the earlier rows count. Returns how many are listed."""
    if end - start <= most:
        for k in range(end - start):
            workspace.rows[k] = start + k
        return end - start
    cut, ties = cut_for(scores, start, end, most)
    n = 0
    for first in range(start, end, 64):
        bits = 0
        for k in range(min(end - first, 64)):
            row = unsigned(first + k)
            ties -= scores[row] == cut
            counts = (scores[row] > cut) | ((scores[row] == cut) & (ties >= 0))
            out.ignored[row] |= 0 if counts else everywhere
            bits |= counts << k
        while bits:
            workspace.rows[unsigned(n)] = first + lowest_bit(bits)
            n, bits = n + 1, bits & bits - 1
    return n


@helper
def _near_objects(boxes: np.ndarray, scores: np.ndarray, n: int, objects: int, matcher: Matcher) -> int:
    """Of the first ``n`` of ``workspace.rows``, keep those that may match one of the ``objects`` in the
    index, and sort them by score. Most detections are near no object, and their order does not matter."""
    keys, rows, lowest, kept = (
        matcher.workspace.keys,
        matcher.workspace.rows,
        matcher.thresholds[0],
        signed(0),
    )
    for first in range(0, n, 64):
        bits = 0
        for k in range(min(n - first, 64)):
            box = _padded(box_at(boxes, rows[unsigned(first + k)]), matcher.voc)
            bits |= may_overlap(matcher.box_index, objects, box, lowest) << k
        while bits:
            row = rows[unsigned(first + lowest_bit(bits))]
            keys[unsigned(kept)], rows[unsigned(kept)] = scores[unsigned(row)], row
            kept, bits = kept + 1, bits & bits - 1
    sort_falling(keys, rows, kept)
    return kept


@kernel
def match_cells(
    boxes: np.ndarray,
    sizes: np.ndarray,
    scores: np.ndarray,
    offsets: np.ndarray,
    spans: np.ndarray,
    matcher: Matcher,
    out: Outcome,
) -> None:
    """Cell c holds detections ``offsets[c]:offsets[c + 1]``, in any order, and objects
    ``spans[c, 0]:spans[c, 1]``. ``sizes`` may be empty, and is then taken from the corners."""
    objects, thresholds, voc, max_dets, index, workspace = matcher
    everywhere, lowest = (1 << len(thresholds)) - 1, thresholds[0]
    for row in range(unsigned(offsets[0]), unsigned(offsets[len(spans)])):
        out.hit[row] = out.ignored[row] = 0
    for row in range(unsigned(offsets[0]), unsigned(offsets[0 if voc else len(spans)])):
        if not 0 <= _measured(boxes, sizes, row, voc)[1] <= LARGEST_AREA:
            out.ignored[row] = everywhere
    for cell in range(len(spans)):
        start, end, first, last = offsets[cell], offsets[cell + 1], spans[cell, 0], spans[cell, 1]
        if start == end or (first == last and end - start <= max_dets):
            continue
        n = _strongest(scores, start, end, max_dets, everywhere, workspace, out)
        if first == last:
            continue

        clear(index, objects.boxes, first, last)
        for slot in range(last - first):
            put(index, slot, _padded(box_at(objects.boxes, first + slot), voc))
            workspace.taken[slot] = 0
            if objects.crowd[first + slot]:
                disregard_area(index, slot)

        for k in range(_near_objects(boxes, scores, n, last - first, matcher)):
            row = unsigned(workspace.rows[k])
            near = find_overlaps(index, last - first, _padded(box_at(boxes, row), voc), lowest)
            box, own_area = _measured(boxes, sizes, row, voc)
            for j in range(near):
                workspace.overlaps[j] = _overlap(
                    box, own_area, objects, unsigned(first + index.found[j]), voc
                )
            if not voc:
                _claim_coco(row, near, first, objects, thresholds, index, workspace, out)
            elif near:
                _claim_voc(row, near, first, objects, lowest, index, workspace, out)


@kernel
def match_known(
    known: Known, rows: np.ndarray, scores: np.ndarray, offsets: np.ndarray, spans: np.ndarray,
    matcher: Matcher, out: Outcome,
) -> None:  # fmt: skip
    """``match_cells`` for detections that are these ``rows`` of ``known``. ``out`` begins with zeros."""
    objects, thresholds, voc, max_dets, index, workspace = matcher
    everywhere = (1 << len(thresholds)) - 1
    for cell in range(len(spans)):
        start, end, first, last = offsets[cell], offsets[cell + 1], spans[cell, 0], spans[cell, 1]
        if start == end or (first == last and end - start <= max_dets):
            continue
        n = signed(0)
        for k in range(_strongest(scores, start, end, max_dets, everywhere, workspace, out)):
            row = workspace.rows[k]
            if known.starts[rows[row]] < known.starts[rows[row] + 1]:
                workspace.keys[n], workspace.rows[n] = scores[row], row
                n += 1
        sort_falling(workspace.keys, workspace.rows, n)
        for slot in range(last - first):
            workspace.taken[slot] = 0
        for k in range(n):
            row = unsigned(workspace.rows[k])
            own_area, at = known.areas[rows[row]], known.starts[rows[row]]
            near = known.starts[rows[row] + 1] - at
            for j in range(near):
                other, shared = known.others[at + j], known.shared[at + j]
                union = own_area if objects.crowd[other] else own_area + objects.area[other] - shared
                index.found[j], workspace.overlaps[j] = other - first, shared / union
            if voc:
                _claim_voc(row, near, first, objects, thresholds[0], index, workspace, out)
            else:
                _claim_coco(row, near, first, objects, thresholds, index, workspace, out)
