"""The chance that a box is right, which puts models' scores on one scale, and the doubt that follows."""

from functools import cached_property
from itertools import pairwise

import msgspec
import numpy as np

from ...data.arrays import isotonic_levels
from ...teams.teamfile import Share
from ..metrics.matches import Matches

# The share of the output that follows the raw score, so that the map is nowhere flat.
_TILT = 1e-3


class Calibration(msgspec.Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """A strictly increasing map into (0, 1): straight lines between the knots, and a tail at each end.

    Attributes:
        scores: The knots' raw scores.
        values: What they map to.
    """

    scores: list[float]
    values: list[Share]

    def __post_init__(self) -> None:
        if len(self.scores) != len(self.values) or len(self.scores) < 2:
            raise ValueError("a calibration needs as many values as scores, and at least two")
        if any(a >= b for a, b in pairwise(self.scores)) or any(a > b for a, b in pairwise(self.values)):
            raise ValueError("a calibration must rise")

    @cached_property
    def _knots(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.scores), np.array(self.values)

    def __call__(self, raw: np.ndarray) -> np.ndarray:
        scores, values = self._knots
        result = np.interp(raw, scores, values, left=-1.0, right=-1.0)
        if not np.count_nonzero(result < 0):
            return result
        first, last = scores[0], scores[-1]
        below, above = raw < first, raw > last
        result[below] = values[0] / (1 + (first - raw[below]) / (last - first))
        result[above] = 1 - (1 - values[-1]) / (1 + (raw[above] - last) / (last - first))
        return result

    @classmethod
    def fit(cls, matches: Matches) -> "Calibration":
        """Isotonic regression of the share of IoU thresholds at which a detection is a true positive."""
        counted = matches.ignored != matches.metric.everywhere
        if not counted.any():
            return cls([0.0, 1.0], [_TILT, 1 - _TILT])
        shares = np.bitwise_count(matches.hit[counted]) / len(matches.metric.thresholds)
        distinct, which, repeats = np.unique(matches.scores[counted], return_inverse=True, return_counts=True)
        starts, levels = isotonic_levels(np.bincount(which, shares), repeats)
        centres = np.add.reduceat(distinct * repeats, starts) / np.add.reduceat(repeats, starts)
        centres = np.clip(centres, distinct[starts], distinct[np.append(starts[1:], len(distinct)) - 1])
        # One knot in the middle of each level, instead of a step: steps would tie scores that differ.
        first, last = distinct[0], distinct[-1]
        if first == last:
            first -= max(abs(first), 1.0)
        knots = np.unique([first, *centres, last])
        tilt = 0.01 + (knots - first) / (last - first)
        values = (1 - 2 * _TILT) * np.interp(knots, centres, levels) + _TILT * tilt
        return cls(knots.tolist(), values.tolist())


def box_doubt(
    image: np.ndarray, label: np.ndarray, scores: np.ndarray, class_weights: np.ndarray, images: int
) -> np.ndarray:
    """(images,) the weighted sum of p (1 - p) over each image's boxes, whose scores p are calibrated.

    Unweighted, it is the variance of the number of boxes that are right.
    """
    return np.bincount(image, class_weights[label] * scores * (1 - scores), images)
