"""A team of detectors, ready to fuse one image as its members gave it, or many as ``Detections``."""

import math
from collections.abc import Container, Hashable, Mapping
from contextlib import suppress
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from ...data.display import number
from ...data.errors import InputError, count, some
from ...data.names import image_order
from ...tasks import TASKS
from ...teams.cascade import Cascade
from ...teams.team import BaseTeam, Outputs, Threshold
from ..data import Detections, ImageBoxes
from ..fusion.calibration import Calibration, box_doubt
from ..fusion.learned.apply import LearnedFusion
from ..fusion.methods import (
    NO_ROW,
    CellBoxes,
    FusedCells,
    as_detections,
    class_weights,
    fuse_columns,
    trace_columns,
)
from .members import PASSED_OVER, DetectorMember, calibration_of, given_rows, join_folds
from .monitor import Monitor
from .outputs import FusedBoxes, strongest_first
from .teamfile import CascadeSection, DetectorRecord, DetectorTeamRecord

#: A cascade remembers its first stage's answer on this many images, for ``fuse`` to use after ``needs``.
_REMEMBERED_IMAGES = 256


class FusedImage(NamedTuple):
    """One image's fused boxes in no order, with the team and the input that they came from."""

    fused: ImageBoxes
    team: "DetectorTeam"
    members: list[DetectorMember]
    folds: list[list[ImageBoxes]]
    joined: list[ImageBoxes]  # each member's folds as one


class DetectorTeam(BaseTeam):
    """Reads, calibrates and fuses boxes. A cascade's stage has a ``calibration`` of its fused scores."""

    task = TASKS["detection"]
    record_type = DetectorTeamRecord
    missing_hint = " A member that found nothing still needs an empty one."
    record: DetectorTeamRecord

    def __init__(self, record: DetectorTeamRecord, calibration: Calibration | None = None) -> None:
        super().__init__(record)
        self.fixed_rule = record.fixed_rule()
        self.threshold = record.threshold
        self.only = record.only
        self.floors = {m.name: m.floor for m in record.active_members if m.floor is not None}
        self._calibration = calibration
        self._learned = LearnedFusion(record.learned.fit) if record.learned else None
        self._class_names = list(self.classes.values())
        self._class_ids = np.array(list(self.classes), np.int64)
        wanted = np.array([record.only is None or name in record.only for name in self._class_names])
        self._members = {m.name: DetectorMember(m, self._class_names, wanted) for m in record.active_members}
        self._monitor = Monitor(list(self._members.values()))
        self._all_present_settings = self._weights_and_floors(list(self._members.values()))

    @staticmethod
    def of(record: DetectorTeamRecord) -> "DetectorTeam":
        return DetectorCascade(record, record.cascade) if record.cascade else DetectorTeam(record)

    def member(self, name: str) -> DetectorMember:
        return self._members[name]

    def member_columns(self, member: DetectorRecord) -> dict[str, str]:
        return {"Floor": number(member.floor, "g")}

    def resolve_threshold(self, threshold: Threshold, present: Container[str] | None = None) -> float | None:
        if threshold is None:
            return None
        if isinstance(threshold, str) and threshold == "auto":
            is_whole = present is None or all(name in present for name in self.members)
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

    def fuse_outputs(self, outputs: Outputs) -> FusedImage | Detections:
        return self._fuse_many(outputs) if _are_detections(outputs) else self._fuse_one(self._read(outputs))

    def as_result(self, fused: FusedImage, threshold: float | None) -> FusedBoxes:
        fused.team._monitor.inspect(fused.members, fused.joined)
        boxes, scores, label = fused.fused
        order = strongest_first(scores, threshold)
        label = label[order]
        columns = boxes.take(order, axis=0), scores[order], self._class_ids[label]
        return FusedBoxes(columns, self._class_names, label, partial(self._sources, fused, order))

    def _read(self, outputs: Outputs) -> dict[str, list[ImageBoxes]]:
        return {name: self._members[name].read(output) for name, output in outputs.items()}

    def _fuse_one(self, folds: Mapping[str, list[ImageBoxes]]) -> FusedImage:
        members = [self._members[name] for name in folds]
        joined = list(map(join_folds, folds.values()))
        fused = self._fuse(members, list(map(CellBoxes.of_image, joined)))
        return FusedImage(fused.of_image(), self, members, list(folds.values()), joined)

    def _fuse_many(self, outputs: Mapping[str, Detections]) -> Detections:
        """The inputs are read already: pixels, class names, scaled scores, and one spelling per image.

        The result's ``image_ids`` are all those of the inputs.
        """
        image_ids = sorted({i for found in outputs.values() for i in found.image_ids}, key=image_order)
        position = {image_id: i for i, image_id in enumerate(image_ids)}
        members, inputs = [self._members[name] for name in outputs], []
        for member, found in zip(members, outputs.values(), strict=True):
            image = np.array([position[i] for i in found.image_ids], np.int64)[found.image]
            label = np.array([member.class_of(name) for name in found.class_names], np.int64)[found.label]
            used = label != PASSED_OVER
            if len(self.members) == 1:
                columns = (image, label, found.boxes, found.sizes, self._calibrated(found.scores))
                return Detections(image_ids, self._class_names, *(column[used] for column in columns))
            cell, scores = (image * len(self._class_names) + label)[used], found.scores[used]
            inputs.append(CellBoxes(cell, found.boxes[used], scores, scores))
        return as_detections(image_ids, self._class_names, self._fuse(members, inputs))

    def _fuse(self, members: list[DetectorMember], inputs: list[CellBoxes]) -> FusedCells:
        if len(self.members) == 1:
            fused = FusedCells(inputs[0].cell, inputs[0].boxes, inputs[0].raw)
        elif self._learned and len(members) == len(self.members):
            fused = self._learned.fuse(*self._arguments(members, inputs))
        else:
            fused = fuse_columns(self.fixed_rule, *self._arguments(members, inputs))
        return FusedCells(fused.cell, fused.boxes, self._calibrated(fused.scores))

    def _calibrated(self, scores: np.ndarray) -> np.ndarray:
        return self._calibration(scores) if self._calibration else scores

    def _sources(self, fused: FusedImage, order: np.ndarray) -> np.ndarray:
        """Fuses again, and this time follows each row. Most callers never ask, and so do not pay for it."""
        rows = fused.team._trace(fused.members, list(map(CellBoxes.of_image, fused.joined)))
        sources = np.full((len(order), len(self.members)), NO_ROW)
        columns = [self.members.index(member.name) for member in fused.members]
        sources[:, columns] = given_rows(rows[order], fused.folds)
        return sources

    def _trace(self, members: list[DetectorMember], inputs: list[CellBoxes]) -> np.ndarray:
        if len(self.members) == 1:
            return np.arange(len(inputs[0].cell))[:, None]
        if self._learned and len(members) == len(self.members):
            return self._learned.sources(*self._arguments(members, inputs))
        return trace_columns(self.fixed_rule, *self._arguments(members, inputs))

    def _arguments(
        self, members: list[DetectorMember], inputs: list[CellBoxes]
    ) -> tuple[list[CellBoxes], np.ndarray, np.ndarray]:
        """What a fusion takes: the members' calibrated boxes, their weights and their floors."""
        calibrated = list(map(DetectorMember.with_calibrated_scores, members, inputs))
        is_whole = len(members) == len(self.members)
        return calibrated, *(self._all_present_settings if is_whole else self._weights_and_floors(members))

    def _weights_and_floors(self, members: list[DetectorMember]) -> tuple[np.ndarray, np.ndarray]:
        knows = np.column_stack([member.knows for member in members])
        weights = class_weights(self.fixed_rule, np.array([member.weight for member in members]), knows)
        return weights, np.array([member.floor for member in members], np.float64)


class DetectorCascade(Cascade, DetectorTeam):
    """The second stage's ``Detections`` need cover only the images that go on."""

    first: DetectorTeam

    def __init__(self, record: DetectorTeamRecord, cascade: CascadeSection) -> None:
        super().__init__(record, calibration_of(cascade.full_calibration))
        self.first = DetectorTeam(record.first_stage(cascade), calibration_of(cascade.first_calibration))
        self._class_weights = np.array(cascade.class_weights)
        self._remembered: dict[Hashable, FusedImage] = {}

    def first_stage(self, outputs: Outputs) -> FusedImage | Detections:
        if _are_detections(outputs):
            return self.first.fuse_outputs(outputs)
        folds = self.first._read(outputs)
        # By content, since a caller may fill the same arrays again.
        key = tuple(tuple(column.tobytes() for fold in own for column in fold) for own in folds.values())
        if (early := self._remembered.get(key)) is None:
            if len(self._remembered) >= _REMEMBERED_IMAGES:
                self._remembered.clear()
            early = self._remembered[key] = self.first._fuse_one(folds)
        return early

    def doubt(self, early: FusedImage | Detections) -> np.ndarray:
        if isinstance(early, Detections):
            return box_doubt(
                early.image, early.label, early.scores, self._class_weights, len(early.image_ids)
            )
        _, scores, label = early.fused
        return box_doubt(np.zeros_like(label), label, scores, self._class_weights, 1)

    def second_stage(
        self, outputs: Outputs, early: FusedImage | Detections, going_on: np.ndarray
    ) -> FusedImage | Detections:
        if isinstance(early, FusedImage):
            return self.fuse_outputs(outputs)
        ids = list(compress(early.image_ids, going_on))
        late = self._fuse_many({name: found.on_images(ids) for name, found in outputs.items()})
        both = Detections.join([early.take(~going_on[early.image]), late])
        return both.take(np.argsort(both.image, kind="stable"))

    def name_images(self, early: FusedImage | Detections, going_on: np.ndarray) -> str:
        if isinstance(early, FusedImage):
            return "this image"
        ids = list(compress(early.image_ids, going_on))
        return f"{count(len(ids), 'image')} ({some(ids, 3)})"

    def images_going_on(self, outputs: Mapping[str, Detections]) -> list[str]:
        early, going_on = self.route(outputs)
        return list(compress(early.image_ids, going_on))


def _are_detections(outputs: Outputs) -> bool:
    return isinstance(next(iter(outputs.values())), Detections)
