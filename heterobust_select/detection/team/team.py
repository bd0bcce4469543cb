"""A team of detectors, ready to fuse one image as its members gave it, or many as ``Detections``."""

import math
from collections.abc import Collection, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from ...data.display import number
from ...data.errors import InputError, count, some, warn
from ...data.names import image_order
from ...data.options import BOXES, Shape
from ...tasks import TASKS
from ...teams.cascade import Cascade
from ...teams.team import BaseTeam, Outputs, Threshold
from ..data import Detections, ImageBoxes
from ..fusion.calibration import Calibration, box_doubt
from ..fusion.learned.apply import LearnedFusion
from ..fusion.methods import NO_ROW, CellBoxes, class_weights, fuse_columns, trace_columns
from .members import DetectorMember, given_rows, join_folds
from .monitor import Monitor
from .outputs import FusedBoxes, strongest_first
from .teamfile import CascadeSection, DetectorRecord, DetectorTeamRecord
from .units import LARGEST_SHARE, needs_shares


class FusedImage(NamedTuple):
    """One image's fused boxes in no order, with the team and the input that they came from."""

    fused: ImageBoxes
    team: "DetectorTeam"
    folds: dict[DetectorMember, list[ImageBoxes]]
    joined: dict[DetectorMember, ImageBoxes]  # each member's folds as one


class DetectorTeam(BaseTeam):
    """Reads, calibrates and fuses boxes. A cascade's stage has a ``calibration`` of its fused scores."""

    task = TASKS["detection"]
    record_type = DetectorTeamRecord
    missing_hint = " A member that found nothing still needs an empty one, not None."
    record: DetectorTeamRecord
    shape: Shape

    def __init__(self, record: DetectorTeamRecord, calibration: Calibration | None = None) -> None:
        super().__init__(record)
        self.shape = record.shape or BOXES
        self.fixed_rule = record.fixed_rule()
        self.threshold = record.threshold
        self.only = record.only
        self.floors = {m.name: m.floor for m in record.active_members if m.floor is not None}
        self._calibration = calibration
        self._needs_shares = needs_shares(self)
        self._learned_fusions: dict[tuple[int, ...], LearnedFusion] = {}
        self._class_names = list(self.classes.values())
        self._class_ids = np.array(list(self.classes), np.int64)
        wanted = np.array([record.only is None or name in record.only for name in self._class_names])
        self._members = {
            m.name: DetectorMember(m, self._class_names, wanted, self.shape) for m in record.active_members
        }
        self._monitor = Monitor(self._members.values())
        self._all_present_settings = self._weights_and_floors(self._members.values())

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
            is_learned = present is None or self.keeps_learned_fusion(present)
            learned = self.record.learned
            automatic = learned.fallback_threshold if learned and not is_learned else self.threshold
            if automatic is None:
                raise InputError("This team has no operating threshold. Give the threshold as a number.")
            return automatic
        if not isinstance(threshold, str | bytes | bool) and getattr(threshold, "ndim", 0) == 0:
            with suppress(TypeError, ValueError, OverflowError):
                if not math.isnan(threshold):
                    return float(threshold)
        raise InputError(f"The threshold is {threshold!r}. Give one number, 'auto' or None.")

    def keeps_learned_fusion(self, present: Container[str]) -> bool:
        there, learned = sum(name in present for name in self.members), self.record.learned
        return bool(learned and (there == len(self.members) or (there > 1 and learned.fit.can_lose_members)))

    def _learned_fusion(self, members: Collection[DetectorMember]) -> LearnedFusion | None:
        names = [member.name for member in members]
        if not (self.record.learned and self.keeps_learned_fusion(names)):
            return None
        kept, fit = tuple(map(self.members.index, names)), self.record.learned.fit
        if kept not in self._learned_fusions:
            self._learned_fusions[kept] = LearnedFusion(
                fit if names == self.members else fit.of_members(kept)
            )
        return self._learned_fusions[kept]

    def fuse_outputs(self, outputs: Outputs) -> FusedImage | Detections:
        return self._fuse_many(outputs) if _are_detections(outputs) else self._fuse_one(self._read(outputs))

    def as_result(self, fused: FusedImage, threshold: float | None) -> FusedBoxes:
        fused.team._monitor.inspect(fused.joined)
        if self._needs_shares and fused.fused.boxes.max(initial=0) > LARGEST_SHARE:
            warn(
                "This team learned its fusion on boxes in 0-1, and fuses pixels less well. Divide each "
                "member's boxes by the image's width and height."
            )
        trace = partial(self._sources, fused)
        return strongest_first(fused.fused, threshold, self._class_ids, self._class_names, trace)

    def expected_mistakes(
        self, fused: FusedImage | Detections, images: Sequence[str], threshold: float | None
    ) -> np.ndarray:
        """A box that is kept may be a false alarm, and one that is cut may be an object that is missed.

        An older file has no curve, so there a score stands for the chance that its box is right.
        """
        if isinstance(fused, Detections):
            position = {image: i for i, image in enumerate(images)}
            scores, image = fused.scores, np.array([position[i] for i in fused.image_ids], int)[fused.image]
        else:
            scores, image = fused.fused.scores, np.zeros(len(fused.fused.scores), int)
        curve, lowest = self.record.precision, threshold or self.threshold or 0
        chance = curve.chance(scores) if curve else scores.clip(0, 1)
        return np.bincount(image, np.where(scores >= lowest, 1 - chance, chance), len(images)).astype(float)

    def _read(self, outputs: Outputs) -> dict[DetectorMember, list[ImageBoxes]]:
        return {self._members[name]: self._members[name].read(output) for name, output in outputs.items()}

    def _fuse_one(self, folds: dict[DetectorMember, list[ImageBoxes]]) -> FusedImage:
        joined = {member: join_folds(own) for member, own in folds.items()}
        fused = self._fuse(joined.keys(), list(map(CellBoxes.of_image, joined.values())))
        return FusedImage(fused.as_image(), self, folds, joined)

    def _fuse_many(self, outputs: Mapping[str, Detections]) -> Detections:
        """The inputs are read already: pixels, class names, scaled scores, and one spelling per image.

        The result's ``image_ids`` are all those of the inputs.
        """
        image_ids = sorted({i for found in outputs.values() for i in found.image_ids}, key=image_order)
        members, inputs = [self._members[name] for name in outputs], []
        for member in members:
            found = member.renumbered(outputs[member.name], image_ids)
            if len(self.members) == 1:
                return replace(found, scores=self._calibration(found.scores)) if self._calibration else found
            inputs.append(CellBoxes.of_detections(found))
        return self._fuse(members, inputs).as_detections(image_ids, self._class_names)

    def _fuse(self, members: Collection[DetectorMember], inputs: list[CellBoxes]) -> CellBoxes:
        if len(self.members) == 1:
            fused = inputs[0]
        elif learned := self._learned_fusion(members):
            fused = learned.fuse(*self._arguments(members, inputs))
        else:
            fused = fuse_columns(self.fixed_rule, *self._arguments(members, inputs))
        return fused._replace(scores=self._calibration(fused.raw)) if self._calibration else fused

    def _sources(self, fused: FusedImage) -> np.ndarray:
        """Fuses again, and this time follows each row. Most callers never ask, and so do not pay for it."""
        rows = fused.team._trace(fused.joined.keys(), list(map(CellBoxes.of_image, fused.joined.values())))
        sources = np.full((len(rows), len(self.members)), NO_ROW)
        columns = [self.members.index(member.name) for member in fused.folds]
        sources[:, columns] = given_rows(rows, list(fused.folds.values()))
        return sources

    def _trace(self, members: Collection[DetectorMember], inputs: list[CellBoxes]) -> np.ndarray:
        if len(self.members) == 1:
            return np.arange(len(inputs[0].cell))[:, None]
        if learned := self._learned_fusion(members):
            return learned.sources(*self._arguments(members, inputs))
        return trace_columns(self.fixed_rule, *self._arguments(members, inputs))

    def _arguments(
        self, members: Collection[DetectorMember], inputs: list[CellBoxes]
    ) -> tuple[list[CellBoxes], np.ndarray, np.ndarray]:
        """What a fusion takes: the members' calibrated boxes, their weights and their floors."""
        calibrated = list(map(DetectorMember.with_calibrated_scores, members, inputs))
        is_whole = len(members) == len(self.members)
        return calibrated, *(self._all_present_settings if is_whole else self._weights_and_floors(members))

    def _weights_and_floors(self, members: Collection[DetectorMember]) -> tuple[np.ndarray, np.ndarray]:
        knows = np.column_stack([member.knows for member in members])
        weights = class_weights(self.fixed_rule, np.array([member.weight for member in members]), knows)
        return weights, np.array([member.floor for member in members], np.float64)


class DetectorCascade(Cascade, DetectorTeam):
    """The second stage's ``Detections`` need cover only the images that go on."""

    first: DetectorTeam

    def __init__(self, record: DetectorTeamRecord, cascade: CascadeSection) -> None:
        super().__init__(record, cascade.full_calibration)
        self.first = DetectorTeam(record.first_stage(cascade), cascade.first_calibration)
        self._class_weights = np.array(cascade.class_weights)

    def first_stage(self, outputs: Outputs) -> FusedImage | Detections:
        if _are_detections(outputs):
            return self.first.fuse_outputs(outputs)
        folds = self.first._read(outputs)
        key = tuple(tuple(fold.as_bytes() for fold in own) for own in folds.values())
        return self.remembered(key, 1, partial(self.first._fuse_one, folds))

    def doubt(self, early: FusedImage | Detections) -> np.ndarray:
        if isinstance(early, Detections):
            return box_doubt(
                early.image, early.label, early.scores, self._class_weights, len(early.image_ids)
            )
        _, scores, label, _ = early.fused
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
