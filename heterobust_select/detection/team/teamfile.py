"""The team file of detectors: everything that fusing needs, and nothing from held-out images."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec.structs import replace

from ...data.errors import InputError, some, unknown, warn
from ...data.limits import MAX_TEAM_SIZE
from ...data.names import ClassIndex
from ...data.options import BOXES, DEFAULT_FUSION, LEARNED, Shape
from ...teams.precision import PrecisionCurve
from ...teams.team import Fusion
from ...teams.teamfile import (
    FIRST_VERSION,
    LEARNED_VERSION,
    MISSING_MEMBERS_VERSION,
    SHAPE_VERSION,
    ClassRecord,
    Share,
    TeamRecord,
)
from ..data import Reading
from ..fusion.calibration import Calibration
from ..fusion.learned.record import LearnedRecord
from ..fusion.methods import box_fusion

#: A quorum above the number of members asks for all of them, so any that fits a machine word is valid.
_LARGEST_QUORUM = 2**64 - 1


class LearnedSection(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A learned fusion, and whom it is for.

    Attributes:
        members: The names that it was fitted for, sorted. The fit's features go in this order.
        fallback_threshold: The operating threshold of consensus, which fuses when too few members are there.
    """

    members: list[str]
    fallback_threshold: float | None
    fit: LearnedRecord


class StageMember(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a member of the first stage has there, in place of its weight and calibration in the full team."""

    name: str
    weight: Annotated[float, msgspec.Meta(gt=0)] = 1.0
    calibration: Calibration | None = None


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
    first_calibration: Calibration | None = None
    full_calibration: Calibration | None = None
    class_weights: list[Annotated[float, msgspec.Meta(ge=0)]]
    cut: Annotated[float, msgspec.Meta(ge=0)]
    share: Share


class DetectorRecord(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One member.

    Attributes:
        floor: Boxes with a lower raw score are left out.
        classes: The classes it knows, or None for all. It abstains on the others.
        runner: How ``run`` ran it, as the pool has it but with ``~`` for the home folder.
        in_shares: Its pool's boxes were in 0-1, for want of image sizes.
    """

    name: str
    weight: Annotated[float, msgspec.Meta(ge=0)] = 1.0
    floor: float | None = None
    classes: list[str] | None = None
    reading: Reading = Reading()
    calibration: Calibration | None = None
    runner: dict[str, str | int | float | bool | None] | msgspec.UnsetType = msgspec.UNSET
    in_shares: bool | msgspec.UnsetType = msgspec.UNSET


class DetectorTeamRecord(TeamRecord, frozen=True, kw_only=True):
    """The whole file. It names no task.

    Attributes:
        threshold: The operating threshold: the fused score with the best F score.
        only: The classes that the team was chosen for, or None for all. Others are passed over.
        shape: None for upright boxes.
    """

    optional_sections = ("shape", "learned", "cascade", "precision")

    format_version: Annotated[int, msgspec.Meta(ge=1)] = FIRST_VERSION
    shape: Shape | None = None
    fusion: str
    iou: float | None = None
    quorum: int = 1
    threshold: float | None = None
    members: Annotated[list[DetectorRecord], msgspec.Meta(min_length=1, max_length=MAX_TEAM_SIZE)]
    classes: Annotated[list[ClassRecord], msgspec.Meta(min_length=1)]
    only: list[str] | None = None
    learned: LearnedSection | None = None
    cascade: CascadeSection | None = None
    precision: PrecisionCurve | None = None

    def __post_init__(self) -> None:
        self.fixed_rule()
        self._check_learned()
        super().__post_init__()
        if self.shape and self.format_version < SHAPE_VERSION:
            raise ValueError(f"'shape' needs format version {SHAPE_VERSION}")
        if self.shape not in (None, BOXES) and self.learned and self.learned.fit.refinement:
            raise ValueError("only upright boxes have a refinement")
        if self.only == []:
            raise ValueError("'only' lists no class; null stands for all")
        names = {entry.name: entry for entry in self.classes}
        for name in self.only or ():
            if name not in names:
                raise unknown("class in 'only':", name, names)
        if self.quorum > _LARGEST_QUORUM:
            raise ValueError(f"a quorum of {self.quorum} is not possible with {len(self.members)} members")
        if not all(member.reading.score_scale > 0 for member in self.members):
            raise ValueError("a score_scale is not positive")
        if self.cascade:
            self.check_first_stage([member.name for member in self.cascade.members])
            if len(self.cascade.class_weights) != len(self.classes):
                raise ValueError("'class_weights' needs one number for each class")
            self.first_stage(self.cascade)

    def _check_learned(self) -> None:
        if (self.fusion == LEARNED) != (self.learned is not None):
            raise ValueError("the fusion 'learned' and the section 'learned' go together")
        if self.learned is None:
            return
        if self.format_version < LEARNED_VERSION:
            raise ValueError(f"a learned fusion needs format version {LEARNED_VERSION}")
        active = [member.name for member in self.active_members]
        if self.learned.members != active or len(active) < 2:
            raise ValueError(
                f"the fusion was learned for {some(self.learned.members)}, in that order, "
                f"and not for {some(active)}"
            )
        self.learned.fit.check(len(active))
        if self.learned.fit.can_lose_members and self.format_version < MISSING_MEMBERS_VERSION:
            raise ValueError(f"'absent' needs format version {MISSING_MEMBERS_VERSION}")

    @property
    def needs_sizes(self) -> bool:
        return any(member.reading.normalized or member.reading.resized for member in self.active_members)

    def fixed_rule(self) -> Fusion:
        """The team's fusion, or under a learned one, the rule to fall back on."""
        name = DEFAULT_FUSION if self.fusion == LEARNED else self.fusion
        return box_fusion(name, self.iou, min(self.quorum, MAX_TEAM_SIZE), self.shape or BOXES)

    def first_stage(self, cascade: CascadeSection) -> "DetectorTeamRecord":
        """A cascade's first stage, as a team of its own."""
        by_name = {member.name: member for member in self.members}
        return DetectorTeamRecord(
            format_version=self.format_version,
            shape=self.shape,
            fusion=cascade.fusion,
            iou=cascade.iou,
            quorum=cascade.quorum,
            members=[
                replace(by_name[m.name], weight=m.weight, calibration=m.calibration) for m in cascade.members
            ],
            classes=self.classes,
            only=self.only,
            learned=cascade.learned,
        )

    def with_fixed_rule(self) -> "DetectorTeamRecord":
        """The team without its learned fusion, if it has one."""
        if self.learned is None:
            return self
        threshold = self.learned.fallback_threshold
        return replace(self, fusion=DEFAULT_FUSION, threshold=threshold, learned=None, precision=None)

    def encode(self) -> bytes:
        # After a pool's truth was replaced, a model's labels can look like a class renamed by hand. The team
        # was chosen without those labels, so the file marks them as unused, and ``check_edits`` accepts it.
        members = [_without_labels(member, _renamed(member, self.classes)) for member in self.members]
        return TeamRecord.encode(replace(self, members=members))

    def check_edits(self, path: Path) -> None:
        for member in self.members:
            if stray := _renamed(member, self.classes):
                raise InputError(
                    f"{path}: the labels of '{member.name}' name {some(map(repr, stray))}, but 'classes' has "
                    f"{some(map(repr, _unmatched(member, self.classes)[1]))} instead, so those boxes would "
                    "vanish. To rename a class, replace its name everywhere in the file."
                )
        for text in _misspelt_class_warnings(self):
            warn(f"{path}: {text}")


def _unmatched(member: DetectorRecord, classes: list[ClassRecord]) -> tuple[list[str], list[str]]:
    """The names of a member's labels that are no class, and the classes that none of its labels gives."""
    index = ClassIndex([entry.name for entry in classes])
    found = {name: index.find(name) for name in member.reading.numbered_labels.values() if name}
    given = set(found.values())
    unreached = [entry.name for i, entry in enumerate(classes) if i not in given]
    return [name for name, position in found.items() if position < 0], unreached


def _renamed(member: DetectorRecord, classes: list[ClassRecord]) -> list[str]:
    """The labels that were left behind, if the member once had exactly one label for each class."""
    stray, unreached = _unmatched(member, classes)
    return stray if member.classes is None and len(stray) == len(unreached) else []


def _without_labels(member: DetectorRecord, names: list[str]) -> DetectorRecord:
    labels = {key: None if name in names else name for key, name in member.reading.labels.items()}
    channels = member.reading.channels
    unused = {str(i): None for i, name in enumerate(channels or ()) if name in names}
    return replace(member, reading=replace(member.reading, labels=labels | unused))


def _misspelt_class_warnings(record: DetectorTeamRecord) -> Iterator[str]:
    """What a misspelt class leads to, but what a team of models with other classes can also have."""
    index = ClassIndex([entry.name for entry in record.classes])
    lost, strays = set(record.only or (entry.name for entry in record.classes)), []
    for member in record.members:
        stray, unreached = _unmatched(member, record.classes)
        lost &= set(unreached if member.reading.numbered_labels else ())
        strays += stray
        own = {*member.reading.labels.values(), *(member.reading.channels or ())}
        if odd := [name for name in member.classes or () if name not in own and index.find(name) < 0]:
            yield f"the 'classes' of '{member.name}' name {some(map(repr, odd))}, which the team lacks."
    if lost and strays:
        yield (
            f"no member has a label for {some(map(repr, sorted(lost)))}, and the boxes of "
            f"{some(map(repr, dict.fromkeys(strays)))} are not used. If a class was renamed, replace its "
            "name everywhere in the file."
        )
