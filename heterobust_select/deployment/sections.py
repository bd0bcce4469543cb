"""The parts of a team file that hold what was fitted: calibrations, a learned fusion, a cascade."""

from collections.abc import Collection
from itertools import pairwise
from typing import Annotated

import msgspec

from ..data.errors import some
from ..learning.learned_record import LearnedRecord

CASCADE_VERSION = 3

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class CalibrationRecord(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    scores: list[float]
    values: list[Share]

    def __post_init__(self) -> None:
        if len(self.scores) != len(self.values) or len(self.scores) < 2:
            raise ValueError("a calibration needs as many values as scores, and at least two")
        if any(a >= b for a, b in pairwise(self.scores)) or any(a > b for a, b in pairwise(self.values)):
            raise ValueError("a calibration must rise")


class LearnedSection(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """
    Attributes:
        members: The names that it was fitted for, sorted. The fit's features go in this order.
        fallback_threshold: The operating threshold of consensus, which fuses when a member is missing.
    """

    members: list[str]
    fallback_threshold: float | None
    fit: LearnedRecord


class StageMember(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a member of the first stage has there, in place of its weight and calibration in the full team."""

    name: str
    weight: Annotated[float, msgspec.Meta(gt=0)] = 1.0
    calibration: CalibrationRecord | None = None


class CascadeSection(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The first stage of a cascade of detectors. The rest of the file holds for the images that go on.

    Attributes:
        members, fusion, iou, quorum, learned: The first stage, as a team.
        first_calibration, full_calibration: Put the two stages' fused scores on one scale. A learned fusion's
            are on it already.
        class_weights: In the order of the team's classes, how much a box of each adds to the doubt.
        cut: An image goes on if the first stage's doubt is higher.
        share: The share of the selection images that went on.
    """

    members: list[StageMember]
    fusion: str
    iou: float | None = None
    quorum: int = 1
    learned: LearnedSection | None = None
    first_calibration: CalibrationRecord | None = None
    full_calibration: CalibrationRecord | None = None
    class_weights: list[Annotated[float, msgspec.Meta(ge=0)]]
    cut: Annotated[float, msgspec.Meta(ge=0)]
    share: Share


def check_first_stage(first: Collection[str], everyone: Collection[str], version: int) -> None:
    """Raises ValueError. ``everyone`` are the team's members that have a weight."""
    if version < CASCADE_VERSION:
        raise ValueError(f"a cascade needs format version {CASCADE_VERSION}")
    if not first or len(set(first)) < len(first) or not set(first) < set(everyone):
        raise ValueError(
            f"the first stage must have some of {some(everyone)}, once each, and leave one to the second "
            f"stage; it has {some(first) or 'none'}"
        )
