"""The fixed rule that learned fusion starts from: groups of boxes, and the candidates they give."""

from typing import NamedTuple

import numpy as np

from ....data.arrays import LARGEST_COORDINATE
from ....kernels.compiling import helper, kernel
from ...metrics.known import Known, find_neighbours, iou_of
from ...metrics.overlap import Box, BoxIndex, box_at, clear, high, iou, low, put, set_box
from ..methods import NO_ROW

#: Boxes of different members are taken for one object from this IoU on.
GROUP_IOU = 0.5
#: A box with a lower starting score is not worth a network's time. A fused one stays as it is, and a
#: member's own is left out of the result, since its fused box stands for it.
LOWEST_SCORE = 0.002
#: No edge moves further than this share of the side, so that a box cannot turn inside out.
LARGEST_SHIFT = 0.3


class Inputs(NamedTuple):
    """The members' N boxes on some whole images, by cell and falling ``weight * score``."""

    image: np.ndarray  # (N,)
    label: np.ndarray  # (N,)
    member: np.ndarray  # (N,)
    boxes: np.ndarray  # (N, 4)
    raw: np.ndarray  # (N,) scores as the members gave them
    scores: np.ndarray  # (N,) calibrated
    weight: np.ndarray  # (N,) the member's weight in this class


class Groups(NamedTuple):
    """G groups with at most one box of each of M members, in the order of their strongest boxes."""

    leader: np.ndarray  # (G,) the row of the strongest box
    rows: np.ndarray  # (G, M) each member's row, or NO_ROW
    boxes: np.ndarray  # (G, 4) the fused box
    scores: np.ndarray  # (G,) the weighted sum of the members' scores


class Candidates(NamedTuple):
    """Every group's fused box, followed by the boxes it was made from unless it is too weak to matter."""

    group: np.ndarray  # (K,)
    row: np.ndarray  # (K,) the input row, or NO_ROW for a fused box
    image: np.ndarray  # (K,)
    label: np.ndarray  # (K,)
    boxes: np.ndarray  # (K, 4)
    scores: np.ndarray  # (K,) the starting score


@helper
def run_end(values: np.ndarray, start: int, limit: int) -> int:
    """Where the run of equal values that begins at ``start`` ends, at ``limit`` at the latest."""
    end = start + 1
    while end < limit and values[end] == values[start]:
        end += 1
    return end


@helper
def fill_index(index: BoxIndex, boxes: np.ndarray, start: int, end: int) -> None:
    clear(index, boxes, start, end)
    for row in range(start, end):
        put(index, row - start, box_at(boxes, row))


@helper
def _usable(box: Box) -> bool:
    """Rounding can flatten a box that is tiny beside its coordinates."""
    return (
        -LARGEST_COORDINATE <= box[0] < box[2] <= LARGEST_COORDINATE
        and -LARGEST_COORDINATE <= box[1] < box[3] <= LARGEST_COORDINATE
    )


@helper
def _average(inputs: Inputs, groups: Groups, group: int) -> None:
    total = x1 = y1 = x2 = y2 = 0.0
    for member in range(groups.rows.shape[1]):
        row = groups.rows[group, member]
        if row != NO_ROW:
            score, box = inputs.weight[row] * inputs.scores[row], box_at(inputs.boxes, row)
            x1, y1 = x1 + score * box[0], y1 + score * box[1]
            x2, y2 = x2 + score * box[2], y2 + score * box[3]
            total += score
    mean = (x1 / total, y1 / total, x2 / total, y2 / total)
    set_box(groups.boxes, group, mean if _usable(mean) else box_at(inputs.boxes, groups.leader[group]))
    groups.scores[group] = low(total, 1.0)


@kernel
def group_boxes(inputs: Inputs, known: Known | None, index: BoxIndex, free: np.ndarray, out: Groups) -> int:
    """In each cell, the strongest free box takes every other member's strongest free box that overlaps
    it by ``GROUP_IOU``. ``free`` is True for every row to begin with. Returns the number of groups."""
    groups = start = end = image_end = 0
    for leader in range(len(free)):
        if leader == image_end:
            image_end = run_end(inputs.image, leader, len(free))
        if leader == end:
            start, end = leader, run_end(inputs.label, leader, image_end)
            fill_index(index, inputs.boxes, start, end)
        if not free[leader]:
            continue
        for member in range(out.rows.shape[1]):
            out.rows[groups, member] = NO_ROW
        out.leader[groups] = out.rows[groups, inputs.member[leader]] = leader
        free[leader] = False
        box = box_at(inputs.boxes, leader)
        for near in range(find_neighbours(known, leader, index, start, end, box, GROUP_IOU)):
            row = start + index.found[near]
            wanted = free[row] and out.rows[groups, inputs.member[row]] == NO_ROW
            if wanted and iou_of(known, leader, row, box, box_at(inputs.boxes, row)) >= GROUP_IOU:
                out.rows[groups, inputs.member[row]] = row
                free[row] = False
        _average(inputs, out, groups)
        groups += 1
    return groups


@helper
def _limited(shift: float) -> float:
    return low(high(shift, -LARGEST_SHIFT), LARGEST_SHIFT)


@kernel
def move_edges(boxes: np.ndarray, chosen: np.ndarray, shifts: np.ndarray) -> None:
    """Move the edges of the ``chosen`` boxes outwards by (chosen, 4) shares of their width or height."""
    for k in range(len(chosen)):
        x1, y1, x2, y2 = box_at(boxes, chosen[k])
        left, top, right, bottom = box_at(shifts, k)
        width, height = x2 - x1, y2 - y1
        moved = (
            x1 - _limited(left) * width,
            y1 - _limited(top) * height,
            x2 + _limited(right) * width,
            y2 + _limited(bottom) * height,
        )
        if _usable(moved):
            set_box(boxes, chosen[k], moved)


@kernel
def list_candidates(inputs: Inputs, groups: Groups, fits: np.ndarray | None, out: Candidates) -> int:
    """A fused box starts with its group's score. A member's box starts with its weighted score times
    one minus its IoU with the fused box: the more it differs, the more it is worth as a second guess.
    For outlines, ``fits`` has that IoU of each input. Returns the number of candidates."""
    k = 0
    for group in range(len(groups.leader)):
        first, fused = k, box_at(groups.boxes, group)
        out.row[k], out.scores[k] = NO_ROW, groups.scores[group]
        set_box(out.boxes, k, fused)
        k += 1
        for member in range(groups.rows.shape[1]):
            row = groups.rows[group, member]
            if row != NO_ROW and groups.scores[group] >= LOWEST_SCORE:
                box = box_at(inputs.boxes, row)
                out.row[k] = row
                fit = iou(box, fused) if fits is None else fits[row]
                out.scores[k] = inputs.weight[row] * inputs.scores[row] * high(1 - fit, 0.0)
                set_box(out.boxes, k, box)
                k += 1
        leader = groups.leader[group]
        for same in range(first, k):
            out.group[same], out.image[same] = group, inputs.image[leader]
            out.label[same] = inputs.label[leader]
    return k
