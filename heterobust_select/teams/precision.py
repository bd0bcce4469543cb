"""From the share of a team's output that must be right, to the score from which to keep it."""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from ..data.arrays import isotonic_levels

#: A curve has the exact threshold for each of these precisions. One between them gets that of the next.
_LEVELS = np.append(np.arange(1, 200) / 200, [0.999, 1])
# 0.95 * 20 must not come out above 19.
_SLACK = 1 - 1e-12


class AtThreshold(NamedTuple):
    """What is ``kept`` from a threshold on. A share of nothing is None."""

    threshold: float
    precision: float | None
    recall: float | None
    kept: int

    @classmethod
    def of(cls, threshold: float, kept: int, right: int, objects: int) -> "AtThreshold":
        return cls(threshold, right / kept if kept else None, right / objects if objects else None, kept)


class Outcomes(NamedTuple):
    """A team's detections or labels on some images, and the number of ``objects`` that there are to find."""

    scores: np.ndarray
    is_right: np.ndarray
    objects: int

    def at_threshold(self, threshold: float) -> AtThreshold:
        kept = self.scores >= threshold
        return AtThreshold.of(threshold, int(kept.sum()), int(self.is_right[kept].sum()), self.objects)


class PrecisionCurve(msgspec.Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """At rising thresholds, how much of the output was ``kept`` where the team was chosen, and how much of
    that was ``right``."""

    thresholds: list[float]
    kept: list[int]
    right: list[int]
    objects: int

    def __post_init__(self) -> None:
        if not len(self.thresholds) == len(self.kept) == len(self.right) > 0:
            raise ValueError("'precision' needs as many thresholds as counts, and at least one")
        points = list(zip(self.thresholds, self.kept, self.right, strict=True))
        if not all(a[0] < b[0] and a[1] > b[1] and a[2] >= b[2] for a, b in pairwise(points)):
            raise ValueError("the thresholds of 'precision' must rise, and its counts fall")
        if not all(0 <= right <= min(kept, self.objects) and kept > 0 for _, kept, right in points):
            raise ValueError("'precision' has more that is right than is kept, or than there are objects")
        if self.objects < 1:
            raise ValueError("'precision' needs at least one object")

    @classmethod
    def of(cls, outcomes: Outcomes | None) -> "PrecisionCurve | None":
        if outcomes is None or not (len(outcomes.scores) and outcomes.objects):
            return None
        scores, of_right = np.sort(outcomes.scores), np.sort(outcomes.scores[outcomes.is_right])
        firsts = np.flatnonzero(np.diff(scores, prepend=-np.inf))
        thresholds, kept = scores[firsts], len(scores) - firsts
        right = len(of_right) - np.searchsorted(of_right, thresholds)
        # A threshold at a wrong output's score only lets that in. The lowest is kept for ``chance``.
        useful = np.append(True, np.diff(right, append=0)[1:] < 0)
        thresholds, kept, right = thresholds[useful], kept[useful], right[useful]
        best_so_far = np.maximum.accumulate(right / kept)
        at = np.searchsorted(best_so_far, np.minimum(_LEVELS * _SLACK, best_so_far[-1]))
        at = np.unique([0, min(1, len(kept) - 1), *at])
        return cls(thresholds[at].tolist(), kept[at].tolist(), right[at].tolist(), outcomes.objects)

    @property
    def points(self) -> list[AtThreshold]:
        points = zip(self.thresholds, self.kept, self.right, strict=True)
        return [AtThreshold.of(*point, self.objects) for point in points]

    def at_precision(self, precision: float) -> AtThreshold | None:
        """Of the points that reach it, if any do, the most precise of those with the highest recall."""
        reaching = (point for point in self.points if (point.precision or 0) >= precision * _SLACK)
        return max(reaching, key=lambda point: (point.recall, point.threshold), default=None)

    def chance(self, scores: np.ndarray) -> np.ndarray:
        """That output with each of these scores is right."""
        return np.interp(scores, *self._chances)

    @cached_property
    def _chances(self) -> tuple[np.ndarray, np.ndarray]:
        """The share that is right between each threshold and the next, made to rise."""
        kept, right = (-np.diff(counts, append=0) for counts in (self.kept, self.right))
        middles = np.add(self.thresholds, [*self.thresholds[1:], self.thresholds[-1]]) / 2
        starts, levels = isotonic_levels(right, kept)
        return middles, levels.repeat(np.diff(starts, append=len(kept)))
