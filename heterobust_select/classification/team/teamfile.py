"""The team file of a team of classifiers."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from ...data.errors import InputError, some, unknown
from ...data.limits import MAX_TEAM_SIZE
from ...data.options import LEARNED
from ...teams.precision import PrecisionCurve
from ...teams.teamfile import ClassRecord, Share, TeamRecord
from ..data import ClassReading
from ..fusion.averaging import FIXED_FUSIONS
from ..fusion.calibration import ClassCalibration

_OLDEST_VERSION = 2
#: Far above any fitted coefficient of a pooling, and low enough that no logit overflows.
_LARGEST_COEFFICIENT = 1e4
#: Weights only count in proportion. This keeps their sum finite.
_LARGEST_WEIGHT = 1e12

Coefficient = Annotated[float, msgspec.Meta(ge=-_LARGEST_COEFFICIENT, le=_LARGEST_COEFFICIENT)]


class ClassifierRecord(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One member. ``runner`` says how ``run`` ran it, and is None if it was imported."""

    name: str
    weight: Annotated[float, msgspec.Meta(ge=0, le=_LARGEST_WEIGHT)] = 1.0
    calibration: ClassCalibration | None = None
    runner: dict[str, str | int | float | bool | None] | None = None
    reading: ClassReading


class ClassifierCascadeSection(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The first stage of a cascade of classifiers. The rest of the file holds for the images that go on.

    Attributes:
        weights, fusion, pooling: The first stage, as a team. Its members keep their calibrations.
        cut: An image goes on if one minus the first stage's confidence is higher.
        share: The share of the selection images that went on.
    """

    weights: dict[str, Annotated[float, msgspec.Meta(gt=0, le=_LARGEST_WEIGHT)]]
    fusion: str
    pooling: list[Coefficient] | None = None
    cut: Share
    share: Share


class ClassifierTeamRecord(TeamRecord, frozen=True, kw_only=True):
    """The whole file.

    Attributes:
        pooling: A learned fusion's coefficients: one for each member with a weight, in the order of their
            names, and one for their average.
    """

    format_version: Annotated[int, msgspec.Meta(ge=_OLDEST_VERSION)] = _OLDEST_VERSION
    task: Literal["classification"] = "classification"
    fusion: str
    pooling: list[Coefficient] | None = None
    members: Annotated[list[ClassifierRecord], msgspec.Meta(min_length=1, max_length=MAX_TEAM_SIZE)]
    classes: Annotated[list[ClassRecord], msgspec.Meta(min_length=2)]
    cascade: ClassifierCascadeSection | None = None
    precision: PrecisionCurve | None = None

    def __post_init__(self) -> None:
        if self.fusion not in (*FIXED_FUSIONS, LEARNED):
            raise unknown("fusion for classifiers:", self.fusion, (*FIXED_FUSIONS, LEARNED))
        names = {entry.name for entry in self.classes}
        super().__post_init__()
        for member in self.members:
            if stray := [name for name in member.reading.classes if name not in names]:
                raise ValueError(
                    f"'{member.name}' has the classes {some(map(repr, stray), 3)}, which 'classes' lacks; to "
                    "rename a class, replace its name everywhere in the file"
                )
        active = len(self.active_members)
        if (self.fusion == LEARNED) != (self.pooling is not None):
            raise ValueError("the fusion 'learned' and 'pooling' go together")
        if self.pooling is not None and len(self.pooling) != active + 1:
            raise ValueError(f"'pooling' needs {active + 1} coefficients for {active} members")
        if self.cascade:
            self.check_first_stage(self.cascade.weights)
            self.first_stage(self.cascade)

    def encode(self) -> bytes:
        by_name = sorted(self.members, key=lambda member: member.name)
        return TeamRecord.encode(replace(self, members=by_name))

    def check_edits(self, path: Path) -> None:
        """A file is written with its members by name, so another order shows that one was renamed."""
        for stage in (self, *([self.first_stage(self.cascade)] if self.cascade else ())):
            listed = [member.name for member in stage.members if member.weight > 0]
            if stage.pooling is not None and listed != sorted(listed):
                raise InputError(
                    f"{path}: 'pooling' goes in the order of the members' names, and {some(listed)} are not "
                    "in that order, so a renamed member would get another's coefficient. Choose a name that "
                    "keeps its place, or sort 'members' by name and move each one's coefficient with it."
                )

    def first_stage(self, cascade: ClassifierCascadeSection) -> "ClassifierTeamRecord":
        """A cascade's first stage, as a team of its own."""
        weights = cascade.weights
        members = [replace(m, weight=weights[m.name]) for m in self.members if m.name in weights]
        return ClassifierTeamRecord(
            fusion=cascade.fusion, pooling=cascade.pooling, members=members, classes=self.classes
        )
