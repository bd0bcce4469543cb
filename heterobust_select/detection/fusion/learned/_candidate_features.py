"""What the re-scoring knows about a candidate.

Most features are square roots of scores, which spreads out the many low ones. The order of the
features is part of the team file's format.
"""

from math import copysign, log, sqrt
from typing import NamedTuple

import numpy as np

from ....kernels.compiling import helper, kernel
from ...metrics.overlap import BoxIndex, area, box_at, find_overlaps, high, intersection, iou, low
from ..apply import NO_ROW
from ._edge_features import extent
from ._groups import Candidates, Groups, Inputs, fill_index, run_end

# The candidate and its group: the members' summed weight, and their boxes' mean IoU with it.
SCORE, LOG_SCORE, IS_FUSED, GROUP_SCORE, GROUP_WEIGHT, MEAN_IOU, IOU_WITH_FUSED = range(7)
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
def _describe_group(inputs: Inputs, groups: Groups, candidates: Candidates, k: int, x: np.ndarray) -> None:
    group, box, own_row = candidates.group[k], box_at(candidates.boxes, k), candidates.row[k]
    x[SCORE], x[LOG_SCORE] = sqrt(candidates.scores[k]), log(candidates.scores[k])
    x[IS_FUSED] = 1.0 if own_row == NO_ROW else 0.0
    x[GROUP_SCORE], x[IOU_WITH_FUSED] = sqrt(groups.scores[group]), iou(box, box_at(groups.boxes, group))
    for member in range(groups.rows.shape[1]):
        row = groups.rows[group, member]
        if row == NO_ROW:
            continue
        overlap = iou(box, box_at(inputs.boxes, row))
        x[GROUP_WEIGHT] += inputs.weight[row]
        x[MEAN_IOU] += overlap * inputs.weight[row] * inputs.scores[row] / groups.scores[group]
        if own_row == NO_ROW:
            own, raw = COMMON + PER_MEMBER * member, inputs.raw[row]
            x[own + OWN_SCORE], x[own + OWN_RAW] = sqrt(inputs.scores[row]), copysign(sqrt(abs(raw)), raw)
            x[own + OWN_IOU] = overlap**4


@helper
def _add_competitor(candidates: Candidates, k: int, other: int, overlap: float, x: np.ndarray) -> None:
    """Count in another candidate of the same class: one of the two may repeat the other."""
    box, other_box = box_at(candidates.boxes, k), box_at(candidates.boxes, other)
    shared, score, iou2 = intersection(box, other_box), candidates.scores[other], overlap * overlap
    inside, around = (shared / area(box)) ** 2, (shared / area(other_box)) ** 2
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
    inputs: Inputs, candidates: Candidates, k: int, start: int, end: int, index: BoxIndex, x: np.ndarray
) -> None:
    """``index`` holds the image's candidates, ``start:end``."""
    box = box_at(candidates.boxes, k)
    for near in range(find_overlaps(index, end - start, box, NEIGHBOUR_IOU)):
        other = start + index.found[near]
        overlap = iou(box, box_at(candidates.boxes, other))
        if overlap < NEIGHBOUR_IOU:
            continue
        same_class = candidates.label[other] == candidates.label[k]
        if not same_class:
            x[ALL_RIVALS] += candidates.scores[other] * overlap**4
            _raise_to(x, RIVAL, candidates.scores[other] * overlap)
        elif other != k:
            _add_competitor(candidates, k, other, overlap, x)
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
    inputs: Inputs, groups: Groups, candidates: Candidates, chosen: np.ndarray, index: BoxIndex,
    out: np.ndarray,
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
        _describe_group(inputs, groups, candidates, k, x)
        _describe_neighbours(inputs, candidates, k, start, end, index, x)
        _describe_place(candidates, k, same_class, right, bottom, x)
