"""A chosen team at work, whatever its task: which members are missing, and the steps of fusing."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np

from ..data.display import summary_html
from ..data.errors import InputError, count, some, warn
from ..data.options import LEARNED, Shape
from ..data.views import views_among
from ..tasks import DEFAULT_TASK, TASKS, TaskEntry
from .precision import AtThreshold
from .teamfile import TeamRecord

Threshold = float | Literal["auto"] | None
#: Each member's output, by its name.
Outputs = Mapping[str, Any]


@dataclass(frozen=True)
class Fusion:
    """A fixed rule and its settings. ``iou`` is None for a rule that has no threshold."""

    name: str
    iou: float | None = None
    quorum: int = 1


@dataclass(frozen=True)
class HowToRun:
    """What the caller said about running a team's members. ``file`` is the team file, if it has one."""

    models: Mapping[str, Any] = field(default_factory=dict)
    device: str | None = None
    trust_code: bool = False
    file: str | None = None

    @property
    def folder(self) -> str | None:
        return self.file and os.path.dirname(self.file)


class BaseTeam(ABC):
    """How the members' outputs are read, calibrated and fused. Safe to share between threads.

    Users hold it through ``Team``, whose methods say what the arguments mean.

    Attributes:
        members: The names of those with a weight, sorted. ``weights`` go in this order.
        classes: The name of each label that ``fuse`` returns.
        fixed_rule: Its fusion, or under a learned one, the rule to fall back on.
        threshold: The operating threshold, if one applies to its output.
        only: The classes that it was chosen for, or None for all.
        floors: The raw score below which a member's output is not fused, if any has one.
        shape: That of its detections, if it has any.
    """

    task: ClassVar[TaskEntry]
    record_type: ClassVar[type[TeamRecord]]
    #: What else to say to a caller who left out a member.
    missing_hint: ClassVar[str] = ""
    fixed_rule: Fusion
    threshold: float | None = None
    only: list[str] | None = None
    floors: dict[str, float] | None = None
    shape: Shape | None = None

    def __init__(self, record: TeamRecord) -> None:
        self.record = record
        self.members: list[str] = [member.name for member in record.active_members]
        self.weights: list[float] = [member.weight for member in record.active_members]
        self.classes = {entry.id: entry.name for entry in record.classes}
        self.is_learned = record.fusion == LEARNED
        self.is_calibrated = any(member.calibration for member in record.active_members)
        self.views = views_among({member.name: member.runner or None for member in record.active_members})
        self._known = {member.name for member in record.members}

    @staticmethod
    @abstractmethod
    def of(record: Any) -> "BaseTeam":
        """The team of a record: a cascade, if that is what it holds."""

    @abstractmethod
    def resolve_threshold(self, threshold: Threshold, present: Container[str] | None = None) -> float | None:
        """The lowest score to keep when these members are present, or None to keep all."""

    @abstractmethod
    def fuse_outputs(self, outputs: Outputs) -> Any:
        """Fuse the members that are there: from what they gave the caller, or from what a pool stores."""

    @abstractmethod
    def as_result(self, fused: Any, threshold: float | None) -> Any:
        """What ``Team.fuse`` returns."""

    @abstractmethod
    def expected_mistakes(self, fused: Any, images: Sequence[str], threshold: float | None) -> np.ndarray:
        """(images,) in what ``combine`` gave for these images, at this threshold."""

    def require_scores(self, option: str) -> None:
        """Refuse an option if the team's output has no scores."""

    def at_precision(self, precision: float) -> AtThreshold:
        if not 0 < precision <= 1:
            raise InputError(f"--precision is {precision:g}. Give a share above 0 and up to 1, such as 0.9.")
        self.require_scores("--precision")
        if (curve := self.record.precision) is None:
            raise InputError(
                "This team file does not say which score gives which precision: those of release 0.3.0 and "
                "earlier do not. Search its pool again for a new one."
            )
        if (point := curve.at_precision(precision)) is None:
            best = curve.points[-1]
            raise InputError(
                f"No threshold gave this team a precision of {precision:g} where it was chosen. The highest "
                f"was {math.floor(1000 * (best.precision or 0)) / 1000:g}, at a recall of {best.recall:.1%}. "
                "Ask for that or less."
            )
        return point

    @abstractmethod
    def member_columns(self, member: Any) -> dict[str, str]:
        """What a notebook shows of a member's record, besides its weight and calibration."""

    @property
    def stages(self) -> list[list[str]]:
        """The members that each stage adds."""
        return [list(self.members)]

    @property
    def iou(self) -> float | None:
        """That of the fusion, if one with a threshold is at work."""
        return None if self.is_learned or len(self.members) == 1 else self.fixed_rule.iou

    def absent(self, outputs: Outputs) -> list[str]:
        """The members that are not among the outputs, or have None there."""
        if not isinstance(outputs, Mapping):
            raise InputError(f"Give the outputs as a dict with these keys: {some(self.members)}.")
        if strangers := [name for name in outputs if name not in self._known]:
            raise InputError(
                f"Unknown member {strangers[0]!r}: it is not a member of this team. "
                f"The members are: {', '.join(self.members)}."
            )
        return [name for name in self.members if outputs.get(name) is None]

    def needs(self, outputs: Outputs) -> list[str]:
        """The members that are still to be run."""
        return self.absent(outputs)

    def present(self, outputs: Outputs, allow_missing: bool) -> list[str]:
        """The members among the outputs, if those are enough."""
        missing = self.absent(outputs)
        if allow_missing not in (True, False, None):
            raise InputError(f"allow_missing is {allow_missing!r}. It must be True or False.")
        if missing == self.members or (missing and not allow_missing):
            raise InputError(
                f"No output was given for {some(missing)}.{self.missing_hint} To fuse without a member, pass "
                "--allow-missing (allow_missing=True in Python)."
            )
        return [name for name in self.members if name not in missing]

    def combine(
        self, outputs: Outputs, allow_missing: bool = False, notice: Callable[[str], None] | None = None
    ) -> Any:
        """``fuse_outputs``, if enough members are there. ``notice`` is told if a learned team lacks some."""
        present = self.present(outputs, allow_missing)
        if notice and self.is_learned and present != self.members:
            notice(self.without_members_notice(present))
        return self.fuse_outputs({name: outputs[name] for name in present})

    def fuse(self, outputs: Outputs, *, threshold: Threshold = None, allow_missing: bool = False) -> Any:
        lowest = self.resolve_threshold(threshold, set(self.members).difference(self.absent(outputs)))
        return self.as_result(self.combine(outputs, allow_missing, warn), lowest)

    def keeps_learned_fusion(self, present: Container[str]) -> bool:
        """Whether a learned fusion is at work when only these members are there."""
        return self.is_learned and all(name in present for name in self.members)

    def without_members_notice(self, present: Container[str]) -> str:
        missing = some(name for name in self.members if name not in present)
        falls_back = self.is_learned and not self.keeps_learned_fusion(present)
        fallback = f" The learned fusion needs more members, so {self.fixed_rule.name} takes its place."
        figures = "figures" if self.threshold is None else "figures and threshold"
        return (
            f"Fusing without {missing}.{fallback if falls_back else ''} The team's reported {figures} "
            "no longer hold."
        )

    def description(self) -> list[str]:
        iou = f" at IoU {self.iou:g}" if self.iou else ""
        lines = [f"Fusion: {self.record.fusion}{iou}, on {count(len(self.only or self.classes), 'class')}."]
        return lines if self.threshold is None else [*lines, f"Operating threshold: {self.threshold:.3g}."]

    def html(self) -> str:
        rows = [
            {"Member": member.name, "Weight": f"{member.weight:.3g}"}
            | self.member_columns(member)
            | {"Calibrated": "yes" if member.calibration else "no"}
            for member in self.record.active_members
        ]
        cells = [list(row.values()) for row in rows]
        return summary_html(f"Team {' + '.join(self.members)}", self.description(), list(rows[0]), cells)


def team_of(record: TeamRecord) -> BaseTeam:
    return TASKS[getattr(record, "task", DEFAULT_TASK)].load("team").of(record)


def checked_weights(weights: list[float], members: int, noun: str = "member") -> list[float]:
    if len(weights) != members:
        raise InputError(f"--weights has {count(len(weights), 'number')} for {count(members, noun)}.")
    if not (all(0 <= weight < math.inf for weight in weights) and any(weights)):
        raise InputError("--weights must be numbers of at least 0, and one of them above 0.")
    return weights
