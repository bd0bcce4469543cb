"""One member of a deployed team: turning what it outputs into columns to fuse."""

import warnings
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from ..data.errors import InputError, some
from ..data.names import ClassIndex
from ..fusion.apply import Columns, Part
from ..fusion.calibration import Calibration
from .outputs import ModelOutput, read_folds
from .sections import CalibrationRecord
from .teamfile import MemberRecord

#: The class of a label that the member can give, but that the team does not use.
PASSED_OVER = -1

#: How far past 0 and 1 a probability may lie, and by how many times their span other scores may leave the
#: range that was calibrated, before they are taken to be on another scale.
_PROBABILITY_SLACK, _SPANS = 0.05, 2


class Member:
    """
    Args:
        wanted: A mask of the classes that the team was chosen for.

    Attributes:
        knows: A mask of the classes that it votes on.
        score_range: The lowest and highest scaled score that its calibration can be meant for.
    """

    def __init__(self, record: MemberRecord, class_names: Sequence[str], wanted: np.ndarray) -> None:
        self.record, self.name, self.weight, self.reading = record, record.name, record.weight, record.reading
        self.floor = -np.inf if record.floor is None else record.floor
        knots = record.calibration
        self._calibration = calibration_of(knots)
        self.score_range = _score_range(knots.scores[0], knots.scores[-1]) if knots else (-np.inf, np.inf)
        self._class_names, self._index, self._wanted = class_names, ClassIndex(class_names), wanted
        self.knows = np.ones(len(class_names), bool)
        if record.classes is not None:
            self.knows = np.isin(np.arange(len(class_names)), self._index.find_all(record.classes))

        # Every spelling of a label, as a number, as text or as a name, with its class.
        self._classes: dict[object, int] = {name: self.class_of(name) for name in class_names}
        for label, name in (*self.reading.labels.items(), *self.reading.numbered_labels.items()):
            position = PASSED_OVER if name is None else self.class_of(name)
            self._classes.setdefault(label, position)
            if name is not None:
                self._classes.setdefault(name, position)
        # The names that outputs give beside their labels. It grows as new ones are seen.
        own = (*class_names, *self.reading.labels.values())
        self._named = {name: self.class_of(name) for name in own if name is not None}
        self._who, self._warned = f"Member '{self.name}'", False

    def class_of(self, name: str) -> int:
        """A class name's position among the team's classes, or ``PASSED_OVER``."""
        position = self._index.find(name)
        return position if position >= 0 and self._wanted[position] else PASSED_OVER

    def read(self, output: Any) -> list[Part]:
        """Check one image's output. Gives a part for each fold."""
        folds, parts = read_folds(output, self._who), []
        for fold in folds:
            label = self._positions(fold.labels.tolist()) if fold.names is None else self._by_name(fold)
            boxes = fold.boxes
            if self.reading.one_based:
                boxes = np.hstack([np.clip(boxes[:, 2:], boxes[:, :2], boxes[:, :2] + 1), boxes[:, 2:]])
            parts.append((label, boxes, fold.scores / self.reading.score_scale))
        return parts

    def calibrated(self, raw: np.ndarray) -> np.ndarray:
        return self._calibration(raw) if self._calibration else raw

    def columns(self, cell: np.ndarray, boxes: np.ndarray, raw: np.ndarray) -> Columns:
        if not self._calibration and len(raw) and (raw[raw.argmin()] < 0 or raw[raw.argmax()] > 1):
            raise InputError(
                f"Member '{self.name}' has scores from {raw.min():g} to {raw.max():g}. This team is not "
                "calibrated, so it needs them in 0-1. Give scores on the scale they were imported with."
            )
        return Columns(cell, boxes, raw, self.calibrated(raw))

    def _by_name(self, output: ModelOutput) -> np.ndarray:
        """A model may know more classes than the team has, so other names are passed over."""
        names = output.names or []
        if unseen := [name for name in dict.fromkeys(names) if name not in self._named]:
            self._check_names(unseen, output.classes)
            self._named.update({name: self.class_of(name) for name in unseen})
        return np.fromiter(map(self._named.__getitem__, names), np.int64, len(names))

    def _check_names(self, names: list[str], classes: Mapping[int, str] | None) -> None:
        """Speak up if names that are no class may only be spelt otherwise."""
        foreign = [name for name in names if self._index.find(name) < 0]
        if not foreign or self._warned:
            return
        remedy = "If it only spells them otherwise, give (boxes, scores, labels) with labels as imported."
        if classes is not None:
            given = np.isin(np.arange(len(self._wanted)), self._index.find_all(classes.values()))
            if not given.any():
                raise InputError(
                    f"{self._who}: none of its classes ({some(classes.values(), 4)}) is one of the team's "
                    f"({some(self._class_names, 4)}). Check that it is the right model. {remedy}"
                )
            if given[self.knows & self._wanted].all():
                return
        self._warned = True
        warnings.warn(
            f"{self._who}: boxes of classes that the team lacks, such as {foreign[0]!r}, are passed over. "
            f"{remedy}",
            stacklevel=7,
        )

    def _positions(self, labels: Sequence[object]) -> np.ndarray:
        try:
            return np.fromiter(map(self._classes.__getitem__, labels), np.int64, len(labels))
        except (KeyError, TypeError):
            return np.array([self._position(label) for label in labels], np.int64)

    def _position(self, label: object) -> int:
        """The slow way, for a class name in another spelling or a label that is refused."""
        if isinstance(label, str | Real) and label in self._classes:
            return self._classes[label]
        if isinstance(label, str) and self._index.find(label) >= 0:
            return self.class_of(label)
        advice = self.reading.label_advice(label, self._class_names)
        raise InputError(f"Member '{self.name}' cannot have the label {label!r}. {advice}")


def calibration_of(record: CalibrationRecord | None) -> Calibration | None:
    return Calibration(np.array(record.scores), np.array(record.values)) if record else None


def _score_range(lowest: float, highest: float) -> tuple[float, float]:
    if lowest >= 0 and highest <= 1:
        return -_PROBABILITY_SLACK, 1 + _PROBABILITY_SLACK
    return lowest - _SPANS * (highest - lowest), highest + _SPANS * (highest - lowest)
