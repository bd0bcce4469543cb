"""A team of detectors as a stage of a cascade: its calibrated matches, and its doubt."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np

from ...scoring.candidate import Candidate
from ..fusion.calibration import Calibration, box_doubt
from ..metrics.evaluator import Evaluator
from ..metrics.matches import Matches, join_matches

#: Many cascades share a stage, so the matches of this many stages are kept.
_STAGES_KEPT = 12


class DetectionStages:
    """The stages of the cascades that a search tries, with what they share kept.

    Args:
        match: Gives a fixed team's matches on the images of a mask, under a condition.

    Attributes:
        class_weights: (classes,) how much a box of each class counts in the metric, and so in the doubt.
    """

    def __init__(
        self,
        match: Callable[[Candidate, np.ndarray, str], Matches],
        conditions: Sequence[str],
        evaluator: Evaluator,
        selection: np.ndarray,
    ) -> None:
        self._match, self._conditions, self._selection = match, conditions, selection
        labels = evaluator.object_label[selection[evaluator.object_image]]
        objects = np.bincount(labels, minlength=len(evaluator.classes))
        # mAP gives each class the same weight, and an F score each object.
        self.class_weights = np.ones(len(objects)) if evaluator.metric.beta else 1 / (objects + 1.0)
        self._calibrations: dict[Candidate, Calibration | None] = {}
        # These two take a mask of images as bytes, which can be a key.
        self._matches, self._doubt = lru_cache(_STAGES_KEPT)(self._calibrated_matches), cache(self._new_doubt)

    def calibration(self, team: Candidate) -> Calibration | None:
        """From the team's scores to the chance that a box is right. A learned fusion gives that already."""
        if team not in self._calibrations:
            self._matches(team, self._selection.tobytes())
        return self._calibrations[team]

    def doubt(self, team: Candidate, images: np.ndarray) -> np.ndarray:
        return self._doubt(team, images.tobytes())

    def spliced(
        self, first: Candidate, full: Candidate, images: np.ndarray, goes_on: np.ndarray, condition: int
    ) -> Matches:
        """The full team's matches on the images that go on, and the first stage's on the others."""
        early, late = (self._matches(team, images.tobytes())[condition] for team in (first, full))
        return join_matches([early.on(~goes_on, all_objects=True), late.on(goes_on, all_objects=True)])

    def _calibrated_matches(self, team: Candidate, mask: bytes) -> list[Matches]:
        images = np.frombuffer(mask, bool)
        matches = [self._match(team, images, condition) for condition in self._conditions]
        if team not in self._calibrations and np.array_equal(images, self._selection):
            self._calibrations[team] = None if team.learned else Calibration.fit(matches[0])
        calibration = self.calibration(team)
        return [replace(one, scores=calibration(one.scores)) for one in matches] if calibration else matches

    def _new_doubt(self, team: Candidate, mask: bytes) -> np.ndarray:
        """Never out of fold: the cut must fit the doubt of the very team that is deployed."""
        images = np.frombuffer(mask, bool)
        if team.learned and not (images & ~team.learned.images).any():
            team = replace(team, learned=replace(team.learned, images=np.zeros_like(images)))
        doubt = [
            box_doubt(one.image, one.labels(), one.scores, self.class_weights, len(images))
            for one in self._matches(team, mask)
        ]
        return np.where(images, doubt, np.nan)
