"""A team of detectors, ready to fuse its members' boxes."""

import math
import warnings
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import numpy as np

from ..data.detections import Detections
from ..data.errors import InputError, count, some
from ..data.names import image_order
from ..data.notebook import summary_html
from ..fusion.apply import NO_ROW, Columns, Part, as_detections, fuse_columns, trace_columns
from ..fusion.calibration import Calibration
from ..learning.learned import LearnedFusion
from .folds import given_rows, join_folds
from .fused import FusedBoxes, strongest_first
from .member import PASSED_OVER, Member
from .monitor import Monitor
from .stages import stage_lines
from .teamfile import TeamRecord

Threshold = float | Literal["auto"] | None


class DetectorTeam:
    """How the members' boxes are read, calibrated and fused. Safe to share between threads.

    Users hold it through ``Team``, whose methods say what the arguments mean.

    Args:
        calibration: For a stage of a cascade, of its fused scores.
        source_columns: For a stage of a cascade, all the cascade's members.
    """

    def __init__(
        self, record: TeamRecord, calibration: Calibration | None = None, source_columns: Sequence[str] = ()
    ) -> None:
        self.record, self._calibration = record, calibration
        self._fusion = record.fixed_rule()
        self._learned = LearnedFusion(record.learned.fit) if record.learned else None
        self._class_names = [entry.name for entry in record.classes]
        self._class_ids = np.array([entry.id for entry in record.classes], np.int64)
        wanted = np.array([record.only is None or name in record.only for name in self._class_names])
        self._members = {
            member.name: Member(member, self._class_names, wanted)
            for member in sorted(record.members, key=lambda member: member.name)
            if member.weight > 0
        }
        self._source_columns = source_columns or self.members
        self._monitor = Monitor(list(self._members.values()))
        self._all_present_settings = self._weights_and_floors(list(self._members.values()))

    def html(self) -> str:
        record, iou = self.record, None if self._learned else self._fusion.iou
        fusion = f"Fusion: {record.fusion}" + (f" at IoU {iou:g}" if iou else "")
        lines = [f"{fusion}, on {count(len(record.only or record.classes), 'class')}."]
        lines += stage_lines(self.stages)
        if self.threshold is not None:
            lines.append(f"Operating threshold: {self.threshold:.3g}.")
        rows = [
            [
                m.name,
                f"{m.weight:.3g}",
                "-" if m.floor is None else f"{m.floor:g}",
                "yes" if m.calibration else "no",
            ]
            for m in (member.record for member in self._members.values())
        ]
        headers = ["Member", "Weight", "Floor", "Calibrated"]
        return summary_html(f"Team {' + '.join(self.members)}", lines, headers, rows)

    @property
    def members(self) -> list[str]:
        """The members' names, sorted."""
        return list(self._members)

    @property
    def stages(self) -> list[list[str]]:
        """The members that each stage adds."""
        return [self.members]

    @property
    def classes(self) -> dict[int, str]:
        """The name of each label that ``fuse`` returns."""
        return {entry.id: entry.name for entry in self.record.classes}

    @property
    def threshold(self) -> float | None:
        """The operating threshold: the fused score with the best F score where the team was chosen."""
        return self.record.threshold

    def needs(self, outputs: Mapping[str, Any]) -> list[str]:
        """The members that one image's outputs still lack."""
        return self.absent(outputs)

    def absent(self, outputs: Mapping[str, Any]) -> list[str]:
        """The members that are not among the outputs."""
        if not isinstance(outputs, Mapping):
            raise InputError(f"Give the outputs as a dict with these keys: {some(self.members)}.")
        for name in outputs:
            if name not in self._members and all(name != member.name for member in self.record.members):
                raise InputError(
                    f"Unknown member {name!r}: it is not a member of this team. "
                    f"The members are: {', '.join(self._members)}."
                )
        return [name for name in self._members if name not in outputs]

    def fuse(
        self, outputs: Mapping[str, Any], *, threshold: Threshold = None, allow_missing: bool = False
    ) -> FusedBoxes:
        """Fuse one image."""
        members, cut = self._present(outputs, allow_missing), self.cut(threshold, outputs)
        if self._learned and len(members) < len(self._members):
            warnings.warn(self.without_members_notice(outputs), stacklevel=3)
        folds = [member.read(outputs[member.name]) for member in members]
        parts = list(map(join_folds, folds))
        self._monitor.inspect(members, parts)
        label, boxes, scores = self._fuse(members, parts)
        order = strongest_first(scores, cut)
        label = label[order]
        columns = boxes.take(order, axis=0), scores[order], self._class_ids[label]
        return FusedBoxes(columns, self._class_names, label, partial(self._sources, members, folds, order))

    def fuse_unchecked(self, outputs: Mapping[str, Any]) -> Part:
        """``fuse`` in no order, and without the checks that count images. Every member must be present."""
        members = list(self._members.values())
        return self._fuse(members, [join_folds(member.read(outputs[member.name])) for member in members])

    def fuse_detections(
        self, outputs: Mapping[str, Detections], *, threshold: Threshold = None, allow_missing: bool = False
    ) -> Detections:
        """Fuse many images. The inputs are already read: pixels, class names, scaled scores, and one
        spelling per image. The result's ``image_ids`` are all those of the inputs."""
        members, cut = self._present(outputs, allow_missing), self.cut(threshold, outputs)
        image_ids = sorted({i for member in members for i in outputs[member.name].image_ids}, key=image_order)
        position = {image_id: i for i, image_id in enumerate(image_ids)}
        parts = []
        for member in members:
            found = outputs[member.name]
            image = np.array([position[i] for i in found.image_ids], np.int64)[found.image]
            label = np.array([member.class_of(name) for name in found.class_names], np.int64)[found.label]
            used = label != PASSED_OVER
            if len(self._members) == 1:
                scores = self._calibrated(found.scores)
                columns = (image, label, found.boxes, found.sizes, scores)
                used &= scores >= cut
                return Detections(image_ids, self._class_names, *(column[used] for column in columns))
            parts.append(
                ((image * len(self._class_names) + label)[used], found.boxes[used], found.scores[used])
            )
        fused = as_detections(image_ids, self._class_names, *self._fuse(members, parts))
        return fused.take(fused.scores >= cut)

    def without_members_notice(self, present: Container[str]) -> str:
        missing = some(name for name in self._members if name not in present)
        fallback = (
            f" The learned fusion needs every member, so {self._fusion.name} takes its place."
            if self._learned
            else ""
        )
        return (
            f"Fusing without {missing}.{fallback} The team's reported figures and threshold no longer hold."
        )

    def cut(self, threshold: Threshold, present: Container[str] | None = None) -> float:
        """The lowest score to keep, when these members are present. By default all are."""
        if threshold is None:
            return -np.inf
        if isinstance(threshold, str) and threshold == "auto":
            is_whole = present is None or all(name in present for name in self._members)
            learned = self.record.learned
            automatic = learned.fallback_threshold if learned and not is_whole else self.threshold
            if automatic is None:
                raise InputError("This team has no operating threshold. Give the threshold as a number.")
            return automatic
        if not isinstance(threshold, str | bytes | bool) and getattr(threshold, "ndim", 0) == 0:
            with suppress(TypeError, ValueError, OverflowError):
                if not math.isnan(threshold):
                    return float(threshold)
        raise InputError(f"The threshold is {threshold!r}. Give one number, 'auto' or None.")

    def member(self, name: str) -> Member:
        return self._members[name]

    def _present(self, outputs: Mapping[str, Any], allow_missing: bool) -> list[Member]:
        missing = self.absent(outputs)
        if allow_missing not in (True, False):
            raise InputError(f"allow_missing is {allow_missing!r}. It must be True or False.")
        if len(missing) == len(self._members) or (missing and not allow_missing):
            raise InputError(
                f"No output was given for {some(missing)}. A member that found nothing still needs an empty "
                "one. To fuse without a member, pass --allow-missing (allow_missing=True in Python)."
            )
        return [member for name, member in self._members.items() if name in outputs]

    def _weights_and_floors(self, members: list[Member]) -> tuple[np.ndarray, np.ndarray]:
        knows = np.column_stack([member.knows for member in members])
        weights = self._fusion.class_weights(np.array([member.weight for member in members]), knows)
        return weights, np.array([member.floor for member in members], np.float64)

    def _fuse(self, members: list[Member], parts: list[Part]) -> Part:
        if len(self._members) == 1:
            cell, boxes, scores = parts[0]
        elif self._learned and len(members) == len(self._members):
            cell, boxes, scores = self._learned.fuse(*self._inputs(members, parts))
        else:
            cell, boxes, scores = fuse_columns(self._fusion, *self._inputs(members, parts))
        return cell, boxes, self._calibrated(scores)

    def _calibrated(self, scores: np.ndarray) -> np.ndarray:
        return self._calibration(scores) if self._calibration else scores

    def _sources(self, members: list[Member], folds: list[list[Part]], order: np.ndarray) -> np.ndarray:
        """Fuses again, and this time follows each row. Most callers never ask, and so do not pay for it."""
        parts = list(map(join_folds, folds))
        if len(self._members) == 1:
            rows = np.arange(len(parts[0][0]))[:, None]
        elif self._learned and len(members) == len(self._members):
            rows = self._learned.sources(*self._inputs(members, parts))
        else:
            rows = trace_columns(self._fusion, *self._inputs(members, parts))
        sources = np.full((len(order), len(self._source_columns)), NO_ROW)
        sources[:, [self._source_columns.index(member.name) for member in members]] = given_rows(
            rows[order], folds
        )
        return sources

    def _inputs(
        self, members: list[Member], parts: list[Part]
    ) -> tuple[list[Columns], np.ndarray, np.ndarray]:
        """The members' columns, weights and floors."""
        columns = [member.columns(*part) for member, part in zip(members, parts, strict=True)]
        is_whole = len(members) == len(self._members)
        return columns, *(self._all_present_settings if is_whole else self._weights_and_floors(members))
