"""The team file: everything that fusing needs, and nothing from held-out images."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated

import msgspec

from ..data.limits import MAX_TEAM_SIZE
from ..data.reading import Reading
from ..files.versioned import read_versioned
from .methods import Fusion

FORMAT_VERSION = 1


class CalibrationRecord(msgspec.Struct, frozen=True):
    scores: list[float]
    values: list[Annotated[float, msgspec.Meta(ge=0, le=1)]]

    def __post_init__(self) -> None:
        if len(self.scores) != len(self.values) or len(self.scores) < 2:
            raise ValueError("a calibration needs as many values as scores, and at least two")
        if any(a >= b for a, b in pairwise(self.scores)) or any(a > b for a, b in pairwise(self.values)):
            raise ValueError("a calibration must rise")


class MemberRecord(msgspec.Struct, frozen=True, kw_only=True):
    """
    Attributes:
        floor: Boxes with a lower raw score are left out.
        classes: The classes it knows, or None for all. It abstains on the others.
    """

    name: str
    weight: Annotated[float, msgspec.Meta(ge=0)] = 1.0
    floor: float | None = None
    classes: list[str] | None = None
    reading: Reading = Reading()
    calibration: CalibrationRecord | None = None


class ClassRecord(msgspec.Struct, frozen=True):
    id: Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
    name: str


class TeamRecord(msgspec.Struct, frozen=True, kw_only=True):
    """
    Attributes:
        threshold: The operating threshold: the fused score with the best F1.
        only: The classes that the team was chosen for, or None for all. Others are passed over.
    """

    format_version: int = FORMAT_VERSION
    fusion: str
    iou: float | None = None
    quorum: int = 1
    threshold: float | None = None
    members: Annotated[list[MemberRecord], msgspec.Meta(min_length=1, max_length=MAX_TEAM_SIZE)]
    classes: Annotated[list[ClassRecord], msgspec.Meta(min_length=1)]
    only: list[str] | None = None

    def __post_init__(self) -> None:
        Fusion.of(self.fusion, self.iou, self.quorum)
        if len({member.name for member in self.members}) < len(self.members):
            raise ValueError("two members have the same name")
        if len({entry.name for entry in self.classes}) < len(self.classes):
            raise ValueError("two classes have the same name")
        if not any(member.weight > 0 for member in self.members):
            raise ValueError("every weight is 0")
        if not all(member.reading.score_scale > 0 for member in self.members):
            raise ValueError("a score_scale is not positive")

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


def read_team(path: Path) -> TeamRecord:
    remedy = "Use the team.json that select-team wrote."
    return read_versioned(path, TeamRecord, FORMAT_VERSION, "team file", remedy)
