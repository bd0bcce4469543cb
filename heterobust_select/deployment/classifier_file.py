"""The team file of a team of classifiers."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from ..classification.averaging import FIXED_FUSIONS
from ..classification.calibration import ClassCalibration
from ..classification.fusing import LARGEST_COEFFICIENT
from ..data.class_reading import ClassReading
from ..data.errors import some, unknown
from ..data.labels import CLASSIFICATION
from ..data.limits import MAX_TEAM_SIZE
from ..data.options import LEARNED
from ..files.versioned import read_versioned
from .sections import Share, check_first_stage
from .teamfile import FORMAT_VERSION, ClassRecord

CLASSIFIER_VERSION = 2
#: Weights only count in proportion. This keeps their sum finite.
_LARGEST_WEIGHT = 1e12
_REMEDY = "Use the team.json that select-team wrote."

Coefficient = Annotated[float, msgspec.Meta(ge=-LARGEST_COEFFICIENT, le=LARGEST_COEFFICIENT)]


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


class ClassifierTeamRecord(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """
    Attributes:
        pooling: A learned fusion's coefficients: one for each member with a weight, in the order of their
            names, and one for their average.
    """

    format_version: Annotated[int, msgspec.Meta(ge=CLASSIFIER_VERSION)] = CLASSIFIER_VERSION
    task: Literal["classification"] = "classification"
    fusion: str
    pooling: list[Coefficient] | None = None
    members: Annotated[list[ClassifierRecord], msgspec.Meta(min_length=1, max_length=MAX_TEAM_SIZE)]
    classes: Annotated[list[ClassRecord], msgspec.Meta(min_length=2)]
    cascade: ClassifierCascadeSection | None = None

    def __post_init__(self) -> None:
        if self.fusion not in (*FIXED_FUSIONS, LEARNED):
            raise unknown("fusion for classifiers:", self.fusion, (*FIXED_FUSIONS, LEARNED))
        names = {entry.name for entry in self.classes}
        if len({member.name for member in self.members}) < len(self.members):
            raise ValueError("two members have the same name")
        if min(len(names), len({entry.id for entry in self.classes})) < len(self.classes):
            raise ValueError("two classes have the same name or id")
        for member in self.members:
            if stray := [name for name in member.reading.classes if name not in names]:
                raise ValueError(
                    f"'{member.name}' has the classes {some(map(repr, stray), 3)}, which 'classes' lacks; to "
                    "rename a class, replace its name everywhere in the file"
                )
        active = sum(member.weight > 0 for member in self.members)
        if not active:
            raise ValueError("every weight is 0")
        if (self.fusion == LEARNED) != (self.pooling is not None):
            raise ValueError("the fusion 'learned' and 'pooling' go together")
        if self.pooling is not None and len(self.pooling) != active + 1:
            raise ValueError(f"'pooling' needs {active + 1} coefficients for {active} members")
        if self.cascade:
            everyone = [member.name for member in self.members if member.weight > 0]
            check_first_stage(self.cascade.weights, everyone, self.format_version)
            self.first_stage(self.cascade)

    def first_stage(self, cascade: ClassifierCascadeSection) -> "ClassifierTeamRecord":
        """A cascade's first stage, as a team of its own."""
        members = [
            replace(m, weight=cascade.weights[m.name]) for m in self.members if m.name in cascade.weights
        ]
        return ClassifierTeamRecord(
            fusion=cascade.fusion, pooling=cascade.pooling, members=members, classes=self.classes
        )

    def encode(self) -> bytes:
        content = msgspec.to_builtins(self)
        if self.cascade is None:  # earlier releases refuse a field that they do not know
            del content["cascade"]
        return msgspec.json.format(msgspec.json.encode(content), indent=1) + b"\n"


class _Task(msgspec.Struct):
    task: str | None = None


def read_classifier_team(path: Path) -> ClassifierTeamRecord | None:
    """None if the file is that of a team of detectors."""
    if read_versioned(path, _Task, FORMAT_VERSION, "team file", _REMEDY).task != CLASSIFICATION:
        return None
    return read_versioned(path, ClassifierTeamRecord, FORMAT_VERSION, "team file", _REMEDY)
