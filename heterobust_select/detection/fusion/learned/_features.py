"""What the refinement knows about an edge of a fused box, and what the re-scoring knows about a candidate.

The order of the features is part of the team file's format.
"""

from math import copysign, log, sqrt
from typing import NamedTuple

import numpy as np

from ....kernels.compiling import helper, kernel
from ...metrics.known import Known, find_neighbours, iou_of, own_area, shared_area
from ...metrics.overlap import BoxIndex, area, box_at, high, low
from ..methods import NO_ROW
from ._groups import Candidates, Groups, Inputs, fill_index, run_end

# An edge's first four features say which it is: left, top, right or bottom. A member's *offset* is how far
# its edge lies outside the fused one, as a share of the fused box's side. Its *share* is its part of the
# group's score.
LOG_LENGTH, LOG_BREADTH, EDGE_TO_BORDER, SPREAD, MEDIAN, MODE, EDGE_COMMON = range(4, 11)
# These follow once per member.
SHARE, SHARED_OFFSET, SIZED_OFFSET, EDGE_PER_MEMBER = range(4)

#: Sides are measured in this many pixels, about the middle of the sizes that objects have.
_TYPICAL_SIDE = 64.0
#: Offsets this close together mostly agree.
_AGREEING = 0.05
#: An edge further than this share of the box from the image's border is simply far from it.
_EDGE_FAR_FROM_BORDER = 0.2
# Most of a candidate's features are square roots of scores, which spreads out the many low ones.
# The candidate and its group: the members' summed weight, and their boxes' mean IoU with it.
START_SCORE, LOG_SCORE, IS_FUSED, GROUP_SCORE, GROUP_WEIGHT, MEAN_IOU, IOU_WITH_FUSED = range(7)
# The next features are scores of overlapping boxes times a power of the overlap, a high power for
# TIGHT. The members' boxes of its class, summed:
SUPPORT, TIGHT_SUPPORT = range(7, 9)
# Other candidates of its class: the largest term, or for ALL and OTHERS the sum. The overlap is the share
# of this box that lies in the other for INSIDE, the reverse for AROUND, and otherwise the IoU.
STRONGER, TIGHT_STRONGER, ALL_STRONGER, ALL_WEAKER = range(9, 13)
INSIDE_STRONGER, AROUND_STRONGER, AROUND_OTHERS = range(13, 16)
# Candidates of other classes.
RIVAL, ALL_RIVALS, RIVALS_SHARE = range(16, 19)
# The rest of the image. ODD_SIZE is how far its log area is from that of its class's strong boxes.
CLASS_TOP, SHARE_OF_TOP, CLASS_TOTAL, IMAGE_TOTAL, ODD_SIZE = range(19, 24)
# The box.
LOG_AREA, LOG_ASPECT, SHARE_OF_IMAGE, TO_BORDER, CENTRE_X, CENTRE_Y, COMMON = range(24, 31)
# These follow once per member: its box in the group (for a fused box), and its best overlapping boxes.
OWN_SCORE, OWN_RAW, OWN_IOU, OWN_SUPPORT, OWN_TIGHT_SUPPORT, OWN_RIVAL, PER_MEMBER = range(7)

#: Boxes that overlap a candidate less than this say too little about it to be worth finding.
NEIGHBOUR_IOU = 0.3
#: A box further than this share of the image from its border is simply far from it.
_FAR_FROM_BORDER = 0.03
#: Added to sums of scores, so that a nearly empty image gives neither a huge logarithm nor a wild mean.
_SMOOTHING = 0.01


def edge_feature_count(members: int) -> int:
    return EDGE_COMMON + EDGE_PER_MEMBER * members


@helper
def extent(boxes: np.ndarray, start: int, end: int) -> tuple[float, float]:
    """How far right and down an image's boxes reach. It stands in for the image's size, which fusing
    is not told."""
    right = bottom = 1e-9
    for row in range(start, end):
        right, bottom = high(right, boxes[row, 2]), high(bottom, boxes[row, 3])
    return right, bottom


@helper
def _middle_offsets(offsets: np.ndarray, shares: np.ndarray, n: int) -> tuple[float, float]:
    """Two averages that an outlier hardly moves: the median, and a mean that also weights each offset
    by the shares of those that agree with it."""
    median = mode = total = 0.0
    for i in range(n):
        rank, agreeing = 0, 0.0
        for j in range(n):
            if offsets[j] < offsets[i] or (offsets[j] == offsets[i] and j < i):
                rank += 1
            distance = (offsets[j] - offsets[i]) / _AGREEING
            agreeing += shares[j] / (1 + distance * distance)
        if rank == (n - 1) // 2:
            median += offsets[i] / 2
        if rank == n // 2:
            median += offsets[i] / 2
        mode += shares[i] * agreeing * offsets[i]
        total += shares[i] * agreeing
    return median, mode / total


@kernel
def edge_features(
    inputs: Inputs, groups: Groups, chosen: np.ndarray, offsets: np.ndarray, shares: np.ndarray,
    out: np.ndarray,
) -> None:  # fmt: skip
    """Describe the ``chosen`` groups, which rise and have scores above 0, in ``out``: (chosen, 4, features)
    zeros. ``offsets`` and ``shares`` are scratch memory, one entry per member."""
    start = end = 0
    right = bottom = 0.0
    for k in range(len(chosen)):
        group = chosen[k]
        while end <= groups.leader[group]:
            start, end = end, run_end(inputs.image, end, len(inputs.image))
            right, bottom = extent(inputs.boxes, start, end)
        box = groups.boxes[group]
        log_width, log_height = log((box[2] - box[0]) / _TYPICAL_SIDE), log((box[3] - box[1]) / _TYPICAL_SIDE)
        for edge in range(4):
            x, across = out[k, edge], edge % 2 == 0
            length = box[2] - box[0] if across else box[3] - box[1]
            outwards = (-1.0 if edge < 2 else 1.0) / length
            border = 0.0 if edge < 2 else right if across else bottom
            x[edge] = 1.0
            x[LOG_LENGTH], x[LOG_BREADTH] = (log_width, log_height) if across else (log_height, log_width)
            x[EDGE_TO_BORDER] = low(high((border - box[edge]) * outwards, 0.0), _EDGE_FAR_FROM_BORDER)
            n = 0
            for member in range(groups.rows.shape[1]):
                row = groups.rows[group, member]
                if row == NO_ROW:
                    continue
                offset = offsets[n] = (inputs.boxes[row, edge] - box[edge]) * outwards
                share = shares[n] = inputs.weight[row] * inputs.scores[row] / groups.scores[group]
                own = EDGE_COMMON + EDGE_PER_MEMBER * member
                x[own + SHARE], x[own + SHARED_OFFSET] = share, share * offset
                x[own + SIZED_OFFSET] = share * offset * (log_width + log_height)
                x[SPREAD] += share * abs(offset)
                n += 1
            if n > 1:
                x[MEDIAN], x[MODE] = _middle_offsets(offsets, shares, n)


class _Summary(NamedTuple):
    """Of the fused boxes of a class in an image."""

    top: float  # the highest score
    total: float  # the sum of scores
    squares: float  # the sum of squared scores
    log_areas: float  # the sum of log areas, weighted by squared score


def candidate_feature_count(members: int) -> int:
    return COMMON + PER_MEMBER * members


@helper
def _raise_to(x: np.ndarray, feature: int, value: float) -> None:
    x[np.uint64(feature)] = high(x[np.uint64(feature)], value)


@helper
def _log_area(candidates: Candidates, k: int) -> float:
    return log(high(area(box_at(candidates.boxes, k)), 1e-300))


@helper
def _summarise(candidates: Candidates, start: int, end: int) -> _Summary:
    top = total = squares = log_areas = 0.0
    for k in range(start, end):
        if candidates.row[k] == NO_ROW:
            score = candidates.scores[k]
            top, total, squares = high(top, score), total + score, squares + score * score
            log_areas += score * score * _log_area(candidates, k)
    return _Summary(top, total, squares, log_areas)


@helper
def _describe_group(
    inputs: Inputs, groups: Groups, candidates: Candidates, known: Known | None, k: int, x: np.ndarray
) -> None:
    group, box, own_row = candidates.group[k], box_at(candidates.boxes, k), candidates.row[k]
    x[START_SCORE], x[LOG_SCORE] = sqrt(candidates.scores[k]), log(candidates.scores[k])
    x[IS_FUSED] = 1.0 if own_row == NO_ROW else 0.0
    other = k  # goes through the group's candidates, from the fused one on
    while candidates.row[other] != NO_ROW:
        other -= 1
    x[GROUP_SCORE] = sqrt(groups.scores[group])
    x[IOU_WITH_FUSED] = iou_of(known, k, other, box, box_at(groups.boxes, group))
    for member in range(groups.rows.shape[1]):
        row = groups.rows[group, member]
        if row == NO_ROW:
            continue
        other += 1
        overlap = iou_of(known, k, other, box, box_at(inputs.boxes, row))
        x[GROUP_WEIGHT] += inputs.weight[row]
        x[MEAN_IOU] += overlap * inputs.weight[row] * inputs.scores[row] / groups.scores[group]
        if own_row == NO_ROW:
            own, raw = COMMON + PER_MEMBER * member, inputs.raw[row]
            x[own + OWN_SCORE], x[own + OWN_RAW] = sqrt(inputs.scores[row]), copysign(sqrt(abs(raw)), raw)
            x[own + OWN_IOU] = overlap**4


@helper
def _add_competitor(
    candidates: Candidates, known: Known | None, k: int, other: int, overlap: float, x: np.ndarray
) -> None:
    """Count in another candidate of the same class: one of the two may repeat the other."""
    box, other_box = box_at(candidates.boxes, k), box_at(candidates.boxes, other)
    shared, score = shared_area(known, k, other, box, other_box), candidates.scores[other]
    inside, around = (
        (shared / own_area(known, k, box)) ** 2,
        (shared / own_area(known, other, other_box)) ** 2,
    )
    iou2 = overlap * overlap
    x[AROUND_OTHERS] += score * around * high(1 - overlap, 0.0)
    if score > candidates.scores[k] or (score == candidates.scores[k] and other < k):
        x[ALL_STRONGER] += score * iou2
        _raise_to(x, STRONGER, score * iou2)
        _raise_to(x, TIGHT_STRONGER, score * iou2**4)
        _raise_to(x, INSIDE_STRONGER, score * inside)
        _raise_to(x, AROUND_STRONGER, score * around)
    else:
        x[ALL_WEAKER] += score * iou2


@helper
def _add_vote(inputs: Inputs, row: int, same_class: bool, overlap: float, x: np.ndarray) -> None:
    """Count in a member's own box: it supports the candidate, or names another class for its place."""
    own, score, iou2 = COMMON + PER_MEMBER * inputs.member[row], inputs.scores[row], overlap * overlap
    if same_class:
        x[SUPPORT] += inputs.weight[row] * score * iou2
        x[TIGHT_SUPPORT] += inputs.weight[row] * score * iou2**4
        _raise_to(x, own + OWN_SUPPORT, score * iou2)
        _raise_to(x, own + OWN_TIGHT_SUPPORT, score * iou2**4)
    else:
        _raise_to(x, own + OWN_RIVAL, score * iou2**2)


@helper
def _describe_neighbours(
    inputs: Inputs, candidates: Candidates, known: Known | None, k: int, start: int, end: int,
    index: BoxIndex, x: np.ndarray,
) -> None:  # fmt: skip
    """``index`` holds the image's candidates, ``start:end``."""
    box = box_at(candidates.boxes, k)
    for near in range(find_neighbours(known, k, index, start, end, box, NEIGHBOUR_IOU)):
        other = start + index.found[near]
        overlap = iou_of(known, k, other, box, box_at(candidates.boxes, other))
        if overlap < NEIGHBOUR_IOU:
            continue
        same_class = candidates.label[other] == candidates.label[k]
        if not same_class:
            x[ALL_RIVALS] += candidates.scores[other] * overlap**4
            _raise_to(x, RIVAL, candidates.scores[other] * overlap)
        elif other != k:
            _add_competitor(candidates, known, k, other, overlap, x)
        if candidates.row[other] != NO_ROW:
            _add_vote(inputs, candidates.row[other], same_class, overlap, x)

    x[RIVALS_SHARE] = x[ALL_RIVALS] / (x[ALL_RIVALS] + candidates.scores[k])
    for feature in range(SUPPORT, ALL_RIVALS + 1):
        x[feature] = sqrt(x[feature])
    for own in range(COMMON, len(x), PER_MEMBER):
        for feature in range(own + OWN_SUPPORT, own + PER_MEMBER):
            x[feature] = sqrt(x[feature])


@helper
def _describe_place(
    candidates: Candidates, k: int, same_class: _Summary, right: float, bottom: float, x: np.ndarray
) -> None:
    x1, y1, x2, y2 = box_at(candidates.boxes, k)
    log_area = _log_area(candidates, k)
    x[CLASS_TOP], x[SHARE_OF_TOP] = sqrt(same_class.top), candidates.scores[k] / same_class.top
    x[CLASS_TOTAL] = log(same_class.total + _SMOOTHING)
    x[ODD_SIZE] = abs(same_class.log_areas - same_class.squares * log_area) / (
        same_class.squares + _SMOOTHING
    )
    x[LOG_AREA], x[LOG_ASPECT] = log_area, log((x2 - x1) / (y2 - y1))
    x[SHARE_OF_IMAGE] = sqrt((x2 - x1) * (y2 - y1) / (right * bottom))
    to_border = low(low(x1, right - x2) / right, low(y1, bottom - y2) / bottom)
    x[TO_BORDER] = low(high(to_border, 0.0), _FAR_FROM_BORDER)
    x[CENTRE_X], x[CENTRE_Y] = (x1 + x2) / 2, (y1 + y2) / 2


@kernel
def candidate_features(
    inputs: Inputs, groups: Groups, candidates: Candidates, known: Known | None, chosen: np.ndarray,
    index: BoxIndex, out: np.ndarray,
) -> None:  # fmt: skip
    """Describe the ``chosen`` candidates, which rise and have scores above 0, in ``out``: (chosen,
    features) zeros."""
    start = end = cell_end = 0
    right = bottom = image_total = 0.0
    same_class = _Summary(0.0, 0.0, 0.0, 0.0)
    for place in range(len(chosen)):
        k, x = chosen[place], out[place]
        if k >= end:
            while k >= end:
                start, end = end, run_end(candidates.image, end, len(candidates.image))
            fill_index(index, candidates.boxes, start, end)
            right, bottom = extent(candidates.boxes, start, end)
            cell_end, total = start, _SMOOTHING
            for other in range(start, end):
                total += candidates.scores[other]
            image_total = log(total)
        while k >= cell_end:
            cell_start, cell_end = cell_end, run_end(candidates.label, cell_end, end)
            if k < cell_end:
                same_class = _summarise(candidates, cell_start, cell_end)
        x[IMAGE_TOTAL] = image_total
        _describe_group(inputs, groups, candidates, known, k, x)
        _describe_neighbours(inputs, candidates, known, k, start, end, index, x)
        _describe_place(candidates, k, same_class, right, bottom, x)
