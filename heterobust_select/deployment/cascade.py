"""A cascade of detectors: a first stage on every image, and the full team where that is in doubt."""

import warnings
from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from ..data.detections import Detections
from ..data.errors import count, some
from ..fusion.doubt import box_doubt
from .fused import FusedBoxes
from .member import calibration_of
from .sections import CascadeSection
from .stages import first_stage_alone_notice, second_stage_missing
from .team import DetectorTeam, Threshold
from .teamfile import TeamRecord


def detector_team(record: TeamRecord) -> DetectorTeam:
    """A cascade, if that is what the record holds."""
    return DetectorCascade(record, record.cascade) if record.cascade else DetectorTeam(record)


class DetectorCascade(DetectorTeam):
    """What it inherits is the full team, which fuses the images that go on.

    An image that does not go on gets the first stage's boxes even if the other members' are at hand, so the
    result is the same whoever ran the members. Without a member of the first stage, every image goes on.
    """

    def __init__(self, record: TeamRecord, cascade: CascadeSection) -> None:
        super().__init__(record, calibration_of(cascade.full_calibration))
        self._first = DetectorTeam(
            record.first_stage(cascade), calibration_of(cascade.first_calibration), self.members
        )
        self._second = [name for name in self.members if name not in self._first.members]
        self._class_weights, self._cut = np.array(cascade.class_weights), cascade.cut

    @property
    def stages(self) -> list[list[str]]:
        return [self._first.members, list(self._second)]

    def needs(self, outputs: Mapping[str, Any]) -> list[str]:
        absent = self.absent(outputs)
        if of_first := [name for name in absent if name not in self._second]:
            return of_first
        return absent if absent and self.goes_on(outputs) else []

    def goes_on(self, outputs: Mapping[str, Any]) -> bool:
        """Whether the image of the first stage's outputs needs the second stage."""
        label, _, scores = self._first.fuse_unchecked(outputs)
        return bool(box_doubt(np.zeros_like(label), label, scores, self._class_weights, 1)[0] > self._cut)

    def images_going_on(self, outputs: Mapping[str, Detections]) -> list[str]:
        """The ids of the images that need the second stage. The inputs are as for ``fuse_detections``."""
        early = self._first.fuse_detections(self._of_first_stage(outputs))
        return [early.image_ids[i] for i in np.flatnonzero(self._in_doubt(early)).tolist()]

    def fuse(
        self, outputs: Mapping[str, Any], *, threshold: Threshold = None, allow_missing: bool = False
    ) -> FusedBoxes:
        absent, cut = self.absent(outputs), self.cut(threshold)
        if self._has_first_stage(outputs):
            goes_on = self.goes_on(outputs)
            if goes_on and absent and not allow_missing:
                raise second_stage_missing(absent, "this image")
            if goes_on and absent == self._second:
                warnings.warn(self.without_members_notice(outputs), stacklevel=3)
            if not goes_on or absent == self._second:
                early = self._of_first_stage(outputs)
                return self._first.fuse(early, threshold=cut, allow_missing=allow_missing)
        return super().fuse(outputs, threshold=cut, allow_missing=allow_missing)

    def fuse_detections(
        self, outputs: Mapping[str, Detections], *, threshold: Threshold = None, allow_missing: bool = False
    ) -> Detections:
        """The second stage's detections need cover only the images that go on."""
        absent, cut = self.absent(outputs), self.cut(threshold)
        if not self._has_first_stage(outputs):
            return super().fuse_detections(outputs, threshold=cut, allow_missing=allow_missing)
        early = self._first.fuse_detections(self._of_first_stage(outputs), allow_missing=allow_missing)
        in_doubt, kept = self._in_doubt(early), early.scores >= cut
        going_on = [early.image_ids[i] for i in np.flatnonzero(in_doubt).tolist()]
        if going_on and absent and not allow_missing:
            raise second_stage_missing(absent, f"{count(len(going_on), 'image')} ({some(going_on, 3)})")
        if not going_on or absent == self._second:
            return early.take(kept)
        late = super().fuse_detections(
            {name: found.on_images(going_on) for name, found in outputs.items()},
            threshold=cut,
            allow_missing=allow_missing,
        )
        both = Detections.join([early.take(kept & ~in_doubt[early.image]), late])
        return both.take(np.argsort(both.image, kind="stable"))

    def without_members_notice(self, present: Container[str]) -> str:
        if [name for name in self.members if name not in present] == self._second:
            return first_stage_alone_notice(self._second)
        return super().without_members_notice(present)

    def cut(self, threshold: Threshold, present: Container[str] | None = None) -> float:
        """One threshold serves both stages, whoever is present."""
        return super().cut(threshold)

    def _has_first_stage(self, outputs: Mapping[str, Any]) -> bool:
        return all(name in outputs for name in self._first.members)

    def _of_first_stage(self, outputs: Mapping[str, Any]) -> dict[str, Any]:
        return {name: outputs[name] for name in self._first.members if name in outputs}

    def _in_doubt(self, early: Detections) -> np.ndarray:
        """A mask of the ``image_ids`` of the first stage's fused detections."""
        doubt = box_doubt(early.image, early.label, early.scores, self._class_weights, len(early.image_ids))
        return doubt > self._cut
