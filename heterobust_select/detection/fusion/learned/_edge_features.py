"""What the refinement knows about one edge of a fused box.

A member's *offset* is how far its edge lies outside the fused one, as a share of the fused box's width
or height. Its *share* is its part of the group's score. The order of the features is part of the
team file's format.
"""

from math import log

import numpy as np

from ....kernels.compiling import helper, kernel
from ...metrics.overlap import high, low
from ..apply import NO_ROW
from ._groups import Groups, Inputs, run_end

# The first four features say which edge it is: left, top, right or bottom.
LOG_LENGTH, LOG_BREADTH, TO_BORDER, SPREAD, MEDIAN, MODE, COMMON = range(4, 11)
# These follow once per member.
SHARE, SHARED_OFFSET, SIZED_OFFSET, PER_MEMBER = range(4)

#: Sides are measured in this many pixels, about the middle of the sizes that objects have.
_TYPICAL_SIDE = 64.0
#: Offsets this close together mostly agree.
_AGREEING = 0.05
#: An edge further than this share of the box from the image's border is simply far from it.
_FAR_FROM_BORDER = 0.2


def edge_feature_count(members: int) -> int:
    return COMMON + PER_MEMBER * members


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
            x[TO_BORDER] = low(high((border - box[edge]) * outwards, 0.0), _FAR_FROM_BORDER)
            n = 0
            for member in range(groups.rows.shape[1]):
                row = groups.rows[group, member]
                if row == NO_ROW:
                    continue
                offset = offsets[n] = (inputs.boxes[row, edge] - box[edge]) * outwards
                share = shares[n] = inputs.weight[row] * inputs.scores[row] / groups.scores[group]
                own = COMMON + PER_MEMBER * member
                x[own + SHARE], x[own + SHARED_OFFSET] = share, share * offset
                x[own + SIZED_OFFSET] = share * offset * (log_width + log_height)
                x[SPREAD] += share * abs(offset)
                n += 1
            if n > 1:
                x[MEDIAN], x[MODE] = _middle_offsets(offsets, shares, n)
