"""One member of a deployed team: turning what it outputs into columns to fuse."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from ..data.boxes import LARGEST_COORDINATE
from ..data.errors import InputError
from ..data.names import ClassIndex
from ..data.tensors import as_array
from .apply import Columns
from .calibration import Calibration
from .teamfile import MemberRecord

#: The class of a label that the member can give, but that the team does not use.
PASSED_OVER = -1

#: How far past 0 and 1 a probability may lie, and by how many times their span other scores may leave the
#: range that was calibrated, before they are taken to be on another scale.
_PROBABILITY_SLACK, _SPANS = 0.05, 2
_EXPECTED = {
    "boxes": "rows of four numbers",
    "scores": "one number per box",
    "labels": "one number or class name per box",
}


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
        self._calibration = Calibration(np.array(knots.scores), np.array(knots.values)) if knots else None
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

    def class_of(self, name: str) -> int:
        """A class name's position among the team's classes, or ``PASSED_OVER``."""
        position = self._index.find(name)
        return position if position >= 0 and self._wanted[position] else PASSED_OVER

    def read(self, output: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Check one image's ``(boxes, scores, labels)``; return class positions, boxes and scaled scores."""
        try:
            boxes, scores, labels = ((), (), ()) if output is None else output
        except (TypeError, ValueError) as error:
            raise InputError(f"Member '{self.name}': expected (boxes, scores, labels): {error}") from error
        boxes, scores = self._array(boxes, "boxes", np.float64), self._array(scores, "scores", np.float64)
        labels, n = self._array(labels, "labels", None), scores.size
        if n == boxes.size == labels.size == 0:
            return np.empty(0, np.int64), np.empty((0, 4)), np.empty(0)
        if boxes.shape != (n, 4) or scores.shape != (n,) or labels.shape != (n,):
            raise InputError(
                f"Member '{self.name}': boxes, scores and labels have shapes {boxes.shape}, {scores.shape} "
                f"and {labels.shape}. They must be (N, 4), (N,) and (N,)."
            )
        if not (_is_usable(boxes.ravel()) and _is_usable(scores)):
            raise InputError(f"Member '{self.name}': a box or a score is NaN, infinite or far too large.")
        return self._positions(labels.tolist()), boxes, scores / self.reading.score_scale

    def calibrated(self, raw: np.ndarray) -> np.ndarray:
        return self._calibration(raw) if self._calibration else raw

    def columns(self, cell: np.ndarray, boxes: np.ndarray, raw: np.ndarray) -> Columns:
        if not self._calibration and len(raw) and (raw[raw.argmin()] < 0 or raw[raw.argmax()] > 1):
            raise InputError(
                f"Member '{self.name}' has scores from {raw.min():g} to {raw.max():g}. This team is not "
                "calibrated, so it needs them in 0-1. Give scores on the scale they were imported with."
            )
        return Columns(cell, boxes, raw, self.calibrated(raw))

    def _array(self, values: Any, what: str, dtype: type | None) -> np.ndarray:
        try:
            array = as_array(values)
            return array.astype(dtype, copy=False) if dtype else array
        except (TypeError, ValueError, OverflowError, RuntimeError) as error:
            raise InputError(
                f"Member '{self.name}': expected (boxes, scores, labels), but the {what} are not "
                f"{_EXPECTED[what]} ({str(error).partition('.')[0]})."
            ) from error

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


def _score_range(lowest: float, highest: float) -> tuple[float, float]:
    if lowest >= 0 and highest <= 1:
        return -_PROBABILITY_SLACK, 1 + _PROBABILITY_SLACK
    return lowest - _SPANS * (highest - lowest), highest + _SPANS * (highest - lowest)


def _is_usable(values: np.ndarray) -> bool:
    """False for a NaN too, which argmin and argmax both point to. They are much quicker than min and max."""
    lowest, highest = values.item(values.argmin()), values.item(values.argmax())
    return -LARGEST_COORDINATE <= lowest <= highest <= LARGEST_COORDINATE
